import collections

import jax
import numpy as np
import pytest
from scipy import stats

from search_spaces.settings.run import DataSettings
from search_spaces.settings.schedule import Schedule
from tests.fake_omniglot import CHARACTERS
from trainers.tasks.few_shot.dataset import build_dataset
from trainers.tasks.few_shot.probes import build_probe
from trainers.tasks.few_shot.sequences import SamplerSettings, Sequences, render, sample_training
from trainers.tasks.few_shot.sources.source import Gaussian, Images, Vectors, make_thumbnails
from trainers.tasks.few_shot.split import orient, split_classes

SIZE = 8000
KEY = jax.random.key(0)
sample_jit = jax.jit(sample_training, static_argnums=(2, 3))
render_jit = jax.jit(render)


def sample(source=None, size=SIZE, **settings):
    data = DataSettings(**{"features": 4, "variation": "single"} | settings)
    dataset = build_dataset(source or Gaussian(), data)
    return dataset, jax.device_get(sample_jit(KEY, dataset, SamplerSettings.of(data), size))


def source_of(characters):
    return Vectors("", np.ones(characters, int), np.zeros((characters, 1)))


def plausible(counts, probabilities=None):
    expected = None if probabilities is None else np.sum(counts) * probabilities
    return stats.chisquare(counts, expected).pvalue > 1e-4


@pytest.mark.parametrize("p_bursty", [0, 0.5, 0.9, 1])
def test_share_and_form_of_bursty_sequences(p_bursty):
    classes = sample(p_bursty=p_bursty)[1].classes
    matches = classes[:, :-1] == classes[:, -1:]
    bursty = matches.sum(axis=1) >= 3
    assert bursty.mean() == pytest.approx(p_bursty, abs=0.02 if 0 < p_bursty < 1 else 0)
    for rows, form in [(classes[bursty], [1, 1, 3, 4]), (classes[~bursty], [1] * 9)]:
        forms = [sorted(collections.Counter(row).values()) == form for row in rows.tolist()]
        assert sum(forms) >= 0.96 * len(forms)  # classes coincide now and then
    if p_bursty == 1:
        orders = collections.Counter(map(tuple, matches[matches.sum(axis=1) == 3].tolist()))
        assert len(orders) == 56
        assert plausible(list(orders.values()))


@pytest.mark.parametrize("zipf", [0, 1, 3])
def test_class_frequencies_follow_zipf(zipf):
    sequences = sample(zipf=zipf, p_bursty=0)[1]
    weights = np.arange(1, 1601.0) ** -zipf
    bins = [0, 1, 2, 3, 10, 1600]
    expected = np.add.reduceat(weights, bins[:-1]) / weights.sum()
    assert plausible(np.histogram(sequences.classes, bins)[0], expected)
    assert sequences.classes.max() < 1600
    np.testing.assert_array_equal(sequences.labels, sequences.classes)


@pytest.mark.parametrize("shared", [None, 32])
def test_a_class_keeps_one_of_its_labels_throughout_a_sequence(shared):
    classes, _, labels, *_ = sample(label_multiplicity=3, labels=shared)[1]
    which = (labels - classes) % 32 if shared else (labels - classes) / 1600
    assert set(np.unique(which)) == {0, 1, 2}
    assert plausible(np.bincount(which[:, -1].astype(int)))
    same_class = classes[:, :, None] == classes[:, None, :]
    assert (labels[:, :, None] == labels[:, None, :])[same_class].all()


@pytest.mark.parametrize("drawings", [20, 3])
def test_repeats_use_different_drawings_while_there_are_enough(drawings):
    thumbnails = np.random.RandomState(0).random_sample((6 * drawings, 14, 14, 1))
    source = Images("", np.full(6, drawings), thumbnails, None)
    classes, exemplars, *_ = sample(source, classes=4, holdout_classes=2, variation="all")[1]
    for row, drawn in zip(classes[:500], exemplars, strict=False):
        for of_class in set(row):
            assert len(set(drawn[row == of_class])) == min(drawings, (row == of_class).sum())
    assert plausible(np.bincount(exemplars[:, -1], minlength=drawings))


def test_gaussian_exemplars_have_the_stated_spread():
    dataset, sequences = sample(variation=0.5)
    items = np.asarray(render_jit(KEY, dataset, sequences))
    assert items.var() == pytest.approx(1, abs=0.05)
    assert (items - dataset.items[sequences.classes]).var() == pytest.approx(0.25 / 1.25, abs=0.005)


@pytest.mark.parametrize("augment", [False, True])
def test_the_holdout_is_fixed_and_shares_no_character_with_training(augment):
    variants = 8 if augment else 1
    holdouts = []
    for classes in (100, 1600 * variants):
        characters, variant = split_classes(
            source_of(1623), DataSettings(classes=classes, augment=augment)
        )
        assert len(set(zip(characters, variant, strict=True))) == classes + 23 * variants
        assert set(characters[:classes]).isdisjoint(characters[classes:])
        holdouts.append(characters[classes:].tolist())
    assert holdouts[0] == holdouts[1]
    assert set(split_classes(source_of(1623), DataSettings(seed=1))[0][1600:]) != set(holdouts[0])


def test_no_held_out_image_or_variant_of_one_reaches_training(images):
    settings = {"classes": 72, "holdout_classes": 3, "augment": True, "variation": "all"}
    dataset, sequences = sample(images, 64, features=None, **settings)
    data, schedule = DataSettings(**settings), Schedule(eval_sequences=64)
    holdout = build_probe("icl_holdout", images, dataset, data, schedule)
    assert len(np.unique(holdout.units)) == 3

    def orbits(sequences):
        shown = np.asarray(render_jit(KEY, dataset, sequences)).reshape(-1, 105, 105)
        turns = ([np.rot90(x, k) for x in (image, image.T) for k in range(4)] for image in shown)
        return {min(np.packbits(x > 0.5).tobytes() for x in turned) for turned in turns}

    trained, held = orbits(sequences), orbits(holdout.sequences)
    assert len(trained) > 100
    assert len(held) > 50
    assert trained.isdisjoint(held)


def test_an_item_is_that_drawing_of_that_class_with_white_at_one(images):
    data = DataSettings(classes=9, holdout_classes=3)
    classes, exemplars = np.array([[0, 4, 10]]), np.array([[0, 7, 19]])
    shown = render_jit(KEY, build_dataset(images, data), Sequences(classes, exemplars, classes))
    characters = split_classes(source_of(CHARACTERS), data)[0][classes]
    np.testing.assert_allclose(shown, images.pixels[20 * characters + exemplars] / 255, atol=1e-6)


def test_the_eight_variants_are_the_rotations_and_flips(images):
    data = DataSettings(classes=72, holdout_classes=3, augment=True, variation="single")
    dataset = build_dataset(images, data)
    classes = np.arange(0, 72, 9)[None]
    shown = np.asarray(render_jit(KEY, dataset, Sequences(classes, 0 * classes, classes)))[0]
    expected = [np.rot90(x, k) for x in (shown[0], shown[0, ::-1]) for k in range(4)]
    assert len({x.tobytes() for x in shown}) == 8
    assert {x.tobytes() for x in shown} == {x.tobytes() for x in expected}
    for variant in range(8):
        np.testing.assert_array_equal(shown[variant], orient(shown[0], variant))


def test_features_are_white_on_training_classes_and_blind_to_the_holdout(images):
    data = DataSettings(classes=9, holdout_classes=3, features=6)
    training = build_dataset(images, data).items[: 9 * 20]
    np.testing.assert_allclose(training.mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(training.T @ training / len(training), np.eye(6), atol=1e-4)

    thumbnails = images.thumbnails.reshape(CHARACTERS, 20, 14, 14, 1).copy()
    thumbnails[split_classes(source_of(CHARACTERS), data)[0][9:]] = 0
    blanked = Images("", images.counts, thumbnails.reshape(-1, 14, 14, 1), None)
    np.testing.assert_array_equal(build_dataset(blanked, data).items[: 9 * 20], training)


def test_noise_on_features_is_what_noise_on_pixels_would_give(images):
    data = DataSettings(classes=9, holdout_classes=3, features=3, variation=0.5)
    held = split_classes(source_of(CHARACTERS), data)[0][-1]
    noisy = 255 * 0.5 * np.random.RandomState(0).standard_normal((1500, 105, 105, 1))
    per_class = np.split(images.thumbnails, CHARACTERS)
    per_class[held] = make_thumbnails(noisy)
    counts = np.array([len(part) for part in per_class])
    dataset = build_dataset(Images("", counts, np.concatenate(per_class), None), data)
    modelled = dataset.noise.T @ dataset.noise
    np.testing.assert_allclose(
        np.cov(dataset.items[-1500:].T), modelled, atol=0.12 * modelled.max()
    )


@pytest.mark.parametrize(("context", "burst", "form"), [(12, 4, [1] * 4 + [4, 5]), (3, 2, [1, 3])])
def test_context_length_and_burst_size_are_settings(context, burst, form):
    classes = sample(size=200, context=context, burst=burst, p_bursty=1)[1].classes
    forms = [sorted(collections.Counter(row).values()) == form for row in classes.tolist()]
    assert sum(forms) > 190


def test_fresh_labels_hold_within_a_sequence_and_say_nothing_of_the_class():
    classes, _, labels, *_ = sample(relabel=True, labels=10, classes=20)[1]
    assert (
        (classes[:, :, None] == classes[:, None]) == (labels[:, :, None] == labels[:, None])
    ).all()
    assert plausible(np.bincount(10 * classes[:, -1] + labels[:, -1], minlength=200))
