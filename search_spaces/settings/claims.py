"""What a sweep file expects its runs to show, stated before they are trained."""

from typing import Annotated, Any, Literal

from pydantic import Field

from search_spaces.settings.fields import Count, Frozen, Real, one_of
from search_spaces.settings.task_description import Score


class Side(Frozen):
    """One of the two things that a claim compares: a score in some cells."""

    probe: str
    metric: str
    at: Annotated[str, one_of("peak", "final")]
    where: dict[str, list[Any]]  # the claim is about each of a key's values
    predictor: str | None = None  # a reference predictor's score, in the place of the model's
    clamped: bool | None = None  # by default, as the model trains at that step

    @property
    def score(self) -> Score:
        return Score(self.probe, self.metric)


class Claim(Frozen):
    says: Annotated[str, Field(min_length=1, max_length=300)]
    of: Side
    relation: Literal["above", "below", "near"]
    against: Side | None  # None is chance; `where` holds only what differs from `of`
    margin: Real
    step: Count | None = None  # it is read as if training had ended there
    names_probe: bool = False  # whether `of` names an ICL probe, and so stays on it

    @property
    def sides(self) -> list[Side]:
        return [self.of, self.against] if self.against else [self.of]

    def moved(self, old: str, new: str) -> "Claim":
        """For when the ICL score comes from the probe `new`, in the place of `old`."""
        if self.names_probe or self.of.probe != old or any(s.probe == new for s in self.sides):
            return self
        sides = {"of": self.of, "against": self.against}
        return self.model_copy(
            update={
                name: side.model_copy(update={"probe": new})
                for name, side in sides.items()
                if side and side.probe == old
            }
        )
