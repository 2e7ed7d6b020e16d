"""The same pictures or vectors, saved in the ways that people save them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from search_spaces.errors import InputError
from trainers.tasks.few_shot.sources.loading import open_source

RANDOM = np.random.RandomState(0)
PICTURES = RANDOM.randint(256, size=(3, 2, 5, 5)).astype(np.uint8)
PICTURES[1] //= 20  # a dark class must stay dark
VECTORS = np.float32(RANDOM.standard_normal((3, 2, 4)) + 9 * np.eye(3, 4)[:, None])
X, Y = VECTORS.swapaxes(0, 1).reshape(6, 4), np.array([0, 1, 2, 0, 1, 2])


def read(path):
    return open_source(str(path), pixels=True, write_cache=False)


def saved(folder, pictures, name="c{c}/{e}.png"):
    for c, e in np.ndindex(pictures.shape[:2]):
        path = folder / name.format(c=c, e=e, split=["Train", "test"][e], word="abc"[c])
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pictures[c, e]).save(path)
    return folder


@pytest.mark.parametrize(
    ("pictures", "name", "notes"),
    [
        (PICTURES, "c{c}/{e}.pgm", ""),
        (PICTURES, "{split}/{word}/0.png", "Train and test are pooled"),
        (np.uint16(PICTURES), "c{c}/{e}.tif", "white is 255 in 16-bit images"),
        (np.uint16(PICTURES) * 16, "c{c}/{e}.png", "white is 4,095 in 16-bit images"),
        (np.uint16(PICTURES) * 16, "c{c}/{e}.pgm", "white is 4,095 in integer images"),
        (np.int32(PICTURES) * 257, "c{c}/{e}.tif", "white is 65,535 in integer images"),
        (np.float32(PICTURES) / 255, "c{c}/{e}.tif", "white is 1 in float images"),
        (np.float32(PICTURES), "c{c}/{e}.tif", "white is 255 in float images"),
    ],
)
def test_each_form_of_images_gives_the_same_pixels(tmp_path, pictures, name, notes):
    clean, other = (
        read(saved(tmp_path / "a", PICTURES)),
        read(saved(tmp_path / "b", pictures, name)),
    )
    assert (other.fingerprint, other.notes) == (clean.fingerprint, notes)


@pytest.mark.parametrize(
    ("pictures", "message"),
    [
        (np.int32(PICTURES) - 100, "not clear what is black"),
        (np.float32(PICTURES) * np.nan, "from nan to nan"),
        (np.float32(PICTURES) / 200, r"float images, 1\.2\d*, so it is not clear what is white"),
        (np.float32(PICTURES) / 1e6, "not clear what is white"),
    ],
)
def test_an_unclear_scale_is_not_guessed(tmp_path, pictures, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, pictures, "c{c}/{e}.tif"))


def png(folder, side, value):
    """Of 16-bit colour, which Pillow cannot write. Only its first pixel is there."""
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", side, side, 16, 2, 0, 0, 0),
        b"IDAT": zlib.compress(struct.pack(">B3H", 0, value, value, 0)),
        b"IEND": b"",
    }
    (folder / "class").mkdir(exist_ok=True)
    with (folder / "class/0.png").open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for kind, body in chunks.items():
            file.write(len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4))
    return folder


def test_deep_colour_is_read_unless_it_would_be_black(tmp_path):
    assert read(png(tmp_path, 1, 200 * 257)).pixels[0, 0, 0].tolist() == [200, 200, 0]
    with pytest.raises(InputError, match="use at most 12 of their 16 bits"):
        read(png(tmp_path, 1, 4095))


def test_an_image_that_is_too_large_is_told_the_limit(tmp_path):
    with pytest.raises(InputError, match="larger than the limit of 178,956,970 pixels"):
        read(png(tmp_path, 20_000, 0))


def test_an_unknown_kind_of_file_is_named(tmp_path):
    (tmp_path / "cats").mkdir()
    (tmp_path / "cats/0.heic").touch()
    with pytest.raises(InputError, match=r"We read \.bmp .*, not \.heic"):
        read(tmp_path)


def test_slow_decoding_shows_its_progress(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("trainers.tasks.few_shot.sources.images.SECONDS_BETWEEN_LINES", -1)
    read(saved(tmp_path, PICTURES))
    expected = [f"Decoding   {done} of 6 images" for done in range(7)]
    assert capsys.readouterr().err.splitlines() == expected


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": X, "y": Y},
        {"arr_0": X, "arr_1": Y + 1.0},
        {"embeddings": X, "names": np.array(["ant", "bee", "çat"])[Y]},
        {"features": X, "labels": Y[:, None]},
        {"x": X, "y": np.eye(3)[Y]},
        {"ids": np.arange(6), "data": X, "target": Y, "target_names": np.array(["a", "b", "c"])},
        {"x_test": X[3:], "y_test": Y[3:], "x_train": X[:3], "y_train": Y[:3]},
        {"trainX": X[:3], "testX": X[3:], "trainY": Y[:3], "testY": Y[3:]},
        dict(zip("xyz", VECTORS, strict=True)),
    ],
)
def test_each_form_of_vectors_gives_the_same_classes(tmp_path, arrays):
    np.save(tmp_path / "a.npy", VECTORS)
    np.savez(tmp_path / "b.npz", **arrays)
    assert read(tmp_path / "b.npz").fingerprint == read(tmp_path / "a.npy").fingerprint


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": X, "y": Y[:5], "ids": np.arange(6)}, "X has 6 rows, and y has 5"),
        ({"X": X, "y": Y / 2}, "y holds 0.5, which names no class"),
        ({"X": X, "y": Y.astype(object)}, r"astype\(str\)"),
        ({"X": X, "coarse": Y, "fine": Y}, "coarse and fine could each be the labels"),
        ({"raw": X, "scaled": X, "y": Y}, "raw and scaled could each be the features"),
        ({"X": X.reshape(6, 2, 2), "y": Y}, r"X.reshape\(len\(X\), -1\)"),
        ({"X": X, "y": np.ones((6, 3))}, "several labels a row"),
    ],
)
def test_unclear_arrays_are_refused_with_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=f"a.npz: .*{message}"):
        read(tmp_path / "a.npz")
