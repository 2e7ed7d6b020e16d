"""Reading and changing what a trained model computes. Training imports none of it."""
