import functools
import hashlib
import http.server
import io
import threading

import numpy as np
import pytest
from PIL import Image

from search_spaces.errors import InputError
from search_spaces.settings.run import DataSettings
from tests.fake_omniglot import archive, archives, unpack
from tests.shared_files import SHARED, needs_shared
from trainers.tasks.few_shot.data import check_capacity
from trainers.tasks.few_shot.sources import omniglot
from trainers.tasks.few_shot.sources.loading import open_source

ONE = "images_background/Alpha/character01/0001_01.png"


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ICL_SWEEP_CACHE", str(tmp_path / "cache"))


def test_classes_are_ordered_by_alphabet_and_character(images, drawings):
    firsts = [ONE, "images_evaluation/Beta/character01/0001_01.png", ONE.replace("Alpha", "Zeta")]
    for alphabet, name in enumerate(firsts):
        expected = np.asarray(Image.open(io.BytesIO(drawings[name]))) * 255
        np.testing.assert_array_equal(images.pixels[alphabet * 4 * 20, ..., 0], expected)
    assert images.thumbnails.mean() == pytest.approx(images.pixels.mean() / 255, abs=1e-5)


def rezipped_on_a_mac(folder, drawings):
    clutter = {f"__MACOSX/{name.replace('0001', '._0001')}": b"junk" for name in drawings}
    return archives(folder, drawings | clutter | {"images_background/.DS_Store": b"junk"})


def torchvision(folder, drawings):
    unpack(archives(folder / "omniglot-py", drawings), drawings)
    (folder / "another data set").symlink_to("gone")
    return folder


def unpacked_twice_over(folder, drawings):
    return unpack(folder, {f"{name.split('/')[0]}/{name}": data for name, data in drawings.items()})


@pytest.mark.parametrize(
    "lay_out",
    [
        lambda folder, drawings: unpack(folder, dict(reversed(drawings.items()))),
        lambda folder, drawings: archive(folder / "both.zip", drawings),
        rezipped_on_a_mac,
        torchvision,
        unpacked_twice_over,
    ],
)
def test_every_layout_gives_the_same_data(lay_out, tmp_path, drawings, images):
    path = lay_out(tmp_path / "mes données [1]", drawings)
    assert open_source(str(path)).fingerprint == images.fingerprint


def test_images_are_decoded_once_and_again_when_they_change(tmp_path, drawings, monkeypatch):
    decoded = []
    decode = omniglot.decode
    monkeypatch.setattr(omniglot, "decode", lambda places: decoded.append(1) or decode(places))
    folder = unpack(tmp_path / "data", drawings)
    first, second = (open_source(str(folder), pixels=True) for _ in range(2))
    assert len(decoded) == 1
    np.testing.assert_array_equal(first.pixels, second.pixels)

    [cached] = (tmp_path / "cache").rglob("*.npz")
    cached.write_bytes(cached.read_bytes()[:1000])
    assert open_source(str(folder)).fingerprint == first.fingerprint

    (folder / ONE).write_bytes(drawings[ONE.replace("01.png", "02.png")])
    assert open_source(str(folder)).fingerprint != first.fingerprint


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / ONE).unlink(), "character01: holds 19 drawings"),
        (
            lambda folder: (folder / ONE).write_bytes(b"\x89PNG"),
            "0001_01.png: the image is damaged",
        ),
        (lambda folder: Image.new("1", (28, 28)).save(folder / ONE), "is 28 × 28, not 105 × 105"),
        (
            lambda folder: (folder / "images_evaluation").rename(folder / "x"),
            "evaluation is missing",
        ),
        (
            lambda folder: (folder / "images_background.zip").write_text("<html>"),
            "not a readable zip",
        ),
        (lambda folder: folder.rename(folder.with_name("moved")), "no such folder"),
    ],
)
def test_missing_or_damaged_images_are_named(spoil, message, tmp_path, drawings):
    spoil(unpack(tmp_path / "data", drawings))
    with pytest.raises(InputError, match=message):
        open_source(str(tmp_path / "data"))
    assert not (tmp_path / "cache").exists()


def test_more_classes_than_the_data_holds():
    check_capacity(None, [DataSettings(), DataSettings(classes=12_800, augment=True)], "f.yaml")
    with pytest.raises(InputError, match=r"f\.yaml: data\.classes is 1,601, but .* holds 1,600"):
        check_capacity(None, [DataSettings(classes=1601)], "f.yaml")


@pytest.fixture
def served(tmp_path, drawings, monkeypatch):
    folder = archives(tmp_path / "served", drawings)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        checksums = {
            p.name: f"md5:{hashlib.md5(p.read_bytes()).hexdigest()}" for p in folder.iterdir()
        }
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(omniglot, "URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(omniglot, "ARCHIVES", checksums)
        yield folder
        server.shutdown()


def test_the_download_happens_once(served, images):
    assert open_source("omniglot").fingerprint == images.fingerprint
    served.rename(served.with_name("gone"))
    assert open_source("omniglot").fingerprint == images.fingerprint


def test_the_download_can_be_read_by_those_whom_the_umask_allows(served, tmp_path):
    open_source("omniglot")
    modes = {path.stat().st_mode for path in (tmp_path / "cache/omniglot").iterdir()}
    assert modes == {(served / "images_background.zip").stat().st_mode}


def test_the_download_needs_no_cache(served, images, tmp_path):
    (tmp_path / "cache").touch()
    test_the_download_happens_once(served, images)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda path: path.write_text("tampered"), "checksum"), (lambda path: path.unlink(), "HTTP")],
)
def test_a_failed_download_points_to_the_flag(served, spoil, cause):
    spoil(served / "images_evaluation.zip")
    with pytest.raises(InputError, match=f"{cause}.*--data PATH"):
        open_source("omniglot")


@pytest.mark.slow
@needs_shared
def test_the_real_omniglot():
    images = open_source(str(SHARED / "omniglot"), write_cache=False)
    assert images.counts.tolist() == [20] * 1623
    assert 0.9 < images.thumbnails.mean() < 0.95  # mostly white
    assert images.fingerprint == "1472a8c3a19862d5c98aa447b631d9f50a7d17d2965f147d34b90e520cced215"
