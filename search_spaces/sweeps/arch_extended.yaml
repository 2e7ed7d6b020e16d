# Beyond the paper: the gated and state-space models of later work, with a control.
#
# Command:  icl-sweep run arch_extended
# Cost:     24 runs; 60,000 steps at laptop scale and 12 million at paper scale.
#           At laptop scale, 18 more runs confirm the picked draws.
# Expected: open. With data.relabel only ICL can solve the task, so a model that stays at chance
#           there cannot learn in context on this budget; one that rises only there chose not to.
name: arch_extended
description: Transformers against GRUs and state-space models, with fixed and with fresh labels
model: {depth: 2}
grid:
  model.arch: [transformer, gru, ssm]
  data.relabel: [false, true]
search:
  draws: 4
  space:
    optimizer.max_lr: {log_uniform: [1e-4, 0.03]}
    optimizer.warmup_steps: {log_uniform: [100, 10000]}
claims:
  - says: Transformers learn in context
    of: {model.arch: transformer}
    above: chance
  - says: GRUs learn in context when nothing else solves the task
    of: {model.arch: gru, data.relabel: true}
    above: chance
  - says: State-space models learn in context when nothing else solves the task
    of: {model.arch: ssm, data.relabel: true}
    above: chance
  - says: Transformers learn in context better than both
    of: {model.arch: transformer}
    above: {model.arch: [gru, ssm]}
scales:
  smoke: {search: {draws: 2}}
  laptop:
    search:
      confirm: 3
      space:
        optimizer.max_lr: {log_uniform: [1e-3, 0.03]}
        optimizer.warmup_steps: {log_uniform: [100, 1000]}
