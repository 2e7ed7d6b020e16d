# Raventós et al. (2023), arXiv 2306.15063.
#
# Command:  icl-sweep run task_diversity
# Cost:     15 runs of 4,000 steps at laptop scale; 11 of 500,000 at paper scale.
# Expected: with a small pool the model is dMMSE, the best predictor for its training data. Past a
#           threshold it is ridge regression instead, and so does better on fresh functions.
name: task_diversity
description: How many linear functions a model must train on before it can fit new ones in context
task:
  name: regression
  options: {dimensions: 4, context: 8}
# With 2 heads, the miniature transformer stalls on a large pool.
model: {positions: learned, heads: 4}
# With half the paper's dimensions, the square root of its pool covers the space as densely.
grid:
  task.options.pool: [4, 16, 64, 256, 1024]
claims:
  - &follows_dmmse
    says: With a small pool, the model is closer to dMMSE than to ridge
    of: {task.options.pool: 4, metric: distance_to_dmmse, at: final}
    below: {metric: distance_to_ridge}
  - &memorises
    says: With a small pool, it beats ridge on the pool's functions
    of: {task.options.pool: 4, probe: iwl}
    below: ridge
  - &follows_ridge
    says: Past the threshold, it is closer to ridge than to dMMSE
    of: {task.options.pool: 256, metric: distance_to_ridge, at: final}
    below: {metric: distance_to_dmmse}
  - &beats_dmmse
    says: Past the threshold, it beats dMMSE on fresh functions
    of: {task.options.pool: 256, at: final}
    below: dmmse
  - &improves
    says: The largest pool gives a lower loss on fresh functions than a small one
    of: {task.options.pool: 1024, at: final}
    below: {task.options.pool: 4}
  - &optimal
    says: With the largest pool, it is as good as ridge on fresh functions
    of: {task.options.pool: 1024, at: final}
    near: ridge
    margin: 0.05
scales:
  smoke: {grid: {task.options.pool: [4, 256, 1024]}}
  laptop: {seeds: 3, steps: 4000, eval_every: 500, checkpoint_every: 2000}
  # The authors' sizes. Their learning rate rises to the same peak halfway, then falls to zero.
  paper:
    task: {options: {dimensions: 8, context: 16}}
    model: {depth: 8, width: 128, heads: 2}
    optimizer: {max_lr: 1e-3, warmup_steps: 250000}
    batch_size: 256
    eval_every: 10000
    eval_sequences: 4096
    grid:
      task.options.pool: [1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576]
    claims:
      - {<<: *follows_dmmse, of: {task.options.pool: 16, metric: distance_to_dmmse, at: final}}
      - {<<: *memorises, of: {task.options.pool: 16, probe: iwl}}
      - {<<: *follows_ridge, of: {task.options.pool: 65536, metric: distance_to_ridge, at: final}}
      - {<<: *beats_dmmse, of: {task.options.pool: 65536, at: final}}
      - <<: *improves
        of: {task.options.pool: 1048576, at: final}
        below: {task.options.pool: 16}
      - {<<: *optimal, of: {task.options.pool: 1048576, at: final}}
