# Command:  icl-sweep run examples/own_attention/sweep.yaml
# Cost:     6 runs; 15,000 steps at laptop scale.
name: sigmoid_attention
description: Does an induction head need the softmax?
seeds: 3
probes: [heads]
grid:
  model.arch: [transformer, my_attention:SigmoidAttention]
claims:
  - says: Sigmoid attention learns in context
    of: {model.arch: my_attention:SigmoidAttention}
    above: chance
