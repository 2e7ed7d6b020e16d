# Command:  icl-sweep run examples/own_architecture/sweep.yaml
# Cost:     3 runs; 7,500 steps at laptop scale.
name: gated_convolution
description: A convolution of our own beside the transformer
grid:
  model.arch: [transformer, my_models:GatedConvolution]
  model.options.kernel: [3, 9]
claims:
  - says: The transformer learns in context better than the convolution
    of: {model.arch: transformer}
    above: {model.arch: my_models:GatedConvolution}
