# Park et al. (2024), arXiv 2412.01003.
#
# Command:  icl-sweep run markov_phases
# Cost:     12 runs of 3,000 steps at laptop scale; 10 of 100,000 at paper scale.
# Expected: the model first follows a unigram predictor, then a bigram one. A small pool ends in
#           retrieval and a large one in inference; in between, inference comes and then fades.
name: markov_phases
description: Which of four algorithms a model follows, by the number of chains and of steps
task:
  name: markov
  options: {states: 4, length: 48}
grid:
  task.options.pool: [4, 16, 128, 2048]
claims:
  - says: With a small pool, the model ends closer to retrieval than to inference
    of: {task.options.pool: 4, metric: distance_to_bigram_retrieval, at: final}
    below: {metric: distance_to_bigram_inference}
  - says: With a small pool, it ends up retrieving by bigrams rather than unigrams
    of: {task.options.pool: 4, metric: distance_to_bigram_retrieval, at: final}
    below: {metric: distance_to_unigram_retrieval}
  - says: With a large pool, it ends closer to inference than to retrieval
    of: {task.options.pool: 2048, metric: distance_to_bigram_inference, at: final}
    below: {metric: distance_to_bigram_retrieval}
  - says: With a large pool, it ends up inferring from bigrams rather than unigrams
    of: {task.options.pool: 2048, metric: distance_to_bigram_inference, at: final}
    below: {metric: distance_to_unigram_inference}
  - says: A large pool gives a lower loss on fresh chains than a small one
    of: {task.options.pool: 2048, at: final}
    below: {task.options.pool: 4}
  - says: In between, the loss on fresh chains rises again as training goes on
    of: {task.options.pool: [16, 128], at: final}
    above: {at: peak}
scales:
  smoke: {task: {options: {length: 12}}}
  laptop: {seeds: 3, steps: 3000, batch_size: 16, checkpoint_every: 1000}
  # The sizes of the authors' long runs.
  paper:
    task: {options: {states: 10, length: 512}}
    model: {depth: 2, heads: 4}
    optimizer: {max_lr: 6e-4, weight_decay: 0.1}
    batch_size: 128
    steps: 100000
    eval_every: 500
    grid:
      task.options.pool: [4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048]
