# Chan et al. (2022), Figures 7 and 8.
#
# Command:  icl-sweep run arch_compare
# Cost:     90 runs; 225,000 steps at laptop scale and 45 million at paper scale.
#           At desk scale, 45 runs of 10,000 steps, and up to 18 that confirm the picked draws.
# Expected: only transformers rise above chance in context; in weights they are level or ahead.
name: arch_compare
description: >-
  Transformers against LSTMs and vanilla RNNs, over learning rate and warmup. On a CPU's budget this
  bursty data teaches little in weights; the sweep `arch_weights` makes that comparison
grid:
  model.arch: [transformer, lstm, rnn]
  model.depth: [2, 12]
search:
  draws: 15
  sampler: sobol
  space:
    optimizer.max_lr: {log_uniform: [1e-5, 0.1]}
    optimizer.warmup_steps: {log_uniform: [1, 10000]}
claims:
  - says: Transformers learn in context
    of: {model.arch: transformer}
    above: chance
  - says: Transformers learn in context better than recurrent models of the same depth
    of: {model.arch: transformer}
    above: {model.arch: [lstm, rnn]}
  - says: Recurrent models stay at chance in context
    of: {model.arch: [lstm, rnn]}
    near: chance
    margin: 0.1
  - says: In weights, transformers are level with recurrent models or ahead
    of: {model.arch: transformer, probe: iwl}
    above: {model.arch: [lstm, rnn]}
    margin: -0.05
scales:
  smoke: {search: {draws: 2}}
  desk: {grid: {model.depth: [2]}, search: {confirm: 3}}
