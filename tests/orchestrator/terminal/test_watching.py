"""The real command follows a store, whose driver the test plays."""

import io
import re
import shutil
from datetime import UTC, datetime, timedelta

from rich.console import Console

from analysis.store import layout, lock
from analysis.store.files import Store
from analysis.store.live import Live, LiveRun
from orchestrator.driver import snapshots
from orchestrator.terminal import watching
from tests.commands import Command
from tests.shared_files import ROOT

RUN = "a403aa726e8add1a"
TRAINING = LiveRun(phase="training", step=30, loss=1.25, icl=0.875, iwl=0.5)


def copy_of_a_store(folder):
    return Store.at(shutil.copytree(ROOT / "tests/orchestrator/format_1/store", folder / "out"))


def publish(store, token, phase, ago=0, **more):
    live = Live(token=token, updated=datetime.now(UTC) - timedelta(0, ago), phase=phase, **more)
    store.write(layout.LIVE, live.model_dump_json().encode())


def test_a_sweep_is_followed_from_its_start_to_its_end(tmp_path):
    store = copy_of_a_store(tmp_path)
    with Command(store.location, "--watch", module="orchestrator.status") as watcher:
        with lock.hold(store) as token:
            publish(store, token, "starting")
            watcher.until(lambda: "starting, by" in watcher.output)
            publish(store, token, "training", runs={RUN: LiveRun(phase="compiling", step=0)})
            watcher.until(lambda: re.search("a403aa72 +transformer, seed 1 +compi", watcher.output))
            publish(store, token, "training", seconds_left=600, runs={RUN: TRAINING})
            watcher.until(lambda: re.search(r"30/40 +1\.250 +0\.875 +0\.500", watcher.output))
            assert "about 10 min left" in watcher.output
        assert watcher.wait() == 0
        assert "State      finished" in watcher.output


def test_a_screen_is_redrawn_and_old_news_is_dated(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    store, screen = copy_of_a_store(tmp_path), io.StringIO()
    holding = lock.hold(store)
    publish(store, holding.__enter__(), "training", ago=600, runs={RUN: TRAINING}, to_confirm=3)
    monkeypatch.setattr(snapshots.time, "sleep", lambda _: holding.__exit__(None, None, None))

    console = Console(file=screen, force_terminal=True, color_system=None)
    watching.show(snapshots.follow(store), console)

    for shown in (
        "last heard 10 min ago",
        "highest score",
        "ICL on held-out classes: accuracy",
        "30/40",
        f"/{store.read_runs().num_rows + 3} done",
    ):
        assert shown in screen.getvalue()
