# The 12-layer transformer of Chan et al. (2022), on Omniglot at 105 × 105 pixels.
#
# Command:  icl-sweep run examples/exact_model/sweep.yaml --scale paper
# Cost:     2 runs of 10,000 steps, which need a GPU. The paper trains for 500,000.
# Expected: the model learns in context.
name: exact_model
description: The paper's own model and images, for a fiftieth of the paper's steps
conditions:
  paper's rate: {}
  desk rate: {optimizer: {max_lr: 2e-3, warmup_steps: 2000}}
claims:
  - says: With the paper's learning rate and warmup, it learns in context within these steps
    of: {condition: "paper's rate"}
    above: chance
  - says: With those of desk scale, it learns in context within these steps
    of: {condition: desk rate}
    above: chance
scales:
  paper: {steps: 10000, eval_every: 500, checkpoint_every: 500}
