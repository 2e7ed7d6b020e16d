"""Tables as people, Windows and spreadsheets save them."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from search_spaces.errors import InputError
from tests.trainers.tasks.few_shot.sources.saving import read, rows, vectors

X, Y = rows(vectors(features=3))
FEATURES = {f"f{index}": column for index, column in enumerate(X.T)}
NAMES = np.array(["ant", "bee", "cat", "dog", "elk", "émeu"])[Y]
COUNT = np.arange(len(Y))


def text(columns, separator=","):
    lines = [columns, *zip(*columns.values(), strict=True)]
    return "".join(separator.join(map(str, line)) + "\n" for line in lines)


CLEAN = text(FEATURES | {"label": NAMES})
HEADER, BODY = CLEAN.split("\n", 1)


def read_text(folder, content, name="t.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read(folder / name)


def read_parquet(folder, columns):
    pq.write_table(pa.table(columns), folder / "t.parquet")
    return read(folder / "t.parquet")


def assert_clean(source, skipped=""):
    np.testing.assert_array_equal(source.features, X)
    assert (source.counts.tolist(), source.skipped) == ([4] * 6, skipped)


SAVED = {
    "clean": (CLEAN, ""),
    "Windows": ("\ufeff" + text({"label": Y} | FEATURES).replace("\n", "\r\n"), ""),
    "old Mac": (CLEAN.replace("\n", "\r"), ""),
    "spaces": (CLEAN.replace(",", ", "), ""),
    "quotes": ('"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1], ""),
    "an empty column": (CLEAN.replace("\n", ",\n"), ""),
    "empty rows": (f"\n,,,\n{HEADER}\n,,,\n\n{BODY},,,\n", "skipped 2 rows with no values"),
    "no label": (CLEAN + "1,2,3,\n1,2,,NaN\n1,2,,-1\n", "skipped 3 rows without a label"),
    "no features": (CLEAN + ",,,ant\n", "skipped 1 row whose features are all NaN or empty"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_csv_gives_the_clean_files_result(way, tmp_path):
    assert_clean(read_text(tmp_path, SAVED[way][0]), SAVED[way][1])


def test_tabs_separate_a_tsv(tmp_path):
    assert_clean(read_text(tmp_path, CLEAN.replace(",", "\t"), "t.tsv"))


SPOILT = {
    "semicolons": (CLEAN.replace(",", ";").replace(".", ","), "semicolons.*sep=';'"),
    "tabs": (CLEAN.replace(",", "\t"), "separated by tabs"),
    "spaces": (CLEAN.replace(",", " "), "names of columns that commas separate"),
    "Excel's hint": ("sep=,\n" + CLEAN, "begins with 'sep='"),
    "decimal commas": (CLEAN.replace(".", ","), "decimal point, not a comma"),
    "quoted ones": ('f,label\n"0,5",a\n"1,5",b\n', "such as '0,5'.* decimal point"),
    "UTF-16": (CLEAN.encode("utf-16"), "is not UTF-8"),
    "Windows-1252": (CLEAN.encode("cp1252"), "is not UTF-8"),
    "a title": ("Animals\n" + CLEAN, "begins with 'Animals'.* remove any title"),
    "a padded title": ("Animals,,,\n,,,\n" + CLEAN, "begins with 'Animals'.* remove any title"),
    "a title with a comma": ("Animals, all kinds\n" + CLEAN, "remove any title"),
    "a title in two cells": ("Animals,all kinds,,\n" + CLEAN, "remove any title"),
    "no header": (BODY, "has numbers in its first line"),
    "the header twice": (CLEAN + CLEAN, "f0 holds 'f0' among its numbers"),
    "a failed formula": (CLEAN + "1,#DIV/0!,3,ant\n", "f1 holds '#DIV/0!'"),
    "an empty cell": (CLEAN + "1,,3,ant\n", "f1 lacks a value in row 25"),
    "no rows": (HEADER, "has no rows"),
    "nothing": ("", "must name the columns"),
    "two labels": (text(FEATURES | {"class": Y, "target": Y // 2}), "class and target could each"),
    "two unnamed": (text(FEATURES | {"kind": NAMES, "site": COUNT % 2}), "kind and site could"),
    "a place": (text({"x": X[:, 0], "y": COUNT % 2, "kind": NAMES}), "y and kind could each"),
    "a size": (text(FEATURES | {"y_max": COUNT % 2, "kind": NAMES}), "y_max and kind could each"),
    "none": (text(FEATURES | {"id": COUNT}), "no column of labels among f0, f1, f2 and id"),
    "fractions": (text(FEATURES | {"label": Y + 0.5}), "label holds values such as 0.5"),
    "no labels yet": (text(FEATURES | {"label": [""] * 24, "site": Y}), "label is empty"),
    "printed lists": (
        text({"e": [f'"{row.tolist()}"' for row in X], "score": X[:, 0], "label": Y}),
        "e holds lists as text.*Parquet",
    ),
    "only names": (text({"path": NAMES, "label": Y}), "has no features"),
}


@pytest.mark.parametrize("way", SPOILT)
def test_a_csv_that_is_not_read_is_told_the_cause(way, tmp_path):
    with pytest.raises(InputError, match=f"t.csv: .*{SPOILT[way][1]}"):
        read_text(tmp_path, SPOILT[way][0])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("", COUNT),
        ("Unnamed: 0", COUNT % 5),
        ("id", COUNT + 0.5),
        ("writerID", COUNT % 5),
        ("sample", COUNT * 7919 % 10_007),
        ("path", [f"{n}.png" for n in COUNT]),
        ("comment", [f"seen {n % 3} times" for n in COUNT]),
        ("class_id", Y * 2),
        ("species_code", Y * 2),
        ("superclass", Y // 2),
        ("shot", COUNT % 4),
        ("created", 1.7e9 + 0.37 * COUNT),
        ("level_0", COUNT % 2),
        ("guess", np.roll(Y, 1)),
    ],
)
def test_ids_paths_and_second_labels_are_never_features(name, values, tmp_path):
    columns = {"label": NAMES, name: values} | FEATURES
    for source in read_text(tmp_path, text(columns)), read_parquet(tmp_path, columns):
        assert_clean(source)
        assert f"not used: {name}" in source.notes


def test_measurements_are_features_whatever_their_names(tmp_path):
    columns = dict(zip(["x", "y", "refractive_index"], X.T, strict=True))
    assert_clean(read_text(tmp_path, text(columns | {"species": NAMES})))
    source = read_text(tmp_path, text(columns | {"legs": COUNT % 5, "label": Y}))
    np.testing.assert_array_equal(source.features[:, 3], COUNT % 5)
    assert "they are not ids): legs" in source.notes
    corners = dict(zip(["x1", "y1", "x2"], np.int32(100 * X.T), strict=True))
    source = read_text(tmp_path, text(corners | {"label": Y}))
    np.testing.assert_array_equal(source.features, np.int32(100 * X))


@pytest.mark.parametrize(
    ("name", "values"), [("kfold", COUNT % 5), ("cv_fold", COUNT % 5), ("family", Y // 2)]
)
def test_folds_and_groups_of_classes_are_no_measurements(name, values, tmp_path):
    columns = dict(zip(["length", "width", "mass"], X.T, strict=True))
    assert_clean(read_text(tmp_path, text(columns | {name: values, "label": Y})))


def test_a_dead_unit_is_a_feature_and_one_hot_labels_are_none(tmp_path):
    one_hot = {f"is{index}": np.int8(index == Y) for index in range(6)}
    source = read_text(tmp_path, text(FEATURES | {"f3": 0 * Y} | one_hot | {"label": Y}))
    np.testing.assert_array_equal(source.features, np.c_[X, 0 * Y])


@pytest.mark.parametrize(
    "columns",
    [
        {"embedding": list(X), "label": Y, "width": COUNT % 3, "score": X[:, 0]},
        {"e": pa.FixedSizeListArray.from_arrays(X.ravel(), 3), "y": np.float64(Y)},
        FEATURES | {"animal": pa.array(NAMES).dictionary_encode(), "__index_level_0__": COUNT},
    ],
)
def test_parquet_has_columns_of_numbers_or_one_of_lists(columns, tmp_path):
    assert_clean(read_parquet(tmp_path, columns))


def test_unclear_lists_are_refused(tmp_path):
    with pytest.raises(InputError, match="a and b could each be the features"):
        read_parquet(tmp_path, {"a": list(X), "b": list(X), "label": Y})
    with pytest.raises(InputError, match="a has rows of 2 and 3 features"):
        read_parquet(tmp_path, {"a": [*X[1:], X[0, :2]], "label": Y})


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [("usage", "train", "test"), ("set", "base", "novel"), ("is_valid", False, True)],
)
def test_a_column_of_splits_shows_reused_numbers(name, first, second, tmp_path):
    def table(test):
        (x, y), (x_test, y_test) = rows(vectors(12)), rows(test)
        splits = [first] * len(y) + [second] * len(y_test)
        return {name: splits, "e": [*x, *x_test], "label": [*y, *y_test]}

    assert read_parquet(tmp_path, table(vectors(12, seed=1))).counts.tolist() == [8] * 12
    with pytest.raises(InputError, match="each number their classes from 0"):
        read_parquet(tmp_path, table(vectors(6, centres=1)))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("groups", [np.array(["Greek", "Latin", "Tifinagh"]), np.arange(3)])
def test_a_column_under_any_name_shows_reused_numbers(groups, seed, tmp_path):
    x, y = rows(vectors(24, 6, centres=seed))
    sound = {"e": list(x), "label": y, "writer": groups[np.arange(len(y)) % 3]}
    assert read_parquet(tmp_path, sound).counts.tolist() == [6] * 24
    with pytest.raises(InputError, match=r"each number their classes from 1.*remove alphabet"):
        read_parquet(tmp_path, sound | {"label": y % 8 + 1, "alphabet": groups[y // 8]})


def test_a_feature_beside_numbered_ones_is_named(tmp_path):
    numbered = {f"f{index}": X[:, index % 3] for index in range(9)}
    source = read_text(tmp_path, text(numbered | {"confidence": X[:, 0], "label": Y}))
    assert "features are confidence, f0, f1, f2 and 6 more" in source.notes
