"""Writing what a source offers into the store.

Files are written in a worker's order. So after a kill the run looks like one that was interrupted
in training, and the next command copies it again, or trains it.
"""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from analysis.store import layout
from analysis.store.layout import RunRow
from analysis.store.lock import Writer
from analysis.store.run_tables import read_file, read_parts, steps_of
from analysis.store.status import has_trained
from orchestrator.driver.reuse.offers import Offer
from search_spaces.settings.run import is_problem_setting
from search_spaces.settings.schedule import Schedule


def copy_run(writer: Writer, offer: Offer, rows: Mapping[str, RunRow], schedule: Schedule) -> None:
    """`rows` are the store's runs, and `schedule` says which checkpoints it keeps."""
    store, run_id = writer.store, offer.run.run_id
    _copy_baselines(writer, offer, rows)
    _copy_samples(writer, offer, next(iter(rows.values())))
    # Weights that the stored scores do not lead up to would seem to belong to the new ones.
    reached = rows[run_id]["last_step"] if has_trained(rows[run_id]) else -1
    for step in (step for step in store.checkpoint_steps(run_id) if step > reached):
        writer.delete(layout.checkpoint_file(run_id, step))
    writer.delete_if_empty(layout.checkpoint_folder(run_id))

    earlier = read_file(store, name := layout.stretches_file(run_id)).to_pylist()
    known = {(row["from_step"], row["started"]) for row in earlier}
    new = [row for row in offer.stretches if (row["from_step"], row["started"]) not in known]
    writer.write_rows(name, [*earlier, *new], layout.STRETCHES_SCHEMA)
    if offer.scores.heads is not None:
        _write_parts(writer, layout.HEADS, run_id, offer.scores.heads)
    _write_parts(writer, layout.METRICS, run_id, offer.scores.metrics)

    held = set(store.checkpoint_steps(run_id))
    kept = schedule.kept_among(held | offer.checkpoints.keys())
    for step in sorted(kept & offer.checkpoints.keys()):
        writer.write(layout.checkpoint_file(run_id, step), offer.checkpoints[step])
    for step in held - kept:
        writer.delete(layout.checkpoint_file(run_id, step))


def _write_parts(writer: Writer, folder: str, run_id: str, table: pa.Table) -> None:
    """Earlier parts are emptied from the last back, so that a kill leaves no mix of both."""
    for index, old in reversed(list(enumerate(read_parts(writer.store, folder, run_id)))[1:]):
        if len(old) and not _begins_with(table, old):
            writer.write_table(layout.part_file(folder, run_id, index), old.schema.empty_table())
    steps, size = steps_of(table), layout.EVALUATIONS_PER_PART
    for index, start in enumerate(range(0, len(steps), size)):
        part = table.filter(pc.is_in(table["step"], pa.array(steps[start : start + size])))
        writer.write_table(layout.part_file(folder, run_id, index), part)


def _begins_with(table: pa.Table, part: pa.Table) -> bool:
    return has_same_scores(table, part, int(steps_of(part).max()), int(steps_of(part).min()))


def has_same_scores(one: pa.Table, other: pa.Table, until: int, since: int = 0) -> bool:
    def scores(table: pa.Table) -> str:
        within = pc.and_(
            pc.greater_equal(table["step"], since), pc.less_equal(table["step"], until)
        )
        return repr(table.filter(within).to_pylist())  # in which NaN equals NaN

    return scores(one) == scores(other)


def _copy_baselines(writer: Writer, offer: Offer, rows: Mapping[str, RunRow]) -> None:
    problem = {k: v for k, v in rows[offer.run.run_id].items() if is_problem_setting(k)}
    alike = [run_id for run_id, row in rows.items() if problem.items() <= row.items()]
    if set(writer.store.names_from_root(layout.BASELINES)).isdisjoint(
        map(layout.baselines_file, alike)
    ):
        writer.write_table(layout.baselines_file(alike[0]), _of_run(offer.baselines, alike[0]))


def _copy_samples(writer: Writer, offer: Offer, first: RunRow) -> None:
    """They are of the store's first run. A published store has none."""
    source = offer.source
    if offer.run.run_id != first["run_id"] or layout.SAMPLES in writer.store.names():
        return
    samples = source.store.read_table(layout.SAMPLES)
    if samples and set(samples["run_id"].to_pylist()) == {first["run_id"]}:
        scored = offer.scores.metrics["probe"].unique()
        writer.write_table(layout.SAMPLES, samples.filter(pc.is_in(samples["probe"], scored)))


def _of_run(table: pa.Table, run_id: str) -> pa.Table:
    ids = pa.array([run_id] * len(table), pa.string())
    return table.set_column(table.schema.get_field_index("run_id"), "run_id", ids)
