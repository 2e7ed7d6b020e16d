# The question of arch_compare, asked of regression.
#
# Command:  icl-sweep run arch_tasks
# Cost:     9 runs of 4,000 steps at laptop scale, and 9 that confirm the picked draws;
#           24 runs of 500,000 steps at paper scale.
# Expected: open. The pool is too large to memorise, so only ICL lowers the loss.
name: arch_tasks
description: A transformer, an LSTM and a state-space model on linear regression in context
task:
  name: regression
  options: {dimensions: 4, context: 8, pool: 1024}
# With 2 heads, the miniature transformer stalls on a large pool.
model: {positions: learned, heads: 4}
grid:
  model.arch: [transformer, lstm, ssm]
search:
  draws: 3
  space:
    optimizer.max_lr: {log_uniform: [1e-3, 0.03]}
claims:
  - says: All three learn regression in context
    of: {model.arch: [transformer, lstm, ssm]}
    below: chance
  - says: The transformer reaches a lower loss than the LSTM
    of: {model.arch: transformer}
    below: {model.arch: lstm}
  - says: The transformer reaches a lower loss than the state-space model
    of: {model.arch: transformer}
    below: {model.arch: ssm}
scales:
  smoke: {search: {draws: 2}}
  laptop: {steps: 4000, eval_every: 500, checkpoint_every: 2000, search: {confirm: 3}}
  # The task and the size of task_diversity's.
  paper:
    task: {options: {dimensions: 8, context: 16, pool: 1048576}}
    model: {depth: 8, width: 128, heads: 2}
    batch_size: 256
    eval_every: 10000
    eval_sequences: 4096
    search:
      draws: 8
      space:
        optimizer.max_lr: {log_uniform: [1e-4, 0.01]}
        optimizer.warmup_steps: {log_uniform: [1000, 100000]}
