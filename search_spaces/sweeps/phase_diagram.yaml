# After Reddy (2023), arXiv 2312.03002, who maps what is learned over classes and burstiness.
#
# Command:  icl-sweep run phase_diagram
# Cost:     63 runs; 94,500 steps at laptop scale and 31.5 million at paper scale.
# Expected: the burstier the data, the fewer classes it takes for ICL to appear.
name: phase_diagram
description: The number of classes at which in-context learning appears, by burstiness
grid:
  data.p_bursty: [0.6, 0.8, 1]
search:
  sampler: boundary
  draws: 21
  space:
    data.classes: {log_uniform: [50, 4000]}
sources:
  images: {data: {augment: true}}
scales:
  smoke: {search: {draws: 3, startup_draws: 2}}
  laptop: {steps: 1500, checkpoint_every: 1500}
