"""What `set` makes of a run: segments, each of which trains as a stage with its settings would.

A clamp's range is cut out too, so that the steps outside it are those of a run without it.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

from search_spaces.settings.interventions import INTERVENTIONS, Set, clamps_of
from search_spaces.settings.run import RunSettings, is_problem_setting


class Ramp(NamedTuple):
    key: str
    to: float
    start: int
    updates: int
    # A task need not compare the values that its ramp starts from, so they are compared here.
    problem: Hashable = None


class Segment(NamedTuple):
    """It lasts until the next one starts."""

    start: int
    values: dict[str, Any]  # that have been set, by dotted key
    ramps: tuple[Ramp, ...]  # under way; each starts from what those before it give

    def settings(self, run: RunSettings) -> RunSettings:
        others = [entry for entry in run.interventions if not isinstance(entry, Set)]
        dotted = run.dotted() | self.values | {INTERVENTIONS: others}
        return RunSettings.from_dotted(dotted).model_copy(update={"past": run.past})

    def arrived(self) -> "Segment":
        """With its ramps at their ends."""
        ends = {ramp.key: ramp.to for ramp in self.ramps}
        return self._replace(values=self.values | ends, ramps=())


def sets_of(run: RunSettings) -> list[Set]:
    """Where several are in force, the one that began last has the say."""
    entries = (entry for entry in run.interventions if isinstance(entry, Set))
    return sorted(entries, key=lambda entry: entry.start)


def segments_of(run: RunSettings) -> list[Segment]:
    """They do not depend on how far it trains."""
    entries = [*sets_of(run), *clamps_of(run.interventions)]
    starts = {0, *(step for entry in entries for step in entry.edges() if step)}
    return [_segment_from(start, run) for start in sorted(starts)]


def settings_after_sets(run: RunSettings) -> list[RunSettings]:
    """Those of each segment, without their interventions. Empty for a run that sets nothing."""
    plain = run.model_copy(update={INTERVENTIONS: ()}) if sets_of(run) else None
    return [segment.settings(plain) for segment in segments_of(run)] if plain else []


def _segment_from(step: int, run: RunSettings) -> Segment:
    values: dict[str, Any] = {}
    ramps: list[Ramp] = []
    for entry in (entry for entry in sets_of(run) if entry.in_force(step)):
        for key, value in entry.set:
            if entry.ramp and step < entry.start + entry.ramp:
                ramps.append(Ramp(key, value, entry.start, entry.ramp))
            else:
                values[key], ramps = value, [ramp for ramp in ramps if ramp.key != key]
    problem = run.problem, tuple(values.items())
    marked = (r._replace(problem=problem) if is_problem_setting(r.key) else r for r in ramps)
    return Segment(step, values, tuple(marked))
