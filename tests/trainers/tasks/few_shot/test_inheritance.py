import dataclasses

import ml_dtypes
import numpy as np
import pytest

from search_spaces.errors import InputError
from search_spaces.settings.run import DataSettings, Stage, TaskSettings
from search_spaces.settings.start import relevant_stages
from tests.trainers.tasks.few_shot.sources.saving import (
    pictures,
    read,
    rows,
    save_images,
    vectors,
)
from trainers.tasks.few_shot.dataset import build_dataset
from trainers.tasks.few_shot.sources.source import make_source, make_thumbnails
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


def assert_knows_the_trained(first, reversed_copy):
    trained = split_classes(first, DataSettings(**FIRST))[0][:6]
    seen = after(first, reversed_copy, FIRST)[1].seen
    assert set(np.flatnonzero(seen[::-1])) == set(trained)


@pytest.mark.parametrize(
    "rounded",
    [np.float16, lambda x: x.astype(ml_dtypes.bfloat16), lambda x: x.round(2)],
    ids=["float16", "bfloat16", "two decimals"],
)
def test_a_rounded_copy_of_a_trained_class_is_not_held_out(rounded):
    x, counts = rows(vectors(12))[0], np.full(12, 4)
    copy = make_source(counts, np.float32(rounded(x[::-1])))
    assert_knows_the_trained(make_source(counts, x), copy)


def test_a_compressed_copy_of_a_trained_class_is_not_held_out(tmp_path):
    first = read(save_images(tmp_path / "a", pictures(12), "c{c:02}/{e}.png"))
    copy = save_images(tmp_path / "b", pictures(12)[::-1], "c{c:02}/{e}.jpg", quality=90)
    assert_knows_the_trained(first, read(copy))


@pytest.mark.parametrize("features", [4, 8, 64])
def test_other_classes_are_no_copies_though_one_feature_dwarfs_the_rest(features):
    def source(centres):
        x = rows(vectors(2000, 1, features, centres=centres))[0]
        x[:, 0] *= 1000
        return make_source(np.ones(2000, int), x)

    assert not after(source(0), source(1), FIRST | {"classes": 1990})[1].seen.any()


@pytest.mark.parametrize("features", [4, None])
def test_columns_keep_their_order(features, tmp_path):
    def table(order, centres):
        x, y = rows(vectors(12, features=4, centres=centres))
        header = ",".join(["label", *order])
        np.savetxt(tmp_path / "t.csv", np.c_[y, x], delimiter=",", header=header, comments="")
        return read(tmp_path / "t.csv")

    first, settings = table("abcd", 0), FIRST | {"features": features}
    assert not after(first, table("abcd", 1), settings)[1].seen.any()
    with pytest.raises(InputError, match=r"has b where this table has c"):
        after(first, table("acbd", 1), settings)
