"""Arrays: their labels, their splits, and whether they hold pictures."""

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from search_spaces.errors import InputError
from search_spaces.settings.run import DataSettings
from tests.trainers.tasks.few_shot.sources.saving import (
    pictures,
    read,
    rows,
    save_arrays,
    save_images,
    vectors,
)
from trainers.tasks.few_shot.data import check_capacity

VECTORS, PICTURES = vectors(), pictures()
X, Y = rows(VECTORS)
NAMES = np.array(list("abcdef"))[Y]


@pytest.mark.parametrize(
    ("labels", "none"),
    [
        (Y, -1),
        (Y, -100),
        (np.float32(Y), np.nan),
        (NAMES, ""),
        (NAMES, "nan"),
        (NAMES, "None"),
        (NAMES, "Unlabeled"),
        (NAMES.astype("S"), b" "),
        (np.eye(6)[Y], np.zeros(6)),
    ],
)
def test_rows_without_a_label_are_no_class(labels, none, tmp_path):
    x, y = np.concatenate([X[:2] + 1, X]), np.concatenate([[none, none], labels])
    source = read(save_arrays(tmp_path, X=x, y=y))
    np.testing.assert_array_equal(source.features, X)
    assert (source.counts.tolist(), source.skipped) == ([4] * 6, "skipped 2 rows without a label")


def test_classes_may_be_numbered_below_zero(tmp_path):
    assert read(save_arrays(tmp_path, X=X, y=Y - 3)).counts.tolist() == [4] * 6


def in_splits(folder, train, test, first=0):
    (x, y), (x_test, y_test) = rows(train), rows(test)
    return save_arrays(folder, X_train=x, y_train=y, X_test=x_test, y_test=y_test + first)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("classes", "each"), [(20, 6), (8, 6), (8, 1)])
def test_splits_are_pooled_only_if_their_numbers_mean_the_same(classes, each, seed, tmp_path):
    train = vectors(20, 6, centres=seed)
    shifted = 5 + vectors(20, each, seed=9, centres=seed)[:classes]
    assert len(read(in_splits(tmp_path, train, shifted)).counts) == 20
    other = vectors(classes, each, centres=seed + 10)
    with pytest.raises(InputError, match="X_train and X_test each number their classes from 0"):
        read(in_splits(tmp_path, train, other))
    assert len(read(in_splits(tmp_path, train, other, first=20)).counts) == 20 + classes


@pytest.mark.parametrize("classes", [20, 9])
def test_splits_whose_exemplars_show_nothing_are_not_pooled(classes, tmp_path):
    train, test = np.random.RandomState(0).normal(size=(2, 20, 4, 12))
    with pytest.raises(InputError, match="do not show that equal numbers mean the same"):
        read(in_splits(tmp_path, train, test[:classes]))


@pytest.mark.parametrize("seed", range(5))
def test_a_few_large_classes_that_differ_faintly_are_pooled(seed, tmp_path):
    random = np.random.RandomState(seed)
    train, test = random.normal(size=(2, 10, 300, 12)) + random.normal(0, 0.1, (10, 1, 12))
    assert read(in_splits(tmp_path, train, test)).counts.tolist() == [600] * 10


def test_an_array_of_splits_shows_reused_numbers(tmp_path):
    def saved(test):
        x, y = np.concatenate([X, rows(test)[0]]), np.tile(Y, 2)
        return save_arrays(tmp_path, X=x, y=y, split=np.repeat([0, 1], 24))

    assert read(saved(vectors(seed=1))).notes == "labels are y; split=0 and split=1 are pooled"
    with pytest.raises(InputError, match="each number their classes from 0"):
        read(saved(vectors(centres=1)))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("lacking", [2, 30, 38])
def test_a_split_that_lacks_a_class_and_counts_on_is_not_pooled(lacking, seed, tmp_path):
    train, test = vectors(40, centres=seed), vectors(40, seed=1, centres=seed)
    assert len(read(in_splits(tmp_path, train, test[: lacking + 1])).counts) == 40
    with pytest.raises(InputError, match="each number their classes from 0"):
        read(in_splits(tmp_path, train, np.delete(test, lacking, axis=0)))


def test_an_array_under_any_name_shows_reused_numbers(tmp_path):
    x, y = rows(vectors(24, 6))
    assert len(read(save_arrays(tmp_path, X=x, y=y, alphabet=y // 8)).counts) == 24
    with pytest.raises(InputError, match="alphabet=0 and alphabet=1 each number their classes"):
        read(save_arrays(tmp_path, X=x, y=y % 8, alphabet=y // 8))


@pytest.mark.parametrize("name", ["{split}/{c}", "{split}_{c}", "{c}-{split}"])
def test_a_class_with_a_name_in_each_split_is_refused(name, tmp_path):
    def saved(test):
        splits = {"train": VECTORS, "test": test}
        named = {name.format(split=s, c=c): splits[s][c] for s in splits for c in range(6)}
        return save_arrays(tmp_path, **named)

    assert len(read(saved(vectors(centres=1))).counts) == 12
    with pytest.raises(InputError, match="look like one class"):
        read(saved(vectors(seed=1)))


@pytest.mark.parametrize(
    "pair", [("a", "a "), ("7", "07"), ("7", "7.0"), ("Cat", "cat"), ("\u00e9", "e\u0301")]
)
def test_two_spellings_of_a_name_are_refused(pair, tmp_path):
    with pytest.raises(InputError, match="may be one class, written in two ways"):
        read(save_arrays(tmp_path, X=X, y=np.array([*pair, *"wxyz"])[Y]))


def test_a_capital_letter_is_a_class_of_its_own(tmp_path):
    assert len(read(save_arrays(tmp_path, X=X, y=np.array(list("aAbBcC"))[Y])).counts) == 6


def test_a_stray_copy_is_counted_and_a_copied_class_refused(tmp_path):
    copied = VECTORS.copy()
    copied[4, 0] = copied[1, 2]
    assert read(save_arrays(tmp_path, x=copied)).notes == "1 exemplar in more than one class"
    copied[4, 1] = copied[1, 0]
    with pytest.raises(InputError, match="the classes 1 and 4 have 2 identical exemplars, of 4"):
        read(save_arrays(tmp_path, x=copied))


def test_bfloat16_and_safetensors_give_the_values(tmp_path):
    short = X.astype(ml_dtypes.bfloat16)
    safetensors.numpy.save_file({"x": short, "labels": Y}, tmp_path / "short.safetensors")
    safetensors.numpy.save_file({"all": VECTORS}, tmp_path / "whole.safetensors")
    for path in tmp_path / "short.safetensors", save_arrays(tmp_path, X=short, y=Y):
        np.testing.assert_array_equal(read(path).features, np.float32(short))
    np.testing.assert_array_equal(read(tmp_path / "whole.safetensors").features, X)


COLOUR = np.stack([PICTURES, 255 - PICTURES, PICTURES // 2], axis=-1)
FORMS = {
    "by class": lambda p: {"all": p},
    "an array a class": lambda p: dict(zip("abcd", p, strict=True)),
    "with labels": lambda p: dict(zip("Xy", rows(p), strict=True)),
    "from 0 to 1": lambda p: {"all": p / 255},
    "channels first": lambda p: {"all": np.moveaxis(p.reshape(4, 2, 16, 16, -1), -1, 2)},
}


@pytest.mark.parametrize("array", [PICTURES, COLOUR], ids=["grey", "colour"])
def test_pictures_in_arrays_are_those_of_their_files(array, tmp_path):
    expected = read(save_images(tmp_path / "files", array)).fingerprint
    for name, form in FORMS.items():
        assert read(save_arrays(tmp_path, **form(array))).fingerprint == expected, name


def test_pictures_of_zeros_and_ones_are_black_and_white(tmp_path):
    strokes = np.uint8(PICTURES > 128)
    expected = read(save_images(tmp_path / "files", 255 * strokes)).fingerprint
    assert read(save_arrays(tmp_path, x=strokes)).fingerprint == expected


STACK = rows(PICTURES)[0]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": STACK}, "8 pictures of .* no classes"),
        ({"x": STACK[:, :, :12] / 255 - 0.5}, "8 pictures"),
        ({"x": STACK[:, None]}, "8 pictures"),
        ({"x": rows(COLOUR)[0]}, "8 pictures"),
        ({f"photo{i}": each for i, each in enumerate(STACK)}, "8 pictures"),
        ({"x": vectors(4, 2, 100).reshape(4, 2, 10, 10)}, "does not look like a picture"),
        ({"x": PICTURES / 128 - 1}, "not clear what is black"),
        ({"X_train": STACK, "X_test": STACK[:3]}, "are splits, and have no labels"),
        ({"x": np.ones((4, 2, 3))}, "all 8 exemplars are alike"),
        ({"X": X, "paths": [f"{n}.png" for n in range(24)]}, "paths is different in every row"),
        ({"X": X, "y": np.full(24, -1)}, "no row with both a label and features"),
    ],
)
def test_what_has_no_sound_classes_is_refused(arrays, message, tmp_path):
    with pytest.raises(InputError, match=f"data.npz: .*{message}"):
        read(save_arrays(tmp_path, **arrays))


@pytest.mark.parametrize(
    "array",
    [vectors(5, 16, 16), vectors(5, 16, 16).cumsum(axis=1), pictures(4, 70).reshape(4, 70, -1)],
    ids=["square", "frames of a film", "flattened pictures"],
)
def test_vectors_are_not_taken_for_pictures(array, tmp_path):
    np.testing.assert_array_equal(read(save_arrays(tmp_path, x=array)).features, rows(array)[0])


def test_settings_must_fit_what_the_arrays_hold(tmp_path):
    small = {"classes": 2, "holdout_classes": 2}
    turned = [DataSettings(**small, augment=True, image_size=16)]
    images = read(save_arrays(tmp_path, x=PICTURES))
    check_capacity(images, turned, "f")
    with pytest.raises(InputError, match="images give at most 196"):
        check_capacity(images, [DataSettings(**small, features=197)], "f")
    with pytest.raises(InputError, match=r"data\.augment is for images"):
        check_capacity(read(save_arrays(tmp_path, x=VECTORS)), turned, "f")
