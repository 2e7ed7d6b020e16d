# Park et al. (2024), arXiv 2412.01003: their model and optimizer, on 64 chains.
#
# Command:  icl-sweep run examples/markov_curve/sweep.yaml --scale paper
# Cost:     2 runs of 1,000 steps, each of which takes up to an hour on one CPU core.
# Expected: with their 676 tokens, the loss on fresh chains rests near 2.30 until step 400, and is
#           2.10 at step 1,000. With `--set steps=10000`, it should have risen to 2.22 by the end.
#           With no tokens but the 10 states, it does not drop within 1,000 steps.
#
# as_text.py shrinks the first weights of dense layers, so it is meant for the transformer. Its loss
# counts the probability that unused tokens get, and its KL divergences leave those tokens out.
name: markov_curve
description: The loss on fresh Markov chains, as a model learns to infer them from their transitions
task:
  name: "as_text:AsText"
  options: {states: 10, length: 512, pool: 64}
model:
  {depth: 2, width: 64, heads: 4, positions: rotary, embedding_std: 0.02, scale_residuals: true}
optimizer:
  {max_lr: 6e-4, schedule: constant, warmup_steps: 0, b2: 0.95, weight_decay: 0.1, clip_norm: 0.01}
grid: {task.options.vocabulary: [10, 676]}
probes: [true_chain]
claims:
  - says: The model learns fresh chains in context
    of: {task.options.vocabulary: 676, at: final}
    below: chance
scales:
  smoke: {task: {options: {length: 12}}}
  paper: {batch_size: 128, steps: 1000, eval_every: 200, eval_sequences: 1024, checkpoint_every: 200}
