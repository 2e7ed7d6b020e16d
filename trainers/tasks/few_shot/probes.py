"""The fixed sets of sequences that runs are scored on. They depend on no model and no seed."""

import zlib
from collections.abc import Iterable

import jax
import numpy as np
from numpy.random import RandomState

from search_spaces.settings.run import DataSettings
from search_spaces.settings.schedule import Schedule
from search_spaces.tasks import few_shot as names
from trainers.task import Probe
from trainers.tasks.few_shot.dataset import Dataset, class_frequencies
from trainers.tasks.few_shot.sequences import SamplerSettings, assign_exemplars_and_labels
from trainers.tasks.few_shot.sources.source import Source
from trainers.tasks.few_shot.split import Split, split_classes

IN_WEIGHTS = (names.IWL, names.IWL_COMMON, names.IWL_RARE)

# Probe noise is drawn per batch, so these sizes are part of what a probe is.
_BATCH_OF_VECTORS = 128
_BATCH_OF_IMAGES = 32
_PARTNER_ATTEMPTS = 64
_PAIRS_AT_ONCE = 2**26  # choosing exemplars compares each item of a sequence with each other

_assign_compiled = jax.jit(assign_exemplars_and_labels, static_argnames="sampler")


def build_probe(
    name: str,
    source: Source,
    dataset: Dataset,
    data: DataSettings,
    schedule: Schedule,
    seen: np.ndarray | None = None,
) -> Probe | None:
    """`seen` is as the dataset inherited it."""
    # A stream per name, so that adding a probe leaves the others as they are.
    random = RandomState([data.seed, zlib.crc32(name.encode())])
    pool, size, labels, units = _pool(name, data), schedule.eval_sequences, None, None
    if not pool or (name == names.ICL_NOVEL and not data.novel_labels):
        return None
    if name == names.CIWL and data.classes < 3:
        return None
    if name in IN_WEIGHTS:
        classes = _query_absent(random, pool, data, size)
    elif name in (names.FLIP, names.CIWL):
        classes, labels = (_flip if name == names.FLIP else _ciwl)(random, data, size)
    else:
        ways, shots = schedule.eval_ways, schedule.shots(data.context)
        by_label = pool.start + _distinct(random, len(pool), size, ways)
        labels = _shuffled_ways(random, size, ways, ways * shots)
        classes = np.take_along_axis(by_label, labels, axis=1)
        units = split_classes(source, data, seen)[0][by_label]  # rotations are not new draws
        if name == names.ICL_NOVEL:
            novel = data.outputs + _distinct(random, data.novel_labels, size, ways)
            labels = np.take_along_axis(novel, labels, axis=1)
    bits = random.randint(2**32, size=(2, *classes.shape), dtype=np.uint32)
    without_items = dataset._replace(items=np.zeros(0))
    sampler = SamplerSettings.of(data)
    at_once = max(1, _PAIRS_AT_ONCE // classes.shape[1] ** 2)
    parts = [
        jax.device_get(_assign_compiled(classes[rows], *bits[:, rows], without_items, sampler))
        for rows in (slice(start, start + at_once) for start in range(0, size, at_once))
    ]
    sequences = jax.tree.map(lambda *columns: np.concatenate(columns), *parts)
    if labels is not None:
        sequences = sequences._replace(labels=labels.astype(np.int32))
    # As many answers in every probe, so that all share one compiled function.
    answers = sequences.labels[:, -1:].repeat(sampler.multiplicity, axis=1)
    if name in IN_WEIGHTS:
        answers = sampler.label(sequences.classes[:, -1:], np.arange(sampler.multiplicity))
    return Probe(
        sequences._replace(answers=answers.astype(np.int32)),
        batch_size(dataset),
        int(random.randint(2**31)),
        units,
        has_baselines=name in (names.ICL_HOLDOUT, names.ICL_TRAIN),
    )


def with_copied_queries(probe: Probe) -> Probe:
    """Each query becomes one of the context's items of its class."""
    classes, exemplars = probe.sequences.classes, np.array(probe.sequences.exemplars)
    random = RandomState([probe.noise_seed, zlib.crc32(names.ICL_COPY.encode())])
    alike = classes[:, :-1] == classes[:, -1:]
    copied = np.where(alike, random.random_sample(alike.shape), -1).argmax(axis=1).astype(np.int32)
    exemplars[:, -1] = exemplars[np.arange(probe.size), copied]
    return probe._replace(sequences=probe.sequences._replace(exemplars=exemplars, copied=copied))


def batch_size(dataset: Dataset) -> int:
    return _BATCH_OF_IMAGES if np.ndim(dataset.items) > 2 else _BATCH_OF_VECTORS


def asks_about_untrained_classes(name: str, ours: Split, stages: Iterable[Split]) -> bool:
    """Whether it takes classes for trained, or their labels for learned, that no stage had so."""
    if name not in (names.ICL_TRAIN, names.FLIP, names.CIWL, *IN_WEIGHTS):
        return False

    def taught(split: Split, classes: range) -> set[object]:
        data, sampler = split.data, SamplerSettings.of(split.data)
        ranks = np.array(classes)[:, None]
        labels = sampler.label(ranks, np.arange(data.label_multiplicity))  # type: ignore[arg-type]
        columns = split.characters[ranks], split.variants[ranks], labels
        return set(map(tuple, np.hstack(columns[:2] if name == names.ICL_TRAIN else columns)))

    known = set[object]().union(*(taught(each, range(each.data.classes)) for each in stages))
    return not taught(ours, _pool(name, ours.data)) <= known


def _pool(name: str, data: DataSettings) -> range:
    """The classes that the probe's queries come from."""
    training = range(data.classes)
    if name in (names.ICL_HOLDOUT, names.ICL_NOVEL):
        return range(data.classes, data.classes + data.holdout_classes * data.variants)
    common, rare = training[: names.COMMON_CLASSES], training[names.COMMON_CLASSES :]
    return {names.IWL_COMMON: common, names.IWL_RARE: rare}.get(name, training)


def _distinct(
    random: RandomState, choices: int, size: int, count: int, first: np.ndarray | None = None
) -> np.ndarray:
    """Rows of `count` different numbers below `choices`."""
    first = random.randint(choices, size=size) if first is None else first
    offsets = np.zeros((size, 1), int)
    for taken in range(1, count):
        offset = random.randint(1, choices - taken + 1, size=size)
        for earlier in np.sort(offsets, axis=1).T[1:]:
            offset += offset >= earlier
        offsets = np.column_stack([offsets, offset])
    return np.asarray((first[:, None] + offsets) % choices)


def _shuffled_ways(random: RandomState, size: int, ways: int, length: int) -> np.ndarray:
    """Each way equally often in each context, then a query that has each equally often."""
    context = np.argsort(random.random_sample((size, length)), axis=1) % ways
    return np.column_stack([context, np.arange(size) % ways])


def _rival_labels(random: RandomState, data: DataSettings, size: int) -> tuple[np.ndarray, ...]:
    """Pairs of training classes and their first labels, sharing no label if that can be."""
    first = random.randint(data.classes, size=size)
    second = np.where(first > 0, first - 1, 1)
    labels = data.labels or data.classes
    wanted_gap = min(data.label_multiplicity, labels // 2) if data.labels else 1
    for _ in range(_PARTNER_ATTEMPTS):
        candidate = random.randint(data.classes, size=size)
        gap = (candidate - first) % labels
        second = np.where(np.minimum(gap, labels - gap) >= wanted_gap, candidate, second)
    classes = np.column_stack([first, second])
    return classes, classes % labels


def _flip(random: RandomState, data: DataSettings, size: int) -> tuple[np.ndarray, ...]:
    """Two trained classes under each other's label. The answer is the context's."""
    classes, labels = _rival_labels(random, data, size)
    ways = _shuffled_ways(random, size, 2, data.context // 2 * 2)
    return np.take_along_axis(classes, ways, axis=1), np.take_along_axis(labels, 1 - ways, axis=1)


def _ciwl(random: RandomState, data: DataSettings, size: int) -> tuple[np.ndarray, ...]:
    """The query's trained label and a rival, shown on two classes other than the query's."""
    pairs, labels = _rival_labels(random, data, size)
    ways = _shuffled_ways(random, size, 2, data.context // 2 * 2)
    query = pairs[np.arange(size), ways[:, -1]]
    shown = _distinct(random, data.classes, size, 3, first=query)[:, 1:]
    classes = np.column_stack([np.take_along_axis(shown, ways[:, :-1], axis=1), query])
    return classes, np.take_along_axis(labels, ways, axis=1)


def _query_absent(random: RandomState, pool: range, data: DataSettings, size: int) -> np.ndarray:
    """A uniform query, after a context drawn from the frequencies of all other classes."""
    frequencies = class_frequencies(data)
    query = random.randint(pool.start, pool.stop, size=(size, 1))
    ends = np.cumsum(frequencies)
    share = frequencies[query]
    point = random.random_sample((size, data.context)) * (1 - share)
    point += np.where(point >= ends[query] - share, share, 0)
    context = np.minimum(np.searchsorted(ends, point, side="right"), len(ends) - 1)
    return np.column_stack([context, query])
