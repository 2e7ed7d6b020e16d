# Chan et al. (2022), Figures 6 and 11.
#
# Command:  icl-sweep run zipf
# Cost:     18 runs; 45,000 steps at laptop scale and 9 million at paper scale.
#           At desk scale, 18 runs and 180,000 steps.
# Expected: exponent 0 gives ICL alone, a high one IWL of the common classes alone, and 1 both;
#           rare classes stay at chance.
name: zipf
description: Class frequencies from uniform to highly skewed
seeds: 3
data: {classes: 12800}
grid:
  data.zipf: [0, 0.5, 1, 1.5, 2, 3]
sources:
  images: {data: {augment: true}}
claims:
  - says: Uniform classes give in-context learning
    of: {data.zipf: 0}
    above: chance
  - says: Uniform classes leave in-weights learning at chance
    of: {data.zipf: 0, probe: iwl}
    near: chance
    margin: 0.05
  - says: A high exponent leaves in-context learning at chance
    of: {data.zipf: 3}
    near: chance
    margin: 0.1
  - says: A high exponent gives in-weights learning of the common classes
    of: {data.zipf: 3, probe: iwl_common}
    above: chance
  # Both at the last step, so that one model has to show the two together.
  - says: At exponent 1 the final model learns in context
    of: {data.zipf: 1, at: final}
    above: chance
  - says: At exponent 1 the final model also knows the common classes in weights
    of: {data.zipf: 1, probe: iwl_common}
    above: chance
  - says: Rare classes stay at chance in weights, at every exponent
    of: {probe: iwl_rare}
    near: chance
    margin: 0.05
  - says: At exponent 1, in-context learning is above chance among all outputs too
    of: {data.zipf: 1, metric: full_accuracy}
    above: chance
  - says: Among all outputs, exponent 1 scores below uniform classes in context
    of: {data.zipf: 1, metric: full_accuracy}
    below: {data.zipf: 0}
  - says: At exponent 1 the answer comes from the context less often than with uniform classes
    of: {data.zipf: 1, metric: context_rate}
    below: {data.zipf: 0}
  - says: In context, trained classes score above held-out ones
    of: {data.zipf: 0, probe: icl_train}
    above: {probe: icl_holdout}
scales:
  smoke: {seeds: 2}
