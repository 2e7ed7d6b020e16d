# Command:  python examples/own_data/make_data.py && icl-sweep run examples/own_data/sweep.yaml
# Cost:     4 runs; 10,000 steps at laptop scale.
name: own_embeddings
description: Burstiness on embeddings, with a longer context and a three-way probe
seeds: 2
data:
  source: embeddings.npz # beside this file; --data PATH overrides it
  features: null # as they are, without whitening
  holdout_classes: 50
  context: 12
  burst: 4
eval_ways: 3
eval_sequences: 1200
grid:
  data.p_bursty: [0, 0.9]
scales:
  smoke: {eval_sequences: 60, seeds: 1}
