# Command:  icl-sweep run examples/own_sampler/sweep.yaml
# Cost:     6 runs; 15,000 steps at laptop scale.
name: wrong_labels
description: Does ICL survive once the context's labels stop being right?
task: {name: "my_samplers:WrongLabels"}
seeds: 3
probes: [icl_copy]
grid:
  task.options.share: [0, 1]
claims:
  - says: A context of wrong labels undoes ICL
    of: {task.options.share: 1, at: final}
    below: {task.options.share: 0}
