# Chan et al. (2022), Figure 3.
#
# Command:  icl-sweep run class_count
# Cost:     15 runs; 37,500 steps at laptop scale and 7.5 million at paper scale.
#           At desk scale, 9 runs and 90,000 steps.
# Expected: with more classes, ICL rises and IWL falls.
name: class_count
description: Few frequent classes against many rare ones
seeds: 5
grid:
  data.classes: [100, 1600, 12800]
sources:
  # Rotations and flips come after the 1,600 characters, so smaller counts are plain characters.
  images: {data: {augment: true}}
claims:
  - says: More classes give more in-context learning
    of: {data.classes: 12800}
    above: {data.classes: 100}
  - says: More classes give less in-weights learning
    of: {data.classes: 12800, probe: iwl}
    below: {data.classes: 100}
  - says: The in-context ordering also holds among all outputs
    of: {data.classes: 12800, metric: full_accuracy}
    above: {data.classes: 100}
  - says: In context, trained classes score above held-out ones
    of: {data.classes: 12800, probe: icl_train}
    above: {probe: icl_holdout}
scales:
  smoke: {seeds: 2}
  desk: {seeds: 3}
