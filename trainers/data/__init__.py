"""Sources of classes, their split, and the sequences made from them."""
