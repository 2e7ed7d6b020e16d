# Chan et al. (2022), Figure 2.
#
# Command:  icl-sweep run burstiness
# Cost:     20 runs; 50,000 steps at laptop scale and 10 million at paper scale.
#           At desk scale, 12 runs and 120,000 steps.
# Expected: with more bursty sequences, ICL rises and IWL falls.
name: burstiness
description: How often a training sequence repeats the class of its query
seeds: 5
grid:
  data.p_bursty: [0, 0.5, 0.9, 1]
claims:
  - says: Burstier data gives more in-context learning
    of: {data.p_bursty: 1}
    above: {data.p_bursty: 0}
  - says: Burstier data gives less in-weights learning
    of: {data.p_bursty: 1, probe: iwl}
    below: {data.p_bursty: 0}
  - says: The in-context ordering also holds among all outputs
    of: {data.p_bursty: 1, metric: full_accuracy}
    above: {data.p_bursty: 0}
  - says: In context, trained classes score above held-out ones
    of: {data.p_bursty: 1, probe: icl_train}
    above: {probe: icl_holdout}
scales:
  smoke: {seeds: 2}
  desk: {seeds: 3}
