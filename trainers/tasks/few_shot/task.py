"""The few-shot task as the trainer sees it."""

import io
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from functools import cached_property, partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray
from PIL import Image

from search_spaces.errors import InputError
from search_spaces.settings.run import DataSettings, Past, RunSettings
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.start import has_same_classes, relevant_stages
from search_spaces.settings.task_description import LOSS, RAREST, TRAIN
from search_spaces.tasks import few_shot as names
from search_spaces.tasks.few_shot import Spelling
from trainers.models.network import Network
from trainers.task import Inputs, Move, Probe, Scores, Task, cross_entropy
from trainers.task_data import TaskData
from trainers.tasks.few_shot import layers, metrics, probes, saved
from trainers.tasks.few_shot.data import FewShotData
from trainers.tasks.few_shot.dataset import Dataset, build_dataset, padded, with_zipf
from trainers.tasks.few_shot.sequences import (
    GivenSequences,
    SamplerSettings,
    Sequences,
    assign_exemplars_and_labels,
    render,
    sample_training,
)
from trainers.tasks.few_shot.sources.source import Images, Source, item_shape
from trainers.tasks.few_shot.split import Inherited, Split, orient, split_classes

_P_BURSTY, _ZIPF = "data.p_bursty", "data.zipf"
_EXAMPLES = 2  # sequences of a probe that the report shows


class FewShot(Task):
    """A subclass keeps the `data.*` settings. Its fields with defaults are its `task.options`."""

    sampler: SamplerSettings
    item_shape: tuple[int, ...]
    outputs: int
    novel_labels: int
    spelling: Spelling | None  # None where a label is one token
    every_label: bool  # whether training takes the loss at the context's labels too
    compiled_in: DataSettings | None  # a subclass's settings, since its code may read any
    # These reach the device as arrays, so runs that differ in nothing else compile once.
    settings: DataSettings = field(compare=False)
    classes: FewShotData = field(compare=False, repr=False)
    past: Past = field(compare=False, repr=False)

    description = names.DESCRIPTION
    chance_reads = (metrics.CONTEXT_LABELS,)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.sample is not FewShot.sample or cls.arrays is not FewShot.arrays:
            cls.description = cls.description.model_copy(update={"own_sampler": True})

    @classmethod
    def of(cls, run: RunSettings, data: TaskData) -> Self:
        assert isinstance(data, FewShotData)
        settings, shape = run.data, item_shape(data.source, run.data)
        labels = settings.outputs, settings.novel_labels
        spelling = Spelling.of(settings) if settings.label_tokens > 1 else None
        compiled = SamplerSettings.of(settings), shape, *labels, spelling, settings.loss == "all"
        compiled_in = None if cls is FewShot else settings
        return cls(*compiled, compiled_in, settings, data, run.past, **cls.options_of(run))

    @property
    def copies(self) -> bool:  # type: ignore[override]
        """A spelled label's later tokens are shown its earlier ones."""
        return self.spelling is not None

    def with_settings(self, run: RunSettings) -> Self:
        return self.of(run, self.classes)

    def ramp_keys(self) -> list[str]:
        """Ours are ramped in the arrays, which would undo what a subclass has made of them."""
        ours = [_P_BURSTY, _ZIPF] if type(self).arrays is FewShot.arrays else []
        return [*ours, *super().ramp_keys()]

    def ramped(self, arrays: Dataset, key: str, move: Move) -> tuple[Self, Dataset]:
        if key not in (_P_BURSTY, _ZIPF):
            return super().ramped(arrays, key, move)
        name = key.removeprefix("data.")
        value = move(getattr(self.settings, name))
        moved = replace(
            self, settings=self.settings.model_copy(update={name: value})
        )  # for a subclass
        if key == _ZIPF:
            return moved, with_zipf(arrays, self.settings.classes, value)
        return moved, arrays._replace(p_bursty=value)

    @property
    def token_count(self) -> int:
        return (1 + self.label_tokens) * (self.sampler.context + 1) - 1

    @property
    def label_tokens(self) -> int:
        return self.spelling.tokens if self.spelling else 1

    def arrays(self) -> Dataset:
        return padded(build_dataset(self._source, self.settings, self._inherited), self.settings)

    def own_arrays(self) -> Dataset | tuple[()]:
        """The data's fingerprint already stands for ours."""
        return () if type(self).arrays is FewShot.arrays else self.arrays()

    def sample(self, key: PRNGKeyArray, arrays: Dataset, size: int) -> Sequences:
        return sample_training(key, arrays, self.sampler, size)

    def sequences_of(
        self, key: PRNGKeyArray, arrays: Dataset, classes: Int[Array, "batch items"]
    ) -> Sequences:
        """For a subclass's sampler: these classes, by rank, with exemplars and their own labels."""
        for_exemplar, for_label = jax.random.bits(key, (2, *classes.shape))
        return assign_exemplars_and_labels(classes, for_exemplar, for_label, arrays, self.sampler)

    def probe(self, name: str, arrays: Dataset, schedule: Schedule) -> Probe | None:
        if (original := self.description.sequences_of(name)) != name:
            probe = self.probe(original, arrays, schedule)
            return probe and self.under_rare_labels(probe)
        if name not in names.DESCRIPTION.probes:  # a subclass's, from its `sample_probe`
            probe = super().probe(name, arrays, schedule)
            return probe and probe._replace(batch_size=probes.batch_size(arrays))
        if name == names.ICL_COPY:
            icl = names.ICL_RARE_LABELS if schedule.eval_labels == RAREST else names.ICL_HOLDOUT
            probe = self.probe(icl, arrays, schedule)
            return probe and probes.with_copied_queries(probe)
        return probes.build_probe(
            name, self._source, arrays, self.settings, schedule, self._inherited.seen
        )

    def under_rare_labels(self, probe: Probe) -> Probe:
        """An ICL probe's labels count up from the commonest class's. These count down from the
        rarest class's or, where classes share labels, from the label that is seen least."""
        data = self.settings
        labels = min(data.classes, data.labels or data.classes) - 1 - probe.sequences.labels
        answers = probe.sequences.answers
        if answers is not None:
            answers = np.broadcast_to(labels[:, -1:], answers.shape)
        return probe._replace(sequences=probe.sequences._replace(labels=labels, answers=answers))

    def misses_training(self, probe: str, past: Past) -> bool:
        source, stages = self._source, []
        for index, stage in enumerate(past):
            if has_same_classes(stage, self.settings, source.fingerprint):
                before = relevant_stages(stage.data, stage.fingerprint, past[:index])
                seen = self.classes.inherited(stage.data, () if stage.afresh else before).seen
                stages.append(Split(stage.data, *split_classes(source, stage.data, seen)))
        name = self.description.sequences_of(probe)
        return probes.asks_about_untrained_classes(name, self._split, stages)

    def render(
        self, key: PRNGKeyArray, arrays: Dataset, sequences: Sequences | GivenSequences
    ) -> Inputs:
        if isinstance(sequences, GivenSequences):
            return sequences.items, sequences.labels
        return render(key, arrays, sequences), sequences.labels

    def probe_of(self, arrays: Dataset, *inputs: Any) -> Probe:
        """The last label is the target, so it has to be a known one too."""
        items, labels = inputs
        self._check_labels(labels[:, -1])
        given = GivenSequences(items.astype(np.float32), labels.astype(np.int32))
        return Probe(given, probes.batch_size(arrays))

    def derived(self, probe: Probe, originals: Sequences | None) -> Probe:
        """Which answers are right, and so chance, carries over only with the labels."""
        if originals is None or not np.array_equal(probe.sequences.labels, originals.labels):
            return probe._replace(origin=None)
        return probe._replace(sequences=probe.sequences._replace(answers=originals.answers))

    def constant_scores(self, sequences: Sequences) -> dict[str, float]:
        labels, right = np.asarray(sequences.labels), np.asarray(_right_answers(sequences))
        return metrics.constant_scores(labels, right, self.outputs)

    def predict(self, net: Network, items: Array, labels: Array) -> Array:
        every_label = self.every_label and net.training
        if self.spelling:
            return layers.spell_out(net, items, labels, self.spelling, every_label)
        return layers.classify(net, items, labels, self.outputs, self.novel_labels, every_label)

    def score(self, arrays: Dataset, sequences: Sequences, outputs: Array) -> Scores:
        """With every label's logits, `loss` has an entry for each. The rest are the query's."""
        if outputs.ndim == (3 if self.spelling else 2):
            return self._score_query(sequences, outputs)
        if self.spelling:
            loss = cross_entropy(outputs, self.spelling.spell(sequences.labels)).sum(axis=2)
        else:
            loss = cross_entropy(outputs, sequences.labels)
        return self._score_query(sequences, outputs[:, -1]) | {LOSS: loss}

    def _score_query(self, sequences: Sequences, outputs: Array) -> Scores:
        if self.spelling:
            return metrics.score_spelled_target(self.spelling, outputs, sequences.labels)
        return metrics.score(outputs, sequences.labels, _right_answers(sequences))

    def evaluate(
        self, arrays: Dataset, sequences: Sequences, inputs: Inputs, model: Callable[..., Array]
    ) -> Scores:
        if not self.spelling:
            return super().evaluate(arrays, sequences, inputs, model)
        items, labels = inputs
        return metrics.score_spelled_answer(
            self.spelling, partial(model, items), labels, _right_answers(sequences)
        )

    def metrics_of(self, probe: str) -> tuple[str, ...]:
        """Training never lets a model spell an answer of its own."""
        unknown = names.CONTEXT_RATE if self.spelling and probe == TRAIN else None
        return tuple(name for name in super().metrics_of(probe) if name != unknown)

    def chance(self, probe: str, means: Mapping[str, float]) -> dict[str, float]:
        shown = max(1, means[metrics.CONTEXT_LABELS])
        outputs = self.outputs + (round(shown) if probe == names.ICL_NOVEL else 0)
        outputs = self.spelling.words if self.spelling else outputs
        right_labels = self.sampler.multiplicity if probe in probes.IN_WEIGHTS else 1
        return metrics.chance_levels(outputs, right_labels, shown)

    def baselines(self, arrays: Dataset, sequences: Sequences, *inputs: Any) -> dict[str, Scores]:
        return {names.NEAREST_NEIGHBOUR: {names.CHOICE_ACCURACY: metrics.nearest_is_right(*inputs)}}

    def blank_inputs(self) -> Inputs:
        """Without the data, which a dry run may not have."""
        shape = 1, self.sampler.context + 1
        return jnp.zeros((*shape, *self.item_shape)), jnp.zeros(shape, jnp.int32)

    def check_inputs(self, items: np.ndarray, labels: np.ndarray) -> None:
        if labels.ndim != 2 or labels.dtype.kind not in "iu":
            raise InputError(
                f"labels: holds {labels.dtype} of {labels.shape}. Give whole numbers, as "
                "(batch, items)."
            )
        if items.shape != (wanted := (*labels.shape, *self.item_shape)):
            raise InputError(f"items: has the shape {items.shape}. These labels need {wanted}.")
        if len(self.item_shape) > 1 and (items.dtype.kind in "iu") and items.max() > 1:
            raise InputError("items: pixels run from 0 to 1, with white at 1. Divide by 255.")
        self._check_labels(labels[:, :-1])

    def _check_labels(self, labels: np.ndarray) -> None:
        known = self.outputs + self.novel_labels
        for label in labels[(labels < 0) | (labels >= known)][:1]:
            raise InputError(f"labels: {label} is unknown. This model has 0 to {known - 1}.")

    def score_heads(self, weights: Array, sequences: Sequences) -> Array:
        return metrics.score_heads(weights, sequences.labels, self.label_tokens)

    def repeats(self, *inputs: Any) -> Array:
        """By the items alone, since to know the query's class is to know the answer. Each token of
        a label repeats the same token of the label of the item that its own repeats."""
        tokens = np.eye(1 + self.label_tokens, dtype=np.int8)
        return jnp.kron(metrics.nearest_earlier(inputs[0]), tokens[None])[:, :-1, :-1] > 0

    def tokens(self, *inputs: Any) -> list[tuple[str, np.ndarray | None]]:
        found: list[tuple[str, np.ndarray | None]] = []
        for item, label in zip(*inputs, strict=True):
            found += [("item", item if item.ndim > 1 else None)]
            found += [(f"label {label}", None)] * self.label_tokens
        query = -1 - self.label_tokens
        found[query] = f"query of {inputs[1][-1]}", found[query][1]
        return found[:-1]

    def examples(self, probe: str, sequences: Sequences) -> list[dict[str, Any]]:
        shown = probe in (TRAIN, names.ICL_HOLDOUT, names.IWL)
        return _example_rows(sequences, self._source, self._split) if shown else []

    def saved_config(self) -> dict[str, Any]:
        steps = saved.input_transform(self._source, self.settings, self._inherited)
        if type(self).arrays is not FewShot.arrays or type(self).render is not FewShot.render:
            steps.append({"step": "own_code"})
        labels = {"outputs": self.outputs, "spelling": self.spelling and self.spelling._asdict()}
        return {"labels": labels, "classes": saved.classes(self._split), "input_transform": steps}

    @cached_property
    def _inherited(self) -> Inherited:
        return self.classes.inherited(self.settings, self.past)

    @cached_property
    def _split(self) -> Split:
        return Split(
            self.settings, *split_classes(self._source, self.settings, self._inherited.seen)
        )

    @property
    def _source(self) -> Source:
        assert self.classes.source is not None
        return self.classes.source


def _right_answers(sequences: Sequences) -> Array:
    return sequences.labels[:, -1:] if sequences.answers is None else sequences.answers


def _example_rows(sequences: Sequences, source: Source, split: Split) -> list[dict[str, Any]]:
    classes, exemplars, labels = (np.asarray(part[:_EXAMPLES]) for part in sequences[:3])
    rows = []
    for index in np.ndindex(classes.shape):
        row: dict[str, Any] = {"sequence": index[0], "position": index[1]}
        row |= {"class": classes[index], "label": labels[index]}
        if isinstance(source, Images):
            row["png"] = _picture(source, split, int(classes[index]), int(exemplars[index]))
        rows.append(row)
    return rows


def _picture(source: Images, split: Split, of_class: int, exemplar: int) -> bytes:
    """The drawing at the resolution that the model gets, before any noise."""
    data, characters, variants = split
    index = source.counts[: characters[of_class]].sum() + exemplar
    if data.features is None and source.pixels is not None:
        pixels = source.pixels[index]
    else:
        pixels = np.round(source.thumbnails[index] * 255).astype(np.uint8)
    png = io.BytesIO()
    Image.fromarray(orient(pixels, variants[of_class]).squeeze()).save(png, "PNG")
    return png.getvalue()
