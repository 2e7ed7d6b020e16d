"""What a task offers to a sweep file and to a report, as plain data."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from search_spaces.errors import InputError, suggest
from search_spaces.settings.fields import Frozen, WrittenOption, whole
from search_spaces.settings.run import DEFAULT_TASK, TASK_OPTIONS

TRAIN = "train"  # every task's probe of its latest training batches
LOSS = "loss"  # every task's metric that training lowers
HEADS = "heads"  # scores attention heads rather than answers, and has a table of its own
ABLATIONS = "ablations"  # adds to that table the scores without each head
HEAD_COLUMNS = {HEADS: "induction", ABLATIONS: "icl_without"}  # one that each fills
OF_HEADS = frozenset(HEAD_COLUMNS)

NO_IWL = "This task has no in-weights learning (IWL) score."

COMMONEST, RAREST = "commonest", "rarest"  # the values of `eval_labels`

# A probe's name is part of a file's.
NAME_PATTERN = r"^[a-z][a-z0-9_]*$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]


class Score(NamedTuple):
    probe: str
    metric: str

    def __str__(self) -> str:
        return f"{self.probe} {self.metric}"


TRAIN_LOSS = Score(TRAIN, LOSS)


class Units(NamedTuple):
    """A few sampled things that all of a probe's sequences are made of."""

    size: int
    noun: str
    seed: int  # that sampled them

    def __str__(self) -> str:
        return f"{self.size:,} {self.noun}"


class Metric(Frozen):
    """By default a loss: lower is better, from zero up."""

    better: Literal["higher", "lower"] = "lower"
    low: float | None = 0.0
    high: float | None = None
    proportion: bool = False  # each sequence scores 0 or 1
    title: str = ""  # for axes; by default its name
    distance_to: Name | None = None  # the reference predictor, if this is the distance to one

    @property
    def span(self) -> float:
        return math.inf if self.low is None or self.high is None else self.high - self.low

    def oriented(self, value: float) -> float:
        """`value` with its sign turned if need be, so that higher is better."""
        return value if self.better == "higher" else -value

    def best(self, values: Sequence[float]) -> int | None:
        """The place of the first best value: what picks every peak and draw, and what prunes."""
        numbers = (place for place, value in enumerate(values) if not math.isnan(value))
        return max(numbers, key=lambda place: self.oriented(values[place]), default=None)


PROPORTION = Metric(better="higher", high=1.0, proportion=True)


class ProbeDescription(Frozen):
    title: str
    metrics: Annotated[tuple[Name, ...], Field(min_length=1)] = (LOSS,)  # the first is the default
    explanation: str = ""
    optional: bool = False  # scored only if `probes` or `evaluate` names it
    needs: str | None = None  # a setting without which there are no such sequences
    rare_labels_of: Name | None = None  # the probe whose sequences it shows under the rarest labels
    # Of a user's own probe: its MODULE:NAME, and the text of its files by relative path.
    code: str | None = None
    sources: dict[str, str] = Field(default_factory=dict)


class View(Frozen):
    """A further section of the report: a figure of each score against steps."""

    title: str
    explanation: str = ""
    scores: dict[Name, Score]  # by the name of the exported file
    needs: str | None = None  # a setting without which there is nothing to see
    splits_icl: bool = False  # final scores show these in the place of `icl`
    splits_iwl: bool = False  # and these in the place of `iwl`


class TaskDescription(Frozen):
    probes: dict[Name, ProbeDescription]
    icl: Score
    iwl: Score | None = None  # None where training leaves nothing to memorise
    picking: Score  # draws and steps are picked on it, so that `icl` is not flattered
    metrics: dict[Name, Metric] = Field(default_factory=lambda: {LOSS: Metric()})
    options: dict[str, WrittenOption] = Field(default_factory=dict)  # with their defaults
    counts: tuple[str, ...] = ()  # the options that are whole numbers
    nullable: tuple[str, ...] = ()  # those that may be null, though that is not their default
    as_written: tuple[str, ...] = ()  # those whose type leaves open whether 1.0 is a whole number
    reads_data: bool = False  # whether `--data` and the `data.*` settings apply
    scores_heads: bool = False
    heads_explanation: str = ""  # what its two scores of a head are, for the report
    predictors: dict[Name, str] = Field(default_factory=dict)  # reference predictors' titles
    # Those of them that know nothing of the training data. To match them on `iwl` takes no memory.
    memoryless: tuple[Name, ...] = ()
    # Those that guess from the context. On any probe, to match them is still chance.
    shortcuts: tuple[Name, ...] = ()
    # The built-in task whose settings give the levels that rows do not hold.
    levels_from: Name | None = None
    own_sampler: bool = False  # then those settings do not give the levels of `train`
    explanation: str = ""  # what ICL and IWL are in this task, for the report
    position_title: str = "position"  # for the axis of scores by position, which counts from 0
    position_explanation: str = ""  # how to read them, if not as improving with more context
    views: tuple[View, ...] = ()
    setting_titles: dict[str, str] = Field(default_factory=dict)  # by dotted key

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if LOSS not in getattr(self.probes.get(TRAIN), "metrics", ()):
            raise ValueError(f"probes should include {TRAIN}, with the metric {LOSS}")
        for name, probe in self.probes.items():
            for metric in sorted(set(probe.metrics) - set(self.metrics)):
                raise ValueError(f"the probe {name} has {metric}, which is not among the metrics")
        for role, score in self.roles.items():
            scored = self.probes.get(score.probe)
            if scored is None or scored.optional or score.metric not in scored.metrics:
                raise ValueError(f"{role} is {score}, which is not scored in every run")
        if self.picking.probe == self.icl.probe:
            raise ValueError(
                "picking should be on another probe than icl. It is the validation score, and "
                "choosing runs on the reported score would inflate that score"
            )
        if self.levels_from not in (None, DEFAULT_TASK):
            raise ValueError(f"levels_from is {self.levels_from}, which has no such levels")
        for kind in ("memoryless", "shortcuts"):
            for name in sorted(set(getattr(self, kind)) - set(self.predictors)):
                raise ValueError(f"{kind} has {name}, which is not among the predictors")
        for view in self.views:
            for score in view.scores.values():
                if score.metric not in getattr(self.probes.get(score.probe), "metrics", ()):
                    raise ValueError(f"the view {view.title} shows {score}, which is never scored")
        return self

    @property
    def learning(self) -> dict[str, Score]:
        """The score of each kind of learning that the task has: `icl`, and perhaps `iwl`."""
        return {"icl": self.icl} | ({"iwl": self.iwl} if self.iwl else {})

    @property
    def roles(self) -> dict[str, Score]:
        return self.learning | {"picking": self.picking}

    def predictors_to_beat(self, probe: str | None) -> tuple[str, ...]:
        """Those that do without the learning that the probe measures."""
        in_weights = self.iwl is not None and probe == self.iwl.probe
        return self.shortcuts + (self.memoryless if in_weights else ())

    def setting(self, key: str, value: Any) -> Any:
        """As a sweep keeps it: 1.0 as 1, where the option's type says which the task gets."""
        is_typed = key.startswith(TASK_OPTIONS) and key.rpartition(".")[2] not in self.as_written
        return whole(value) if is_typed else value

    @property
    def optional_probes(self) -> list[str]:
        """What `probes` and `evaluate --probe` may name."""
        names = [name for name, probe in self.probes.items() if probe.optional]
        return [*names, *[HEADS] * self.scores_heads, ABLATIONS]

    @property
    def own_probes(self) -> dict[str, ProbeDescription]:
        return {name: probe for name, probe in self.probes.items() if probe.code}

    def with_probes(self, probes: Mapping[str, ProbeDescription]) -> Self:
        return self.model_copy(update={"probes": self.probes | dict(probes)})

    @property
    def with_rare_labels(self) -> dict[str, str]:
        """From a probe to the one that shows its sequences under the rarest labels."""
        pairs = ((probe.rare_labels_of, name) for name, probe in self.probes.items())
        return {original: name for original, name in pairs if original}

    def under_labels(self, eval_labels: str) -> Self:
        """With `rarest`, those probes are always scored, and take the others' roles."""
        if eval_labels != RAREST:
            return self
        rare = self.with_rare_labels

        def moved(score: Score) -> Score:
            return score._replace(probe=rare.get(score.probe, score.probe))

        def view(old: View) -> View:
            scores = {name: moved(score) for name, score in old.scores.items()}
            return old if old.splits_icl else old.model_copy(update={"scores": scores})

        always = {
            name: self.probes[name].model_copy(update={"optional": False}) for name in rare.values()
        }
        roles = {"icl": moved(self.icl), "picking": moved(self.picking)}
        views = tuple(map(view, self.views))
        return self.with_probes(always).model_copy(update=roles | {"views": views})

    def sequences_of(self, probe: str) -> str:
        """The probe whose sequences this one shows: itself, unless it only changes the labels."""
        return getattr(self.probes.get(probe), "rare_labels_of", None) or probe

    def oriented(self, score: Score, value: float) -> float:
        return self.metrics[score.metric].oriented(value)

    def score(self, probe: str, metric: str | None = None) -> Score:
        """Checked, and with the probe's default metric unless one is given."""
        if probe == "iwl" and not self.iwl and probe not in self.probes:
            raise InputError(f"probe: {NO_IWL} Use {self.icl.probe}.")
        if probe not in self.probes:
            raise InputError(f"probe: {probe} is unknown. {suggest(probe, self.probes)}")
        metrics = self.probes[probe].metrics
        if metric is not None and metric not in metrics:
            known = metric in self.metrics
            problem = f"{probe} has no {metric}" if known else f"{metric} is unknown"
            fix = f"Use {metrics[0]}." if known else suggest(metric, metrics)
            raise InputError(f"metric: {problem}. {fix}")
        roles = {score.probe: score.metric for score in reversed(self.roles.values())}
        roles |= dict.fromkeys(self.own_probes, self.icl.metric)
        return Score(probe, metric or roles.get(probe, metrics[0]))
