"""The fixed sets of sequences that runs are scored on. They depend on the data settings alone."""

import zlib
from typing import NamedTuple

import jax
import numpy as np

from search_spaces.settings import DataSettings
from trainers.data.dataset import Dataset, class_frequencies
from trainers.data.sequences import CONTEXT, ITEMS, Labelling, Sequences, dress

COMMON_CLASSES = 10
WAYS = 2

_dress = jax.jit(dress, static_argnames="labelling")


class Probe(NamedTuple):
    name: str
    in_context: bool  # whether its labels mean something only within the sequence
    sequences: Sequences
    noise_seed: int


def labelling_of(data: DataSettings) -> Labelling:
    return Labelling(data.classes, data.label_multiplicity, data.labels)


def build_probes(dataset: Dataset, data: DataSettings, size: int) -> list[Probe]:
    training = range(data.classes)
    pools = {
        "icl_holdout": range(data.classes, len(np.asarray(dataset.first_item))),
        "icl_train": training,
        "iwl": training,
        "iwl_common": training[:COMMON_CLASSES],
        "iwl_rare": training[COMMON_CLASSES:],
    }
    return [_build(name, pool, dataset, data, size) for name, pool in pools.items() if pool]


def _build(name: str, pool: range, dataset: Dataset, data: DataSettings, size: int) -> Probe:
    # A stream per name, so that adding a probe leaves the others as they are.
    random = np.random.RandomState([data.seed, zlib.crc32(name.encode())])
    in_context = name.startswith("icl")
    if in_context:
        classes, labels = _few_shot(random, pool, size)
    else:
        classes = _query_absent(random, pool, class_frequencies(data), size)
    bits = random.randint(2**32, size=(2, size, ITEMS), dtype=np.uint32)
    sequences = jax.device_get(_dress(classes, bits[0], bits[1], dataset, labelling_of(data)))
    if in_context:
        sequences = sequences._replace(labels=labels.astype(np.int32))
    return Probe(name, in_context, sequences, int(random.randint(2**31)))


def _few_shot(random: np.random.RandomState, pool: range, size: int) -> tuple[np.ndarray, ...]:
    """Two distinct classes labelled 0 and 1, with each answer equally often."""
    first = random.randint(len(pool), size=size)
    second = (first + random.randint(1, len(pool), size=size)) % len(pool)
    by_label = pool.start + np.stack([first, second], axis=1)
    context = np.argsort(random.random_sample((size, CONTEXT)), axis=1) % WAYS
    labels = np.column_stack([context, np.arange(size) % WAYS])
    return np.take_along_axis(by_label, labels, axis=1), labels


def _query_absent(
    random: np.random.RandomState, pool: range, frequencies: np.ndarray, size: int
) -> np.ndarray:
    """A uniform query, after a context drawn from the frequencies of all other classes."""
    query = random.randint(pool.start, pool.stop, size=(size, 1))
    ends = np.cumsum(frequencies)
    share = frequencies[query]
    point = random.random_sample((size, CONTEXT)) * (1 - share)
    point += np.where(point >= ends[query] - share, share, 0)
    context = np.minimum(np.searchsorted(ends, point, side="right"), len(ends) - 1)
    return np.column_stack([context, query])
