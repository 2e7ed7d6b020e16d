"""Each run's place in its pack.

A pack's size and its seeds decide the compiled program, and another program rounds otherwise. So a
run that resumes takes the place that its last stretch records, though others there may have ended.
"""

import operator
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from orchestrator.worker.cutting import cut_to_fit, seed_of
from orchestrator.worker.job import Assignment
from search_spaces.settings.run import RunSettings


class Place(NamedTuple):
    run_id: str
    seed: int


@dataclass(frozen=True)
class Seating:
    members: list[Assignment]  # the runs to train
    places: list[Place]  # theirs, and those that stay empty

    @classmethod
    def of(cls, members: list[Assignment]) -> Self:
        """With no place empty."""
        return cls(members, [Place(each.run.run_id, seed_of(each)) for each in members])

    @classmethod
    def among(cls, runs: Sequence[Assignment], places: list[Place]) -> Self:
        """Of those of the runs that have one of the places."""
        by_id = {each.run.run_id: each for each in runs}
        return cls([by_id[run_id] for run_id, _ in places if run_id in by_id], places)

    @property
    def settings(self) -> list[RunSettings]:
        """For each place. An empty one has its seed, and the other settings of any member."""
        own = {run.run_id: run.settings for run, _ in self.members}
        other = self.members[0].run.settings
        return [own.get(each) or other.model_copy(update={"seed": s}) for each, s in self.places]

    def index(self, member: Assignment) -> int:
        return self.places.index(Place(member.run.run_id, seed_of(member)))

    def halves(self, ended: Collection[str]) -> list[list[Assignment]]:
        """Cut by its places, so that a resumed pack is cut where the whole one was."""
        left = [each for each in self.members if each.run.run_id not in ended]
        parts = cut_to_fit(self.places, (len(self.places) + 1) // 2, operator.attrgetter("seed"))
        return [members for part in parts if (members := self.among(left, part).members)]
