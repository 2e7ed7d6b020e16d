"""Write embeddings.npz beside this file. It stands in for the embeddings of a real model."""

from pathlib import Path

import numpy as np

CLASSES, FEATURES = 1000, 24

random = np.random.default_rng(0)
classes = {}
for index in range(CLASSES):
    centre, exemplars = random.standard_normal(FEATURES), random.integers(4, 13)
    classes[f"class{index:04}"] = centre + 0.2 * random.standard_normal((exemplars, FEATURES))
np.savez(Path(__file__).with_name("embeddings.npz"), **classes)
