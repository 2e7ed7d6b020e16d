"""What a worker shows of its runs in Ray's dashboard and metrics."""

import time
from collections.abc import Sequence

import ray
from ray.util.metrics import Gauge

from analysis.store.status import Status
from orchestrator.tune.compat import setproctitle
from orchestrator.worker.job import Assignment, RunReport
from search_spaces.search.plan import Run
from search_spaces.settings.schedule import Schedule

_GAUGES = {
    "step": "Steps trained.",
    "steps_per_second": "Recent speed, with evaluation and saving.",
    "loss": "Training loss at the latest evaluation.",
    "icl": "The sweep's ICL score at the latest evaluation.",
    "iwl": "The sweep's IWL score at the latest evaluation.",
}


class Dashboard:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        tags = ("run_id", "arch", "depth", "draw")
        self._gauges = {
            name: Gauge(f"icl_sweep_{name}", text, tags) for name, text in _GAUGES.items()
        }
        self.assign([])

    def assign(self, pack: Sequence[Assignment]) -> None:
        self._runs = {run.run_id: run for run, _ in pack}
        self._marks: dict[str, tuple[float, int]] = {}
        self._lines = {run_id: _name(run) for run_id, run in self._runs.items()}

    def show_title(self) -> None:
        """An actor's repr is read once, at its start, and ours train many runs.

        The process title is read throughout. Ray resets it at each call.
        """
        first, *others = self._lines.values()
        held = ray.get_runtime_context().get_accelerator_ids()
        devices = "".join(f"[{kind} {','.join(ids)}] " for kind, ids in held.items() if ids)
        more = f" and {len(others)} more" if others else ""
        setproctitle(f"ray::PackTrainable {devices}{first}{more}")

    def record(self, reports: Sequence[RunReport]) -> None:
        now = time.monotonic()
        for report in reports:
            if report.step is None:
                continue
            run = self._runs[report.run_id]
            then, before = self._marks.get(run.run_id, (now, report.step))
            self._marks[run.run_id] = now, report.step
            moving = report.status == Status.RUNNING and now > then
            speed = (report.step - before) / (now - then) if moving else 0.0
            self._export(run, report, speed)
            self._describe(run, self._scored_step(run, report.status, report.step), report.icl)

    def _export(self, run: Run, report: RunReport, speed: float) -> None:
        model = run.settings.model
        tags = {"run_id": run.run_id, "arch": model.arch, "depth": str(model.depth)}
        tags["draw"] = "" if run.draw is None else str(run.draw)
        for name, gauge in self._gauges.items():
            value = speed if name == "steps_per_second" else getattr(report, name)
            if value is not None:
                gauge.set(value, tags)

    def _scored_step(self, run: Run, status: Status, step: int) -> int:
        """A run is scored where it finishes, due or not, and never where it diverges."""
        if status == Status.FINISHED:
            return step
        return self._schedule.last_due(step - (status == Status.DIVERGED), run.first_step)

    def _describe(self, run: Run, step: int, icl: float | None) -> None:
        # Ray makes a metric label of each title, so it changes only with an evaluation.
        line = f"{_name(run)}, step {step:,}"
        line += "" if icl is None else f", ICL {icl:.3f}"
        if line != self._lines[run.run_id]:
            self._lines[run.run_id] = line
            print(f"Run {run.run_id}: {line}", flush=True)  # the actor's page shows its output


def _name(run: Run) -> str:
    model = run.settings.model
    draw = "" if run.draw is None else f", draw {run.draw}"
    return f"{model.arch} depth {model.depth}{draw}"
