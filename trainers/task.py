"""The one contract between a task and the trainer."""

import dataclasses
import functools
import inspect
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from search_spaces.errors import InputError
from search_spaces.settings.run import TASK_OPTIONS, Past, RunSettings
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.task_description import TRAIN
from search_spaces.settings.task_description import Metric as Metric  # `trainers` exports these
from search_spaces.settings.task_description import ProbeDescription as ProbeDescription
from search_spaces.settings.task_description import TaskDescription as TaskDescription
from search_spaces.user_code.declarations import declaration
from trainers.task_data import TaskData

Arrays = Any  # a tree of the task's fixed arrays, such as a pool to draw from
Sequences = Any  # a tree of arrays, each with an entry for every sequence
Inputs = tuple[Array, ...]  # what the model is shown of them
Move = Callable[[Any], Array]
Scores = dict[str, Float[Array, "batch *positions"]]

REGULARISER = "regulariser"  # the method that a task may have, and the `train` metric of its value
STEP, WEIGHTS, ACTIVATIONS = "step", "weights", "activations"  # arguments that are given by name


def cross_entropy(logits: Float[Array, "*rows outputs"], right: Int[Array, "*rows"]) -> Array:
    """The right logit is picked out by a mask, since an index's gradient would be a scatter.

    The loss is NaN where `right` names none of the outputs.
    """
    outputs, right = logits.shape[-1], right.astype(jnp.int32)
    picked = jnp.where(right[..., None] == np.arange(outputs), logits, 0).sum(axis=-1)
    loss = jax.nn.logsumexp(logits, axis=-1) - picked
    # A NaN is made only where one is meant, since JAX_DEBUG_NANS stops at the constant too.
    return loss + jnp.log(jnp.where((right >= 0) & (right < outputs), 1.0, -1.0))


class Probe(NamedTuple):
    """A fixed set of sequences."""

    sequences: Sequences
    batch_size: int = 128
    noise_seed: int = 0  # of the keys that `render` gets
    # If the sequences reuse a few sampled things, such as held-out classes: those of each one.
    units: Int[np.ndarray, "sequences k"] | None = None
    has_baselines: bool = True
    # The rest is of a user's own probe, and is filled in for it.
    origin: str | None = None  # the task's probe that it was made from
    constants: Mapping[str, float] | None = None  # the best constant answer's, if not its origin's
    draws: int | None = None  # how many independent draws it is worth, if `units` may miss some

    @property
    def size(self) -> int:
        return len(jax.tree.leaves(self.sequences)[0])

    def batches(self) -> Iterator[tuple[Sequences, np.ndarray]]:
        """Each batch with its noise key. The last is filled up from the first."""
        for start in range(0, self.size, self.batch_size):
            rows = np.arange(start, start + self.batch_size) % self.size
            key = np.array([self.noise_seed, start], np.uint32)
            yield jax.tree.map(lambda column, rows=rows: column[rows], self.sequences), key


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Task(ABC):
    """A subclass is a frozen dataclass, whose fields with defaults are its `task.options`.

    Tasks that compare equal share compiled code.

    `sample` and `score` may take `step`: in training the number of updates so far, and anywhere
    else its default. A method `regulariser` may take any of `weights`, `activations` and `step`,
    and gives a number that training lowers together with the loss.
    """

    description: ClassVar[TaskDescription]
    chance_reads: ClassVar[tuple[str, ...]] = ()  # scores that are not stored, but `chance` needs
    copies: ClassVar[bool] = False  # whether a target is meant to be read from a fixed place

    def __init_subclass__(cls) -> None:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
        defaults = {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}
        if defaults and hasattr(cls, "description"):
            known = cls.description
            declared = {name: declaration(cls, name) for name in defaults}
            counts = [name for name, each in declared.items() if each.number is int]
            own = {
                "options": known.options | defaults,
                "counts": sorted({*known.counts, *counts}),
                "nullable": [name for name, each in declared.items() if each.takes_none],
                "as_written": [name for name, each in declared.items() if not each.number],
            }
            cls.description = TaskDescription.model_validate(dict(known) | own)
        _check_signatures(cls)
        if regulariser_of(cls) and hasattr(cls, "description"):
            cls.description = _with_regulariser(cls.description)

    @classmethod
    def of(cls, run: RunSettings, data: TaskData) -> Self:
        return cls(**cls.options_of(run))

    @classmethod
    def options_of(cls, run: RunSettings) -> dict[str, Any]:
        options = cls.description.options | dict(run.task.options)
        return {name: declaration(cls, name).converted(value) for name, value in options.items()}

    def with_settings(self, run: RunSettings) -> Self:
        """On the same source, after a `set`."""
        return self.of(run, TaskData())

    def ramp_keys(self) -> list[str]:
        """The settings that a `set` may change gradually."""
        options = self.description.options
        real = (name for name in options if type(getattr(self, name, None)) is float)
        return [TASK_OPTIONS + name for name in real]

    def ramped(self, arrays: Arrays, key: str, move: Move) -> tuple[Self, Arrays]:
        """For one update. `move` gives the setting's traced value from the one that it had."""
        name = key.removeprefix(TASK_OPTIONS)
        return dataclasses.replace(self, **{name: move(getattr(self, name))}), arrays  # type: ignore[type-var]

    @property
    @abstractmethod
    def token_count(self) -> int:
        """How many tokens of a training sequence the backbone gets."""

    def arrays(self) -> Arrays:
        """Built once, and kept on the device."""
        return ()

    def own_arrays(self) -> Arrays:
        """Those that a user's code makes, which a store watches for changes."""
        return self.arrays()

    @abstractmethod
    def sample(self, key: PRNGKeyArray, arrays: Arrays, size: int) -> Sequences:
        """A training batch, from `key` alone."""

    def sample_probe(self, name: str, key: PRNGKeyArray, arrays: Arrays, size: int) -> Sequences:
        """The sequences of a probe, from `key` alone. By default, like training's."""
        return self.sample(key, arrays, size)

    def probe(self, name: str, arrays: Arrays, schedule: Schedule) -> Probe | None:
        """`schedule.eval_sequences` sequences, the same at each call; None if there are none."""
        return Probe(probe_sampler(self)(name, probe_key(name), arrays, schedule.eval_sequences))

    def under_rare_labels(self, probe: Probe) -> Probe:
        """The same sequences under other labels, if the description has `rare_labels_of`."""
        raise NotImplementedError

    def misses_training(self, probe: str, past: Past) -> bool:
        """Whether a probe of what was trained on would ask about what no stage of `past` had."""
        return False

    def render(self, key: PRNGKeyArray, arrays: Arrays, sequences: Sequences) -> Inputs:
        """The arguments of `predict`. By default, each array of the sequences."""
        return tuple(jax.tree.leaves(sequences))

    def probe_of(self, arrays: Arrays, *inputs: Any) -> Probe:
        """The sequences that `render` turns into these inputs, which a user made."""
        if type(self).render is not Task.render:
            raise InputError(
                f"{type(self).__name__} overrides render, so it needs a probe_of method too, "
                "which turns the model's inputs back into sequences."
            )
        like = jax.eval_shape(lambda given: self.sample(jax.random.key(0), given, 1), arrays)
        return Probe(jax.tree.unflatten(jax.tree.structure(like), inputs))

    def derived(self, probe: Probe, originals: Sequences | None) -> Probe:
        """A user's own probe, with what its inputs do not show of the sequences that it was made
        from. `originals` has one for each of its own, if they are known."""
        return probe

    def constant_scores(self, sequences: Sequences) -> Mapping[str, float] | None:
        """What the best constant answer scores on a user's own probe. With None it is fitted."""
        return None

    @abstractmethod
    def predict(self, net: Any, *inputs: Any, **named: Any) -> Array:
        """The layers before and after `net.backbone`. `net` is a `Network`, and this is the body
        of its compact method."""

    @abstractmethod
    def score(self, arrays: Arrays, sequences: Sequences, outputs: Array) -> Scores:
        """Each metric of each sequence, or of each of its positions. Training lowers the mean
        `loss`."""

    def evaluate(
        self, arrays: Arrays, sequences: Sequences, inputs: Inputs, model: Callable[..., Array]
    ) -> Scores:
        """The scores on a probe, for which a task may call the model more than once."""
        return self.score(arrays, sequences, model(*inputs))

    def metrics_of(self, probe: str) -> tuple[str, ...]:
        """Those that are stored. A user's own probe has the ICL probe's."""
        probes = self.description.probes
        return probes.get(probe, probes[self.description.icl.probe]).metrics

    @abstractmethod
    def chance(self, probe: str, means: Mapping[str, float]) -> Mapping[str, float]:
        """What guessing scores, on the metrics that have such a level. `means` has the probe's
        `chance_reads`."""

    def baselines(self, arrays: Arrays, sequences: Sequences, *inputs: Any) -> dict[str, Scores]:
        """The scores of each reference predictor."""
        return {}

    def blank_inputs(self) -> Inputs:
        """Zeros in the shapes of one sequence's inputs."""

        def inputs() -> Inputs:
            key, arrays = jax.random.key(0), jax.device_put(self.arrays())
            return self.render(key, arrays, self.sample(key, arrays, 1))

        return tuple(jax.numpy.zeros(each.shape, each.dtype) for each in jax.eval_shape(inputs))

    def check_inputs(self, *inputs: Any, **named: Any) -> None:  # noqa: B027
        """Raise `InputError` for a user's inputs from which `predict` would make nonsense."""

    def score_heads(
        self, weights: Float[Array, "layers batch heads time time"], sequences: Sequences
    ) -> Float[Array, "batch layers heads 2"]:
        """Previous-token and induction scores, if the description has `scores_heads`."""
        raise NotImplementedError

    def repeats(self, *inputs: Any) -> Bool[Array, "batch time time"] | None:
        """For each token, the earlier ones that it repeats. A clamp to `induction` attends to what
        followed those. Read only that token and those before it, never a target."""
        return None

    def tokens(self, *inputs: Any) -> list[tuple[str, np.ndarray | None]]:
        """The name and any picture of each token of one sequence, for the attention figure."""
        return []

    def examples(self, probe: str, sequences: Sequences) -> list[dict[str, Any]]:
        """Rows of the `samples` table that show a few of these sequences."""
        return []

    def saved_config(self) -> dict[str, Any]:
        """Entries for the config.json of a saved model, besides those of the task's bases."""
        return {}


def takes(method: Callable[..., Any] | None, name: str) -> bool:
    return method is not None and name in inspect.signature(method).parameters


def call_with(method: Callable[..., Any], *given: Any, **offered: Callable[[], Any]) -> Any:
    """Of what is offered, only what the method names is computed."""
    return method(*given, **{name: get() for name, get in offered.items() if takes(method, name)})


def regulariser_of(task: Task | type[Task]) -> Callable[..., Array] | None:
    method = getattr(task, REGULARISER, None)
    return method if callable(method) else None  # an option may have that name


def _check_signatures(task: type[Task]) -> None:
    for name in ("sample", "score"):
        step = inspect.signature(getattr(task, name)).parameters.get(STEP)
        if step and step.default is step.empty:
            raise TypeError(
                f"{task.__name__}.{name}: give `step` a default, as in step=0. Probes use that, "
                "so that they measure the same thing throughout training."
            )
    if not (regulariser := regulariser_of(task)):
        if callable(getattr(task, "regularizer", None)):
            raise TypeError(f"{task.__name__}.regularizer: is never called. Write {REGULARISER}.")
        return
    for each in inspect.signature(regulariser).parameters.values():
        if each.name not in ("self", WEIGHTS, ACTIVATIONS, STEP) and each.default is each.empty:
            raise TypeError(
                f"{task.__name__}.{REGULARISER}: takes `{each}`. Its arguments are given by name, "
                f"from {WEIGHTS}, {ACTIVATIONS} and {STEP}."
            )


def _with_regulariser(known: TaskDescription) -> TaskDescription:
    train = known.probes[TRAIN]
    stored = tuple(dict.fromkeys([*train.metrics, REGULARISER]))
    described = known.with_probes({TRAIN: train.model_copy(update={"metrics": stored})})
    metrics = known.metrics | {REGULARISER: known.metrics.get(REGULARISER, Metric(low=None))}
    return described.model_copy(update={"metrics": metrics})


def probe_key(name: str) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.key(0), zlib.crc32(name.encode()))


@functools.lru_cache(8)
def probe_sampler(task: Task) -> Callable[..., Sequences]:
    """Kept, since checking, recording and scoring an own probe each build the task's again."""
    return jax.jit(task.sample_probe, static_argnums=(0, 3))
