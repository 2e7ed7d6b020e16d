# What each scale sets before a sweep file has its say. The defaults beneath are the paper's.

laptop: &laptop
  steps: 2500
  eval_every: 250
  eval_sequences: 1024
  checkpoint_every: 500
  # With a label per class, a model this small only memorises.
  data: {source: gaussian, labels: 32, features: 16}
  # With the paper's 0.02 for label embeddings, ICL does not appear within this many steps.
  model: {depth: 2, width: 32, heads: 2, embedding_std: 1, scale_residuals: true}
  optimizer: {max_lr: 1e-2, warmup_steps: 500}
  sources:
    gaussian: {data: {variation: 0.1}}
    images: {data: {variation: single}}

smoke:
  <<: *laptop
  steps: 30
  eval_every: 10
  eval_sequences: 64
  checkpoint_every: 10

# The paper's recipe, as far as a CPU can afford it.
desk:
  # The same for every cell of every sweep, and never changed for a verdict's sake.
  steps: 10000
  eval_every: 500
  checkpoint_every: 500
  data: {source: omniglot}
  model: {depth: 2}
  optimizer: {max_lr: 2e-3, warmup_steps: 2000}
  sources:
    gaussian: &gaussian_for_images {data: {features: 64, variation: 0.1}}
    images: {data: {image_size: 29}}

paper:
  data: {source: omniglot}
  sources:
    gaussian: *gaussian_for_images
