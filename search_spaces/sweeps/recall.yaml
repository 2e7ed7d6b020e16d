# Arora et al. (2023), arXiv 2312.04927, Figure 2: attention at length 64 and width 64.
#
# Command:  icl-sweep run recall
# Cost:     3 runs of 3,000 steps at laptop scale; 12 of 12,500 at paper scale.
# Expected: about 99% of the keys are recalled. At laptop scale our transformer stays at guessing;
#           examples/small_weights gets there, with the authors' first weights.
name: recall
description: Whether a two-layer transformer of width 64 solves associative recall among 8,192 tokens
task:
  name: recall
  options: {vocabulary: 8192, length: 64, pairs: 4}
model:
  depth: 2
  width: 64
  heads: 1
  attention_only: true
  positions: learned
  tie_labels: true
  scale_residuals: true
optimizer: {weight_decay: 0.1}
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
  # One of the authors' four learning rates, and an eighth of their batch.
  laptop:
    steps: 3000
    batch_size: 64
    optimizer: {max_lr: 2.15e-3, schedule: constant}
  # The authors' batch, range of learning rates and 64 epochs of 100,000 sequences.
  paper:
    steps: 12500
    eval_every: 250
    batch_size: 512
    model: {dropout: 0.1}
    optimizer: {schedule: cosine, decay_steps: 12500, warmup_steps: 0}
    search:
      draws: 4
      space:
        optimizer.max_lr: {log_uniform: [1e-4, 1e-2]}
