"""Training sequences, sampled on the device from a key."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, UInt32

from search_spaces.settings.run import DataSettings
from trainers.tasks.few_shot.dataset import Dataset


class SamplerSettings(NamedTuple):
    """The data settings that are compiled into the sampler."""

    classes: int | None  # only where labels depend on it, so that other counts share the code
    multiplicity: int
    shared_labels: int | None
    context: int
    burst: int
    relabel_from: int | None  # if each sequence draws its labels afresh, from how many

    @classmethod
    def of(cls, data: DataSettings) -> "SamplerSettings":
        relabel_from = data.training_labels if data.relabel else None
        classes = None if data.labels else data.classes
        return cls(
            classes, data.label_multiplicity, data.labels, data.context, data.burst, relabel_from
        )

    def bursty_slots(self) -> np.ndarray:
        """Which independent class draw fills each context slot; the last draw is the query's."""
        bursts = [self.context] * self.burst + [0] * self.burst
        return np.array([*bursts, *range(1, self.context)][: self.context])

    def label(self, of_class: Array, which: Array | np.ndarray) -> Array:
        if self.shared_labels:
            return (of_class + which) % self.shared_labels
        assert self.classes is not None
        return of_class + which * self.classes


class Sequences(NamedTuple):
    """The last item of each sequence is the query, and its label is the target."""

    classes: Int[Array, "batch items"]
    exemplars: Int[Array, "batch items"]
    labels: Int[Array, "batch items"]
    answers: Int[Array, "batch answers"] | None = None  # all that count as right, in a probe
    copied: Int[Array, " batch"] | None = None  # the item that the query repeats, noise and all


class GivenSequences(NamedTuple):
    """Sequences that a user made, as the model is to see them."""

    items: Float[Array, "batch items ..."]
    labels: Int[Array, "batch items"]
    answers: Int[Array, "batch answers"] | None = None


def sample_training(
    key: PRNGKeyArray, dataset: Dataset, sampler: SamplerSettings, batch_size: int
) -> Sequences:
    # One call for all the bits: each call is costly to compile and to run on a CPU.
    shape = (4, batch_size, sampler.context + 1)
    for_class, for_order, for_exemplar, for_label = jax.random.bits(key, shape)
    drawn = jnp.searchsorted(dataset.thresholds, for_class, method="scan_unrolled")
    bursty = (for_order[:, -1:] >> 8) < dataset.p_bursty * 2**24
    order = _without_repeats(for_order[:, :-1], sampler.context, jnp.zeros_like(drawn[:, :-1]))
    slots = jnp.where(bursty, jnp.asarray(sampler.bursty_slots())[order], order)
    classes = jnp.concatenate([jnp.take_along_axis(drawn, slots, axis=1), drawn[:, -1:]], axis=1)
    sequences = assign_exemplars_and_labels(classes, for_exemplar, for_label, dataset, sampler)
    if sampler.relabel_from is None:
        return sequences
    fresh = _without_repeats(for_label, sampler.relabel_from, jnp.zeros_like(classes))
    return sequences._replace(labels=_as_first_of_class(fresh, classes))


def assign_exemplars_and_labels(
    classes: Int[Array, "batch items"],
    for_exemplar: UInt32[Array, "batch items"],
    for_label: UInt32[Array, "batch items"],
    dataset: Dataset,
    sampler: SamplerSettings,
) -> Sequences:
    """Give each item an exemplar, and each class one of its labels for the whole sequence."""
    exemplars = _without_repeats(for_exemplar, jnp.asarray(dataset.item_count)[classes], classes)
    which = _as_first_of_class(for_label, classes) % sampler.multiplicity
    return Sequences(classes, exemplars, sampler.label(classes, which.astype(jnp.int32)))


def render(
    key: PRNGKeyArray, dataset: Dataset, sequences: Sequences
) -> Float[Array, "batch items ..."]:
    """What the model sees of each item."""
    rows = jnp.asarray(dataset.first_item)[sequences.classes] + sequences.exemplars
    items = jnp.asarray(dataset.items)[rows]
    if dataset.variant is not None:
        variant = jnp.asarray(dataset.variant)[sequences.classes][..., None, None, None]
        items = jnp.where(variant & 1, items[..., ::-1, :, :], items)
        items = jnp.where(variant & 2, items[..., ::-1, :], items)
        items = jnp.where(variant & 4, items.swapaxes(-3, -2), items)
    if items.dtype == jnp.uint8:
        items = items / 255
    if dataset.noise is not None:
        items += jnp.dot(jax.random.normal(key, items.shape), dataset.noise)
    if sequences.copied is not None:
        items = items.at[:, -1].set(items[jnp.arange(len(items)), sequences.copied])
    return items


def _as_first_of_class(values: Array, classes: Int[Array, "batch items"]) -> Array:
    first = jnp.argmax(classes[:, :, None] == classes[:, None, :], axis=2)
    return jnp.take_along_axis(values, first, axis=1)


def _without_repeats(
    bits: UInt32[Array, "batch n"], choices: Int[ArrayLike, "..."], group: Int[Array, "batch n"]
) -> Int[Array, "batch n"]:
    """A uniform pick below `choices` per position; a group repeats none until all are used."""
    earlier = np.tri(group.shape[1], k=-1, dtype=bool)
    follows = (group[:, :, None] == group[:, None, :]) & earlier
    lap, used = jnp.divmod(follows.sum(axis=2), choices)
    follows &= lap[:, :, None] == lap[:, None, :]
    code = (bits % (choices - used).astype(jnp.uint32)).astype(jnp.int32)

    # `code` counts among the choices still free: a Lehmer code, which decodes right to left.
    def skip_taken(picks: Array, position: Array) -> tuple[Array, None]:
        return picks + (follows[:, :, position] & (picks >= picks[:, position, None])), None

    return jax.lax.scan(skip_taken, code, jnp.arange(group.shape[1] - 1), reverse=True)[0]
