# One of the five tests of `icl-sweep scorecard`, which adds a user's model to the grid.
#
# Command:  icl-sweep run scorecard_markov
# Cost:     20 runs of 1,000 steps at laptop scale, and 20 that confirm the picked draws.
# Expected: open. No setting was chosen for the order of the architectures.
name: scorecard_markov
description: Given a walk on a new Markov chain, can it predict the next state?
# The pool is too large to memorise.
task:
  name: markov
  options: {states: 4, length: 48, pool: 2048}
batch_size: 8
model:
  parameters: 26800  # which every baseline comes within 5% of
  depth: 2
  heads: 2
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
  - says: Every architecture learns Markov chains in context
    of: {at: final}
    below: chance
scales:
  smoke: {search: {draws: 2, confirm: 3}}
  laptop: {steps: 1000, eval_every: 250, eval_sequences: 2048}
  desk: {model: {parameters: 100000}, steps: 10000, eval_sequences: 4096, search: {draws: 8}}
  paper:
    model: {parameters: 400000}
    steps: 50000
    eval_sequences: 4096
    search: {draws: 16, confirm: 8}
