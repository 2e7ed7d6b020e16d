"""What someone needs, besides the weights, to show a few-shot model their own items."""

from typing import Any

import numpy as np

from search_spaces.settings.run import IMAGE_SIDE, DataSettings
from trainers.tasks.few_shot.dataset import fit_whitening
from trainers.tasks.few_shot.sources.source import Gaussian, Images, Source
from trainers.tasks.few_shot.split import Inherited, Split


def input_transform(
    source: Source, data: DataSettings, inherited: Inherited
) -> list[dict[str, Any]]:
    """The steps from an item of the source to what the model gets, as `build_dataset` has them."""
    steps: list[dict[str, Any]] = []
    if isinstance(source, Images):
        side, _, channels = source.thumbnails.shape[1:]
        side = side if data.features else data.image_size
        steps.append({"step": "read_image", "side": IMAGE_SIDE, "channels": channels, "white": 1})
        steps.append({"step": "average_by_area", "side": side})
    if data.features and not isinstance(source, Gaussian):
        mean, matrix = fit_whitening(*(inherited.whitening or (source, data)))
        steps.append({"step": "whiten", "mean": mean, "matrix": matrix})
    return steps


def classes(split: Split) -> dict[str, Any]:
    """By rank, which decides their labels: each one's place in the source, and how it is turned."""
    ends = [split.data.classes]
    parts = zip(np.split(split.characters, ends), np.split(split.variants, ends), strict=True)
    return {
        name: {"source_class": places, "variant": variants}
        for name, (places, variants) in zip(("training", "held_out"), parts, strict=True)
    }
