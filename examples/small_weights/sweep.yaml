# The built-in sweep `recall`, with the authors' first weights and, like them, no warmup.
#
# Command:  icl-sweep run examples/small_weights/sweep.yaml
# Cost:     3 runs of 3,000 steps at laptop scale.
# Expected: about 99% of the keys are recalled.
name: recall_small_weights
description: Associative recall among 8,192 tokens, by a transformer that starts with small weights
task:
  name: recall
  options: {vocabulary: 8192, length: 64, pairs: 4}
model:
  arch: "small_weights:SmallWeights"
  depth: 2
  width: 64
  heads: 1
  attention_only: true
  positions: learned
  tie_labels: true
  embedding_std: 0.02
optimizer: {max_lr: 2.15e-3, schedule: constant, warmup_steps: 0, weight_decay: 0.1}
seeds: 3
claims:
  - says: The transformer recalls more than guessing by elimination does
    of: {at: final}
    above: chance
  - says: It recalls about 99% of the keys, which is within 0.02 of all of them
    of: {at: final}
    near: key_lookup
    margin: 0.02
scales:
  smoke: {seeds: 1}
  laptop: {steps: 3000, batch_size: 64, checkpoint_every: 250}
