name: format_1
steps: 40
eval_every: 20
eval_sequences: 16
checkpoint_every: 1000
seeds: 2
probes: [heads]
data: {classes: 40, labels: 4, features: 4}
model: {depth: 2, width: 4, heads: 2}
optimizer: {warmup_steps: 10}
