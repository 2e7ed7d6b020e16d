"""Saying which scores are of a clamped model, and so not the model's own."""

from collections.abc import Iterable, Iterator

from analysis.stats.scored_runs import ScoredRun
from analysis.store.layout import first_step
from search_spaces.settings.interventions import Clamp, clamps_in_place
from search_spaces.settings.task_description import TRAIN, Score


def clamps_behind(run: ScoredRun, score: Score, step: int) -> list[Clamp]:
    """Those that were in place for it. A `train` score covers the steps since the one before."""
    if not run.clamps or score.probe != TRAIN:
        return clamps_in_place(run.clamps, step, run.clamped)
    since = int(run.curve(score).until(step - 1).steps.max(initial=first_step(run.row)))
    acting = [entry for entry in run.clamps if entry.acts_between(since, step)]
    return [] if run.clamped is False else acting


def ever_clamped(run: ScoredRun, score: Score) -> list[Clamp]:
    """Those that were in place for any point of its curve."""
    steps = run.curve(score).steps.tolist() if run.clamps else []
    return list(dict.fromkeys(each for step in steps for each in clamps_behind(run, score, step)))


def clamp_notes(clamps: Iterable[Clamp], lead: str = "Some scores are") -> Iterator[str]:
    if names := ", ".join(dict.fromkeys(entry.clamp for entry in clamps)):
        yield f"{lead} with {names} clamped, and so not the model's own."
