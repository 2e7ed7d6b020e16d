"""A few real sequences, for the report to show."""

import io
from typing import Any

import numpy as np
from PIL import Image

from trainers.tasks.few_shot.sequences import Sequences
from trainers.tasks.few_shot.sources.source import Images, Source
from trainers.tasks.few_shot.split import Split, orient

_SHOWN = 2


def example_rows(sequences: Sequences, source: Source, split: Split) -> list[dict[str, Any]]:
    classes, exemplars, labels = (np.asarray(part[:_SHOWN]) for part in sequences[:3])
    rows = []
    for index in np.ndindex(classes.shape):
        row: dict[str, Any] = {"sequence": index[0], "position": index[1]}
        row |= {"class": classes[index], "label": labels[index]}
        if isinstance(source, Images):
            row["png"] = _picture(source, split, int(classes[index]), int(exemplars[index]))
        rows.append(row)
    return rows


def _picture(source: Images, split: Split, of_class: int, exemplar: int) -> bytes:
    """The drawing at the resolution that the model gets, before any noise."""
    data, characters, variants = split
    index = source.counts[: characters[of_class]].sum() + exemplar
    if data.features is None and source.pixels is not None:
        pixels = source.pixels[index]
    else:
        pixels = np.round(source.thumbnails[index] * 255).astype(np.uint8)
    png = io.BytesIO()
    Image.fromarray(orient(pixels, variants[of_class]).squeeze()).save(png, "PNG")
    return png.getvalue()
