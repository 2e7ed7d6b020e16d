# After Singh et al. (2023), "The Transient Nature of Emergent In-Context Learning in Transformers".
#
# Command:  icl-sweep run transience
# Cost:     6 runs; 72,000 steps at laptop scale and 30 million at paper scale.
# Expected: ICL rises, then fades as IWL takes over; weight decay slows the fading.
name: transience
description: Whether in-context learning fades with long training, with and without weight decay
seeds: 3
probes: [flip, ciwl, heads]
grid:
  optimizer.weight_decay: [0, 0.1]
claims:
  - says: In-context learning emerges
    above: chance
  - says: Without weight decay, in-context learning fades from its peak
    of: {optimizer.weight_decay: 0, at: final}
    below: {at: peak}
  - says: Weight decay leaves more in-context learning at the end
    of: {optimizer.weight_decay: 0.1, at: final}
    above: {optimizer.weight_decay: 0}
scales:
  smoke: {seeds: 2}
  laptop:
    steps: 12000
    eval_every: 500
    # ICL can fade only if the model can memorise the classes, which takes more than 16 features.
    data: {features: 64}
  paper: {steps: 5e6, eval_every: 25000}
