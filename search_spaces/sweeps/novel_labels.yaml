# Two ways to answer with labels that training never used, which Chan et al. (2022) propose and do
# not try: a head tied to the label embedding, and labels spelled from shared tokens.
#
# Command:  icl-sweep run novel_labels
# Cost:     12 runs; 30,000 steps at laptop scale and 6 million at paper scale.
# Expected: plain labels stay at chance on icl_novel. The rest is open.
name: novel_labels
description: Plain, tied and spelled labels, scored on labels that training never used
seeds: 3
data: {novel_labels: 8}
grid:
  data.label_tokens: [1, 2]
  model.tie_labels: [false, true]
claims:
  - says: All four learn in context with trained labels
    of: {data.label_tokens: [1, 2], model.tie_labels: [false, true]}
    above: chance
  - says: With plain labels, a model cannot choose between novel ones
    of: {data.label_tokens: 1, model.tie_labels: false, probe: icl_novel}
    near: chance
    margin: 0.1
  - says: With a tied head, it can
    of: {data.label_tokens: 1, model.tie_labels: true, probe: icl_novel}
    above: chance
  - says: With spelled labels, it can
    of: {data.label_tokens: 2, model.tie_labels: false, probe: icl_novel}
    above: chance
  - says: With a tied head, it answers with the novel label among all outputs
    of: {data.label_tokens: 1, model.tie_labels: true, probe: icl_novel, metric: full_accuracy}
    above: chance
  - says: With spelled labels, it spells the whole novel label unaided
    of: {data.label_tokens: 2, model.tie_labels: false, probe: icl_novel, metric: full_accuracy}
    above: chance
scales:
  smoke: {seeds: 1}
  paper: {data: {novel_labels: 64}}
