# Chan et al. (2022), Figure 5.
#
# Command:  icl-sweep run class_variation
# Cost:     12 runs; 30,000 steps at laptop scale and 6 million at paper scale.
#           At desk scale, 12 runs and 120,000 steps.
# Expected: with more variation within a class, ICL rises and IWL falls.
name: class_variation
description: One exemplar of each class, noisy copies of it, or all exemplars
seeds: 3
grid:
  # On Gaussian classes, `all` is fresh noise of σ 1.
  data.variation: [single, 0.1, 0.5, all]
claims:
  - says: More variation within a class gives more in-context learning
    of: {data.variation: all}
    above: {data.variation: single}
  - says: More variation within a class gives less in-weights learning
    of: {data.variation: all, probe: iwl}
    below: {data.variation: single}
  - says: The in-context ordering also holds among all outputs
    of: {data.variation: all, metric: full_accuracy}
    above: {data.variation: single}
  - says: In context, trained classes score above held-out ones
    of: {data.variation: all, probe: icl_train}
    above: {probe: icl_holdout}
scales:
  smoke: {seeds: 2}
