"""The encoders, the sequence models and the classifier that joins them."""
