# After Anand et al. (2024), "Dual Process Learning: Controlling Use of In-Context vs. In-Weights
# Strategies with Weight Forgetting". The data is that of `transience`, on which ICL fades.
#
# Command:  icl-sweep run forgetting
# Cost:     6 runs; 72,000 steps at laptop scale.
# Expected: with embeddings drawn afresh every 1,000 steps, ICL persists and little is memorised.
name: forgetting
description: Whether in-context learning persists when the embeddings are drawn afresh at intervals
seeds: 3
probes: [flip]
conditions:
  baseline: {}
  forgetting:
    interventions:
      # The encoder is the items' embedding.
      - {reset: encoder.*, every: 1000}
      - {reset: label_embedding, every: 1000}
claims:
  - says: Without forgetting, in-context learning fades from its peak
    of: {condition: baseline, at: final}
    below: {at: peak}
  - says: With forgetting, it stays near its peak
    of: {condition: forgetting, at: final}
    near: {at: peak}
    margin: 0.1
  - says: Forgetting leaves more in-context learning at the end
    of: {condition: forgetting, at: final}
    above: {condition: baseline}
  - says: Forgetting leaves less in-weights learning
    of: {condition: forgetting, probe: iwl}
    below: {condition: baseline}
scales:
  smoke:
    seeds: 2
    conditions:
      forgetting:
        interventions: [{reset: encoder.*, every: 10}, {reset: label_embedding, every: 10}]
  laptop: {steps: 12000, eval_every: 500, data: {features: 64}}
