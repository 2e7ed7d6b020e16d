# One of the five tests of `icl-sweep scorecard`, which adds a user's model to the grid.
#
# Command:  icl-sweep run scorecard_regression
# Cost:     20 runs of 1,500 steps at laptop scale, and 20 that confirm the picked draws.
# Expected: open. No setting was chosen for the order of the architectures.
name: scorecard_regression
description: Given a few noisy values of a new linear function, can it predict the next?
# The pool is too large to memorise.
task:
  name: regression
  options: {dimensions: 4, context: 8, pool: 1024}
model:
  parameters: 27000  # which every baseline comes within 5% of
  depth: 2
  heads: 4  # with 2, and without learned positions, the transformer stalls
  positions: learned
  embedding_std: 1
  scale_residuals: true
optimizer: {warmup_steps: 200}
grid:
  model.arch: [transformer, lstm, ssm, gla, deltanet]
seed: 173  # whose first four draws lie evenly over the range
search:
  draws: 4
  confirm: 4
  space:
    optimizer.max_lr: {log_uniform: [6e-4, 0.04]}
claims:
  - says: Every architecture learns regression in context
    of: {at: final}
    below: chance
scales:
  smoke: {search: {draws: 2, confirm: 3}}
  laptop: {steps: 1500, eval_every: 250, eval_sequences: 2048}
  desk: {model: {parameters: 100000}, steps: 10000, eval_sequences: 4096, search: {draws: 8}}
  paper:
    model: {parameters: 400000}
    steps: 50000
    eval_sequences: 4096
    search: {draws: 16, confirm: 8}
