"""Caches that cannot be written, and results that a colleague reads and extends."""

import os
import shutil
import stat
from unittest import mock

import pytest

from orchestrator import load_model
from orchestrator.tune import trainable
from orchestrator.worker.job import Job
from tests.commands import run, runs, sets, write_tiny
from tests.trainers.tasks.few_shot.sources.saving import pictures, save_images
from trainers.tasks.few_shot.sources import loading

COLLEAGUE = 54321
# Root, less its right to pass by a file's mode. A user of another id could not read our Python.
AS_ANYONE = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


@pytest.fixture
def group_umask():
    before = os.umask(0o002)
    yield
    os.umask(before)


def everything_in(*folders):
    return [path for folder in folders for path in (folder, *folder.rglob("*"))]


def closed_to_the_group(*folders):
    def is_open(path):
        return stat.S_IMODE(path.stat().st_mode) & 0o777 == (0o775 if path.is_dir() else 0o664)

    return [path for path in everything_in(*folders) if not is_open(path)]


def give_away(*folders):
    for path in everything_in(*folders):
        os.chown(path, COLLEAGUE, -1)


def test_images_are_decoded_once_though_the_cache_cannot_be_written(tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ICL_SWEEP_CACHE", str(tmp_path / "file/cache"))
    folder = str(save_images(tmp_path / "images", pictures()))
    first = loading.open_source(folder)
    monkeypatch.delattr(loading, "read_folder")
    assert loading.open_source(folder, pixels=True).fingerprint == first.fingerprint
    assert capsys.readouterr().err.count("cannot write to the cache (Not a directory)") == 1


@pytest.mark.slow
@pytest.mark.skipif(os.getuid() != 0 or not shutil.which("setpriv"), reason="needs root")
def test_a_colleague_extends_a_store_beside_a_cache_that_is_not_theirs(
    tmp_path, monkeypatch, group_umask
):
    out, cache = tmp_path / "out", tmp_path / "cache"
    monkeypatch.setenv("ICL_SWEEP_CACHE", str(cache))
    sizes = sets("search.draws=1", "data.classes=12", "data.holdout_classes=4")
    command = [write_tiny(tmp_path), "--out", out, "--local", *sizes]
    command += ["--data", save_images(tmp_path / "images", pictures(16))]
    exports = [out, "--export", "csv", "--export", "tensorboard", "--export", "latex"]
    run(*command)
    run(*exports, module="analysis")
    load_model(out).save(tmp_path / "saved")
    assert closed_to_the_group(out, tmp_path / "saved", cache / "decoded") == []

    shutil.rmtree(cache / "decoded")
    give_away(out, cache)
    for path in everything_in(cache):
        path.chmod(0o755 if path.is_dir() else 0o644)
    output = run(*command, *sets("steps=60"), prefix=AS_ANYONE)
    assert "cannot write to the cache (Permission denied)" in output
    assert "Error" not in output
    assert [row["last_step"] for row in runs(out)] == [60]
    run(*exports, module="analysis", prefix=AS_ANYONE)
    assert closed_to_the_group(out) == []

    give_away(out)
    for path in everything_in(out):
        path.chmod(0o755 if path.is_dir() else 0o644)
    run(out, module="orchestrator.status", prefix=AS_ANYONE)
    assert "with --to" in run(out, module="analysis", prefix=AS_ANYONE, expect=1)
    run(out, "--to", tmp_path / "mine", module="analysis", prefix=AS_ANYONE)
    refused = run(*command, *sets("steps=80"), prefix=AS_ANYONE, expect=1)
    assert "cannot use the results folder: Permission denied" in " ".join(refused.split())


def test_a_worker_takes_the_umask_of_the_command(group_umask, monkeypatch):
    job = Job(mock.Mock(), "", mock.Mock(), mock.Mock(), [], None)
    os.umask(0o022)  # the cluster's
    for name in ("signal", "Dashboard", "HangWatch", "outages"):
        monkeypatch.setattr(trainable, name, mock.Mock())
    trainable.PackTrainable.setup(mock.Mock(), {"placement": None}, job, None, 1)
    assert os.umask(0o002) == 0o002
