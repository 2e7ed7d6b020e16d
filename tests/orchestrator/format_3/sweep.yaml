name: format_3
steps: 40
eval_every: 20
eval_sequences: 16
checkpoint_every: 1000
data: {classes: 40, labels: 4, features: 4}
model: {depth: 2, width: 4, heads: 2}
optimizer: {warmup_steps: 10}
conditions:
  clamped:
    interventions:
      - {clamp: layer0.pattern, heads: [0], to: previous_token}
      - {reset: label_embedding, every: 30}
search:
  draws: 2
  confirm: 2
  space: {optimizer.max_lr: {log_uniform: [1e-3, 1e-2]}}
claims:
  - {says: The model stays at chance, near: chance, margin: 0.3}
