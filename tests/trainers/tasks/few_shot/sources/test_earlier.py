"""Fingerprints of the release 7a89aa5: those of sound readings stay, and the others still open."""

import numpy as np
import pytest

from search_spaces.errors import InputError
from tests import fake_omniglot
from tests.trainers.tasks.few_shot.sources.saving import (
    pictures,
    rows,
    save_arrays,
    save_images,
    vectors,
)
from trainers.tasks.few_shot.data import FewShotData

PICTURES = pictures()
X, Y = rows(vectors())


def with_ink(ink):
    return np.stack([np.full_like(PICTURES, ink), PICTURES], axis=-1)


def with_test_split(folder, test):
    return save_arrays(folder, X_train=X, y_train=Y, X_test=rows(test)[0], y_test=rows(test)[1])


def one_half_of_omniglot(folder):
    beta = {name: data for name, data in fake_omniglot.files().items() if "Beta" in name}
    return fake_omniglot.archive(folder / "half.zip", beta)


SOUND = {
    "folder": lambda f: save_images(f, PICTURES, lambda c, e: f"{9 + c}/{10 - e}.png"),
    "splits": lambda f: save_images(f, PICTURES, lambda c, e: f"{['test', 'train'][e]}/{c}/0.png"),
    "dark ink": lambda f: save_images(f, with_ink(0)),
    "half": one_half_of_omniglot,
    "shared classes": lambda f: with_test_split(f, vectors(seed=1)),
}
MISREAD = {
    "suffixes": lambda f: save_images(f, PICTURES, lambda c, e: f"{c}/0.{['png', 'tga'][e]}"),
    "subfolders": lambda f: save_images(f, PICTURES, lambda c, e: f"train/{c}/{'a/' * e}0.png"),
    "light ink": lambda f: save_images(f, with_ink(255)),
    "twins": lambda f: save_images(f, PICTURES[[0, 1, 2, 0]]),
    "no label": lambda f: save_arrays(f, X=X, y=Y - 1),
    "mixtures": lambda f: with_test_split(f, vectors(4, centres=1)),
    "pixel rows": lambda f: save_arrays(f, x=rows(PICTURES)[0]),
}
RELEASED = {
    "folder": "bdb1c5ea21d70c118c490f5510e3c7d3a8800066fe82b5e3db9a30752e30edf5",
    "splits": "cdef99dc8af3725722509d58fe18182ad3fab1572f797813aa2ba3c0c31169ee",
    "dark ink": "97fe02b3f8854629ef07ae4195cc6385544a7b6644414f981c4ee67cc537e429",
    "half": "db3bf95822d70d01a2b95eeb3a5b95df95005d4f8056e28b94a1033f1c29f6c7",
    "shared classes": "258f260bf95690a8089bd92ab5942b0d80e1b1a25fe41b8ce958390fd5929559",
    "suffixes": "0961232eaefb7a5e07e7d1bf31b2b3940c0e9252c77cc16127b70dffdf05e890",
    "subfolders": "0961232eaefb7a5e07e7d1bf31b2b3940c0e9252c77cc16127b70dffdf05e890",
    "light ink": "b1abcaa144d4bc7547e9c070dbb545b419318b39038f59a855aa522dbe29ad87",
    "twins": "9381a866317d4863f9e5b26dbc2011016293b17536fc914326a751bbbd9aa25b",
    "no label": "f799ac4549a24c68c2185189cd7574d7214fcb2af3f4da2119549081d8d5c1ce",
    "mixtures": "8f25bfe19ae4d7e1a43006d46ca4105d01ef19a6675d8c74318e5e70bdf5bb2a",
    "pixel rows": "828dd7b760d7d05178458a74689b38fc23a92a94af66ebafe1098e46f694a223",
}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ICL_SWEEP_CACHE", str(tmp_path / ".cache"))


@pytest.mark.parametrize("name", SOUND)
def test_data_that_was_read_rightly_keeps_its_fingerprint(name, tmp_path):
    (tmp_path / "data").mkdir()
    assert FewShotData.open(str(SOUND[name](tmp_path / "data"))).fingerprint == RELEASED[name]


@pytest.mark.parametrize("name", MISREAD)
def test_misread_data_is_read_so_again_only_for_its_store(name, tmp_path):
    (tmp_path / "data").mkdir()
    path = str(MISREAD[name](tmp_path / "data"))
    stored = FewShotData.open(path, stored=RELEASED[name])
    assert stored.fingerprint == RELEASED[name]
    assert "rules of earlier releases" in stored.outdated
    try:
        new = FewShotData.open(path, stored="that of other data")
    except InputError as error:
        new, cause = None, str(error).removeprefix(path)
    else:
        cause = f"reads {len(new.source.counts)} classes"
    assert cause in stored.outdated
    assert new is None or (new.fingerprint != RELEASED[name] and not new.outdated)
