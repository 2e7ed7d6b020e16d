# Park et al. (2024), arXiv 2412.01003: their model and optimizer, on 64 chains.
#
# Command:  icl-sweep run examples/markov_curve/sweep.yaml --scale paper
# Cost:     1 run of 10,000 steps, which take about 6 hours on one CPU core.
# Expected: the loss on fresh chains stays near 2.30 until step 400, is lowest at 2.10 near step
#           1,000, and has risen to 2.22 by step 10,000.
name: markov_curve
description: The loss on fresh Markov chains, as a model first infers chains and then retrieves them
task:
  name: markov
  options: {states: 10, length: 512, pool: 64}
model: {depth: 2, width: 64, heads: 4, positions: rotary}
optimizer:
  {max_lr: 6e-4, schedule: constant, warmup_steps: 0, b2: 0.95, weight_decay: 0.1, clip_norm: 0.01}
probes: [true_chain]
claims:
  - says: The model learns fresh chains in context
    of: {at: peak}
    below: chance
  - says: Its loss on fresh chains rises again as training goes on
    of: {at: final}
    above: {at: peak}
scales:
  smoke: {task: {options: {length: 12}}}
  paper: {batch_size: 128, steps: 10000, eval_every: 200, eval_sequences: 1024}
