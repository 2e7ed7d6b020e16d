"""What a source's files hold of one run, cut to what training it here would have stored.

The files decide, and not the source's table of runs, which may be behind or ahead of them.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from analysis.store import layout
from analysis.store.layout import RunRow
from analysis.store.run_tables import read_file, scores_heads
from analysis.store.status import Status, StoredRun
from orchestrator.driver.reuse.sources import NotReusable, Source
from orchestrator.driver.sound_checkpoints import sound_checkpoints
from search_spaces.search.adaptive import PruningThresholds
from search_spaces.search.plan import Run
from search_spaces.settings.run import is_custom, is_problem_setting
from search_spaces.settings.sweep import Sweep
from search_spaces.settings.task_description import ABLATIONS, TRAIN
from search_spaces.user_code.own_probes import by_name


@dataclasses.dataclass(frozen=True)
class Offer:
    source: Source
    run: Run
    status: Status  # pending, if training has to go on from the last of `checkpoints`
    last_step: int
    scores: StoredRun
    checkpoints: Mapping[int, bytes]
    baselines: pa.Table
    stretches: Sequence[dict[str, Any]]

    @property
    def is_whole(self) -> bool:
        return self.status != Status.PENDING

    @property
    def lacks_weights(self) -> bool:
        return not self.checkpoints and self.status != Status.DIVERGED


def offer_of(
    source: Source, sweep: Sweep, run: Run, row: RunRow, thresholds: PruningThresholds
) -> Offer:
    """`row` is the run's own, in the store that asks. Raises `NotReusable` if there is none."""
    source.row_of(run)
    store, schedule, first = source.store, sweep.schedule, run.first_step
    # Listed first: a sweep that is still running writes its scores before each checkpoint.
    listed = store.checkpoint_steps(run.run_id)
    stored = StoredRun.read(store, run.run_id, scores_heads(schedule, row))
    status, end = _ending(stored, sweep, first, row["steps"], thresholds)
    stretches = _stretches(source, run)
    if len(stored.scored):
        _check_release(stored.metrics, stretches, sweep, run)

    saved = dict(sound_checkpoints(store, run.run_id, (step for step in listed if step <= end)))
    wanted = {step for step in schedule.kept_steps if first <= step <= end}
    if status == Status.DIVERGED:
        wanted.discard(end)
    elif wanted:
        wanted.add(end)
    is_scored = end in stored.scored and stored.leads_up_to(end, schedule, first)
    if not (is_scored and wanted <= saved.keys()):
        before = min(wanted - saved.keys(), default=end + 1)
        usable = (s for s in saved if first < s < before and stored.leads_up_to(s, schedule, first))
        if (reached := max(usable, default=None)) is None:
            raise NotReusable(_why_no_use(stored, end, is_scored))
        status, end = Status.PENDING, reached
    elif end not in saved and status != Status.DIVERGED:
        saved = {}  # with only earlier ones, it would count as having lost its last

    steps = [step for step in stored.scored.tolist() if step <= end]
    is_whole = status != Status.PENDING
    steps = [step for step in steps if schedule.is_due(step, first) or (is_whole and step == end)]
    unasked = _unasked_probes(source, sweep)
    metrics = _without_probes(_at(stored.metrics, steps), unasked)
    heads = None if stored.heads is None else _at(stored.heads, steps)
    if heads is not None and ABLATIONS not in schedule.probes:
        heads = _without_ablations(heads)
    return Offer(
        source,
        run,
        status,
        end,
        StoredRun(metrics, heads),
        {step: data for step, data in saved.items() if step <= end},
        _without_probes(_baselines(source, run), unasked),
        [each for each in stretches if each["from_step"] < end],
    )


def _check_release(
    metrics: pa.Table, stretches: Sequence[dict[str, Any]], sweep: Sweep, run: Run
) -> None:
    """By the rows, since a store of an earlier format keeps them when it grows into this one."""
    of_icl = metrics.filter(pc.equal(metrics["probe"], sweep.task.icl.probe))
    if of_icl["units"].null_count:
        raise NotReusable("an earlier release scored them, and stored no standard errors")
    names = sweep.task_name, run.settings.model.arch, *sweep.schedule.probes
    if any(map(is_custom, names)) and not all(row["kernels"] for row in stretches):
        raise NotReusable("an earlier release may have run your code, by other rules")
    losses = metrics.filter(pc.equal(metrics["probe"], TRAIN)).select(["step", "n"])
    for row in losses.to_pylist() if sweep.schedule.eval_steps else ():
        steps = row["step"] - sweep.schedule.last_due(row["step"] - 1, run.first_step)
        if row["n"] > steps * run.settings.batch_size:
            raise NotReusable("an earlier release averaged the training loss over other steps")


def _ending(
    stored: StoredRun, sweep: Sweep, first: int, steps: int, thresholds: PruningThresholds
) -> tuple[Status, int]:
    """How and where the run ends here, as far as its scores tell. That the source's search
    pruned it says nothing: it had other rivals."""
    diverged, last = stored.diverged_at, int(stored.scored.max(initial=first))
    performance = stored.performance(sweep.task, sweep.objective, first)
    for rung in sorted(thresholds):
        is_reached = first < rung <= last and rung < steps and rung != diverged
        if is_reached and performance.best(rung) < thresholds[rung]:
            return Status.PRUNED, rung
    if diverged is not None and diverged <= steps:
        return Status.DIVERGED, diverged
    return Status.FINISHED, steps


def _why_no_use(stored: StoredRun, end: int, is_scored: bool) -> str:
    if is_scored:
        return "it lacks weights that keep_checkpoints asks for"
    if not len(stored.scored):
        return "it has no scores of them yet"
    if stored.scored.max() < end:
        return f"it has not trained as far as step {end:,}, and has no checkpoint to go on from"
    return f"it lacks scores at or before step {end:,}, and has no checkpoint to go on from"


def _baselines(source: Source, run: Run) -> pa.Table:
    """Any run of its problem may hold them."""
    problem = {k: v for k, v in source.rows[run.run_id].items() if is_problem_setting(k)}
    held = set(source.store.names_from_root(layout.BASELINES))
    for run_id, row in source.rows.items():
        if (name := layout.baselines_file(run_id)) in held and problem.items() <= row.items():
            return read_file(source.store, name)
    raise NotReusable("it has lost the reference predictors' scores")


def _stretches(source: Source, run: Run) -> list[dict[str, Any]]:
    rows = read_file(source.store, layout.stretches_file(run.run_id)).to_pylist()
    unknown = dict.fromkeys(layout.STRETCHES_SCHEMA.names)
    unknown |= {"run_id": run.run_id, "from_step": run.first_step}
    origin = {"copied_from": source.store.describe("").removesuffix("/")}
    return [row | origin for row in rows or [unknown]]


def _unasked_probes(source: Source, sweep: Sweep) -> list[str]:
    extra = set(source.manifest.sweep.schedule.probes) - set(sweep.schedule.probes)
    always = {name for name, probe in sweep.task.probes.items() if not probe.optional}
    return [*(extra - always), *by_name(extra)]


def _at(table: pa.Table, steps: Sequence[int]) -> pa.Table:
    return table.filter(pc.is_in(table["step"], pa.array(steps, pa.int64())))


def _without_probes(table: pa.Table, probes: Sequence[str]) -> pa.Table:
    return table.filter(pc.invert(pc.is_in(table["probe"], pa.array(probes, pa.string()))))


def _without_ablations(heads: pa.Table) -> pa.Table:
    columns = [
        pa.nulls(len(heads), field.type) if field.name.endswith("_without") else heads[field.name]
        for field in heads.schema
    ]
    return pa.table(columns, schema=heads.schema)
