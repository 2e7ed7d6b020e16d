# One of the five tests of `icl-sweep scorecard`, which adds a user's model to the grid.
#
# Command:  icl-sweep run scorecard_recall
# Cost:     20 runs of 1,000 steps at laptop scale, and 20 that confirm the picked draws.
# Expected: open. No setting was chosen for the order of the architectures.
name: scorecard_recall
description: Given a list of keys and values, can it give the value of each key that is asked for?
task:
  name: recall
  options: {vocabulary: 32, length: 32, pairs: 8}
model:
  parameters: 28500  # which every baseline comes within 5% of
  depth: 2
  heads: 2
  embedding_std: 1
  scale_residuals: true
optimizer: {warmup_steps: 500}  # with 100, the transformer stalls
grid:
  model.arch: [transformer, lstm, ssm, gla, deltanet]
seed: 173  # whose first four draws lie evenly over the range
search:
  draws: 4
  confirm: 4
  space:
    optimizer.max_lr: {log_uniform: [6e-4, 0.04]}
claims:
  - says: Every architecture learns associative recall
    of: {at: final}
    above: chance
scales:
  smoke: {search: {draws: 2, confirm: 3}}
  laptop: {steps: 1000, eval_every: 200}
  desk: {model: {parameters: 100000}, steps: 10000, eval_sequences: 4096, search: {draws: 8}}
  paper:
    model: {parameters: 400000}
    steps: 50000
    eval_sequences: 4096
    search: {draws: 16, confirm: 8}
