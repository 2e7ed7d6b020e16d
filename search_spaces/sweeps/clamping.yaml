# After Singh et al. (2024), "What needs to go right for an induction head?". The model, the
# sequences and the optimizer are theirs. Gaussian classes stand in for their features of Omniglot.
#
# Command:  icl-sweep run clamping
# Cost:     12 runs; 192,000 steps, at every scale but smoke.
# Expected: the loss rests at ln 2 and then falls; clamping the first layer brings the fall forward.
name: clamping
description: Whether an induction head forms sooner when the first layer is clamped
seeds: 3
steps: 16000 # half of their million sequences, and well beyond their latest onset
eval_every: 250
checkpoint_every: 2500
data:
  source: gaussian
  features: 512
  classes: 50
  labels: 5
  relabel: true
  context: 2
  burst: 1
  p_bursty: 1
  variation: single
model:
  depth: 2
  width: 64
  heads: 8
  attention_only: true
  positions: rotary
  embedding_std: 0.02
  scale_residuals: false
optimizer: {max_lr: 1e-5, warmup_steps: 0, schedule: constant}
conditions:
  all heads: {}
  one induction head:
    interventions:
      - &one_head {clamp: layer1.heads, heads: [1, 2, 3, 4, 5, 6, 7], to: 0}
  one head clamped:
    interventions:
      - *one_head
      - {clamp: layer0.pattern, heads: [0], to: previous_token}
  first layer clamped:
    interventions:
      - *one_head
      - {clamp: layer0.pattern, to: previous_token}
# Each step lies between the onsets that they report for the claim's two sides.
claims:
  - says: After 96,000 sequences the model still guesses between the context's labels
    of: {condition: all heads}
    near: chance
    margin: 0.1
    step: 3000
  - says: In the end it learns in context
    of: {condition: all heads, at: final}
    above: chance
  - says: With one head clamped to the previous token, the loss is lower after 248,000 sequences
    of: {condition: one head clamped, probe: train, metric: loss}
    below: {condition: one induction head}
    step: 7750
  - says: With all first-layer heads clamped so, the loss is lower after 184,000 sequences
    of: {condition: first layer clamped, probe: train, metric: loss}
    below: {condition: one induction head}
    step: 5750
sources:
  images: {data: {features: 196, image_size: 105}} # all that their thumbnails have
scales:
  smoke: {seeds: 1, steps: 30, eval_every: 10, checkpoint_every: 10}
