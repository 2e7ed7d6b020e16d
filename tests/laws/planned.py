"""A user's folder whose sweeps are planned and stored, but never trained."""

import json
from pathlib import Path

import analysis
from analysis.stats.pairs import pairs
from analysis.stats.scored_runs import cells_of
from analysis.store import lock
from analysis.store.files import Store
from analysis.store.layout import MANIFEST, RUNS, runs_table
from analysis.store.lock import Writer
from orchestrator.driver.ledger import Ledger
from orchestrator.driver.original import Original
from orchestrator.driver.planning import make_plan
from orchestrator.worker.job import Assignment
from search_spaces.files.loading import read_sweep
from search_spaces.search.plan import plan_runs
from search_spaces.settings.run import ARCH

MODULE = """
from typing import Any, Optional
import flax.linen as nn
import jax.numpy as jnp
from trainers.tasks.regression import Regression

class Net(nn.Module):
    num_layers: int = 1
    window: int | None = 2
    cap: Optional[float] = None
    start: float = 0.5
    share: int | float = 3
    free: Any = "word"
    spare: int = 0

    @nn.compact
    def __call__(self, x):
        gain = self.param("gain", lambda _: jnp.full(self.window or 7, self.start))
        return x * gain.mean() * bool([self.num_layers, self.cap, self.share, self.free])

class Deep(nn.Module):
    depth: int = 1
    heads: int = 1

    def __call__(self, x):
        return x * self.depth

class Task(Regression):
    window: int | None = 2
    cap: float | None = None
    start: float = 0.5
    share: int | float = 3
    free: Any = 1.0
    unheard: int = 0

    def given(self):
        return self.window, self.cap, self.start, self.share, self.free
"""


class Folder:
    def __init__(self, path):
        self.path, self.store = Path(path), Store.at(Path(path, "out"))
        (self.path / "mine.py").write_text(MODULE)

    def plan(self, document, *sets, store=None):
        (file := self.path / "sweep.yaml").write_text(json.dumps(document))
        return make_plan(read_sweep(str(file), "smoke", sets=sets), store or self.store)

    def repeat(self, *sets, out="again"):
        original, draft = Original.open(self.store.location, None, sets)
        return make_plan(draft, Store.at(self.path / out), original=original)

    def keep(self, plan):
        held = self.store.read_runs().to_pylist() if plan.stored else []
        ledger = Ledger(self.store, plan.sweep, plan.manifest.sweep, held)
        ledger.admit([Assignment(run, 1) for run in plan.runs])
        self._write(plan.manifest.to_bytes(), ledger.rows.values())
        return plan

    def keep_as_a_release_did(self, document):
        """It knew nothing of what a model reads, and took null for an option that is not set."""
        (file := self.path / "sweep.yaml").write_text(json.dumps(document))
        sweep = read_sweep(str(file), "smoke").resolve().model_copy(update={"models": {}})
        plan = self.plan({ARCH: sweep.values_of(ARCH)[-1]})
        manifest = json.loads(plan.manifest.model_copy(update={"sweep": sweep}).to_bytes())
        del manifest["sweep"]["models"]
        runs = plan_runs(sweep, [], plan.manifest.data_fingerprint)
        state = {"status": "pending", "steps": 1, "last_step": 0}
        rows = [run.settings.dotted() | state | {"run_id": run.run_id} for run in runs]
        self._write(json.dumps(manifest | {"format_version": 2}).encode(), rows)
        return [run.run_id for run in runs]

    def _write(self, manifest, rows):
        with lock.hold(self.store) as token:
            Writer(self.store, token).write(MANIFEST, manifest)
            Writer(self.store, token).write_table(RUNS, runs_table(rows))

    def compared(self):
        results = analysis.load(self.store.location)
        sweep = results.manifest.sweep
        return [pair for claim in sweep.claims for pair in pairs(claim, sweep, cells_of(results))]
