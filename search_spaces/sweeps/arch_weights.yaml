# Chan et al. (2022), Figure 8, on data that only in-weights learning can solve.
#
# Command:  icl-sweep run arch_weights
# Cost:     90 runs; 225,000 steps at laptop scale and 45 million at paper scale.
#           At desk scale, 15 runs of 10,000 steps, and 9 that confirm the picked draws.
# Expected: every architecture learns in weights, and transformers are level or ahead.
name: arch_weights
description: Transformers against LSTMs and vanilla RNNs in weights, with no bursty sequences
data: {p_bursty: 0}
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
  - says: Transformers learn in weights
    of: {model.arch: transformer, probe: iwl}
    above: chance
  - says: Recurrent models learn in weights
    of: {model.arch: [lstm, rnn], probe: iwl}
    above: chance
  - says: In weights, transformers are level with recurrent models or ahead
    of: {model.arch: transformer, probe: iwl}
    above: {model.arch: [lstm, rnn]}
    margin: -0.05
scales:
  smoke: {search: {draws: 2}}
  desk: {grid: {model.depth: [2]}, search: {draws: 5, confirm: 3}}
