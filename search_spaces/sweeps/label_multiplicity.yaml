# Chan et al. (2022), Figure 4.
#
# Command:  icl-sweep run label_multiplicity
# Cost:     20 runs; 50,000 steps at laptop scale and 10 million at paper scale.
#           At desk scale, 12 runs and 120,000 steps.
# Expected: with more labels for each class, ICL rises.
name: label_multiplicity
description: Classes whose label changes from one sequence to the next
seeds: 5
grid:
  data.label_multiplicity: [1, 2, 5, 10]
claims:
  - says: More labels for each class give more in-context learning
    of: {data.label_multiplicity: 10}
    above: {data.label_multiplicity: 1}
  - says: The in-context ordering also holds among all outputs
    of: {data.label_multiplicity: 10, metric: full_accuracy}
    above: {data.label_multiplicity: 1}
  - says: In context, trained classes score above held-out ones
    of: {data.label_multiplicity: 10, probe: icl_train}
    above: {probe: icl_holdout}
scales:
  smoke: {seeds: 2}
  desk: {seeds: 3}
