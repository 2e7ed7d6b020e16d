import dataclasses

import numpy as np
import pytest

from search_spaces.errors import InputError
from search_spaces.settings.run import DataSettings, Stage, TaskSettings
from search_spaces.settings.start import relevant_stages
from trainers.tasks.few_shot.dataset import build_dataset
from trainers.tasks.few_shot.sources.source import make_thumbnails
from trainers.tasks.few_shot.split import inherit, split_classes

FIRST = {"classes": 6, "holdout_classes": 3, "features": 4}


def after(images, source, first, **changes):
    """A second stage's settings, and what it inherits."""
    before, data = DataSettings(**first), DataSettings(**first | changes)
    stage = Stage(task=TaskSettings(), data=before, source="first", fingerprint=images.fingerprint)
    past = relevant_stages(data, source.fingerprint, (stage,))
    return data, inherit(source, data, past, lambda stage: images)


def test_augmenting_keeps_the_whitening(images):
    plain = build_dataset(images, DataSettings(**FIRST)).items
    augmented = build_dataset(images, *after(images, images, FIRST, augment=True, classes=72)).items
    np.testing.assert_array_equal(augmented[: 6 * 20], plain[: 6 * 20])


def test_a_turned_copy_of_a_trained_character_is_not_held_out(images):
    pixels = np.rot90(images.pixels, axes=(1, 2))[::-1]  # the characters in reverse, too
    turned = dataclasses.replace(images, fingerprint="turned", thumbnails=make_thumbnails(pixels))
    data, inherited = after(images, turned, FIRST, holdout_classes=6)

    trained = split_classes(images, DataSettings(**FIRST))[0][:6]
    held_out = 11 - split_classes(turned, data, inherited.seen)[0][6:]
    assert sorted([*trained, *held_out]) == list(range(12))


def test_whole_images_keep_their_size(images):
    with pytest.raises(InputError, match=r"data\.image_size is 29, but .* prepared with 105"):
        after(images, images, FIRST | {"features": None}, image_size=29)
