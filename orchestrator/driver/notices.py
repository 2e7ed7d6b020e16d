"""What a command will do, or not do, that its user may not expect."""

from collections import defaultdict
from collections.abc import Iterator

from analysis.store import layout
from analysis.store.files import concurrently
from analysis.store.layout import RunRow, cell_of, first_step
from analysis.store.run_tables import later_files, stray_files
from orchestrator.driver.agenda import Agenda
from search_spaces.settings.sweep import as_typed

_SHOWN = 3


def notices(agenda: Agenda) -> list[str]:
    return [
        *filter(None, [agenda.plan.data.outdated]),
        *_retraining_and_strays(agenda),
        *_lost_files(agenda),
        *dict.fromkeys(agenda.plan.cautions),
        *_steps_missed(agenda),
        *_unequal_draws(agenda),
        *_edits_between_stages(agenda),
    ]


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + more


def _retraining_and_strays(agenda: Agenda) -> Iterator[str]:
    if lacking_scores := sorted(agenda.ledger.lacking_scores):
        yield (
            f"Run {_listed(lacking_scores)} had ended, but lacks some of its scores, perhaps "
            "because the folder was copied while the sweep ran. It trains again from where they "
            "stop."
        )
    if lacking_checkpoint := sorted(agenda.ledger.lacking_checkpoint):
        yield (
            f"Run {_listed(lacking_checkpoint)} had ended, but has lost its last checkpoint. "
            "It trains again from the one before, or from its start."
        )
    if restarted := agenda.ledger.restarted:
        yield (
            f"Run {_listed(restarted)} had finished, but has no checkpoint, so it has to train "
            "again from its start to reach the further steps. Its stored scores are replaced as "
            "it goes."
        )
    again = {*lacking_scores, *lacking_checkpoint, *restarted}
    if again and (later := later_files(agenda.store, agenda.sweep.schedule, again)):
        yield (
            f"{agenda.store.describe(_listed(later))}: still holds the scores that `evaluate` "
            "gave the earlier weights. Training again gives different weights if the processor or "
            "--runs-per-trial differs. In that case, delete it and run `evaluate` again."
        )
    if strays := stray_files(agenda.store, agenda.ledger.rows):
        yield (
            f"{agenda.store.describe(_listed(strays))}: does not belong to any run of this sweep, "
            "and is ignored. Move it away, since another reader of the folder would take it for "
            "results."
        )


def _lost_files(agenda: Agenda) -> Iterator[str]:
    lost, describe = agenda.lost, agenda.store.describe
    if lost.runs_table:
        yield (
            f"{describe(layout.RUNS)}: is missing, and is rebuilt from the runs' own files. A run "
            "that this command does not ask for counts as finished if it stops at a checkpoint."
        )
    if agenda.plan.stored is None or agenda.plan.stored.format_version == 1:  # which had fewer
        return
    names = [layout.baselines_file(run.run_id) for run in lost.baselines]
    if names := names + [layout.SAMPLES for _ in lost.samples]:
        yield f"{describe(_listed(names))}: is missing, and is made again."
    if lost.starts:
        yield (
            f"{describe(_listed(list(lost.starts)))}: is missing, and is copied again if "
            "start.store still has it."
        )
    if names := [layout.stretches_file(row["run_id"]) for row in lost.stretches]:
        yield (
            f"{describe(_listed(names))}: is missing, so the devices and package versions that "
            "trained there are recorded as not known."
        )


def _steps_missed(agenda: Agenda) -> Iterator[str]:
    schedule, rows = agenda.sweep.schedule, agenda.rows
    last = max(row["steps"] for row in rows)
    for key in ("eval_steps", "keep_checkpoints"):
        listed = [step for step in getattr(schedule, key) if isinstance(step, int)]
        if beyond := [str(step) for step in listed if step > last]:
            yield f"{key}: training ends at step {last:,}, before {_listed(beyond)}."

    def lost(row: RunRow) -> set[int]:
        passed = {
            step for step in schedule.kept_steps if first_step(row) <= step < row["last_step"]
        }
        kept = passed and set(agenda.store.checkpoint_steps(row["run_id"]))
        return kept and passed - kept  # a run without any has given them up

    missing = list(filter(None, concurrently(lost, rows)))
    if missing:
        steps = _listed([str(step) for step in sorted(set().union(*missing))])
        yield (
            f"keep_checkpoints: {len(missing):,} of the runs passed step {steps} before it was "
            "asked for, or have lost that checkpoint. To get it, train them afresh with another "
            "--out."
        )


def _unequal_draws(agenda: Agenda) -> Iterator[str]:
    """More seeds with fewer draws leave a cell uneven, and a pick among more draws is better."""
    sweep, search = agenda.manifest.sweep, agenda.sweep.search
    if search is None or sweep.search is None or search.draws >= sweep.search.draws:
        return
    if sweep.sampler.seed_per_draw:
        return
    last_draws: dict[str, dict[int, int]] = defaultdict(dict)
    for row in (row for row in agenda.ledger.rows.values() if not row["confirms"]):
        by_seed = last_draws[as_typed(cell_of(sweep, row))]
        by_seed[row["seed"]] = max(by_seed.get(row["seed"], 0), row["draw"])
    asked = {as_typed(cell_of(sweep, row)) for row in agenda.rows}
    counts = [[last + 1 for last in last_draws[cell].values()] for cell in asked]
    if uneven := [each for each in counts if min(each) < max(each) > search.draws]:
        most = max(map(max, uneven))
        yield (
            f"search.draws: some seeds have {most} draws of hyperparameters and others get "
            f"{search.draws}. Scores are compared on the draws that all seeds have. Set "
            f"search.draws={most} to even them out."
        )


def _edits_between_stages(agenda: Agenda) -> Iterator[str]:
    if edited := list(agenda.plan.edited_since_parents):
        yield (
            f"start.store: {_listed(edited)} has changed since it trained the runs that this "
            "sweep starts from. Their weights go on training with the new code, so the scores may "
            "jump at the first step."
        )
