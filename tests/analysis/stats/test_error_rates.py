"""How often verdicts are wrong, over simulated result sets.

`pytest -s -m ""` prints the rates. Those marked slow rest on more sets, and are the docs'.
"""

import jax
import numpy as np
import pytest

from analysis.stats.levels import Levels
from analysis.stats.scored_runs import Cell, Curve, ScoredRun
from analysis.stats.verdicts import judge
from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule
from tests.analysis.stats.made_up import BY_LOSS, SEQUENCES, sweep_of
from tests.shared_files import SHARED, needs_shared
from tests.trainers.short_runs import few_shot
from trainers.scoring.rows import standard_error
from trainers.tasks.few_shot.metrics import nearest_is_right
from trainers.tasks.few_shot.sequences import render
from trainers.tasks.few_shot.sources.loading import open_source

STEPS = np.arange(1, 5) * 250
ABOVE_LSTM = "above: {model.arch: lstm}"
BELOW_LSTM = "below: {model.arch: lstm}"
_ROW = {"run_id": "", "status": "finished", "steps": 1000}
_ROW |= {"data.seed": 0, "data.classes": 1600, "data.holdout_classes": 23}
_rng = np.random.default_rng(0)
# A sequence's loss is one squared normal error. For those, this ratio is independent of the mean.
_ERROR_BY_MEAN = [standard_error(x)[0] / x.mean() for x in _rng.chisquare(1, (500, SEQUENCES))]


@pytest.fixture(params=[200, pytest.param(1000, marks=pytest.mark.slow)])
def sets(request):
    return request.param


def rates(rng, truths):
    values = rng.binomial(SEQUENCES, np.clip(truths, 0, 1)) / SEQUENCES
    return values, np.sqrt(values * (1 - values) / (SEQUENCES - 1)), Levels(0.5, 0.5, 1)


def losses(rng, truths):
    def probe(truths):
        values = truths * rng.chisquare(SEQUENCES, truths.shape) / SEQUENCES
        return values, values * rng.choice(_ERROR_BY_MEAN, truths.shape)

    ideal, error = probe(np.ones(()))
    return *probe(truths), Levels(2, 2, 0, {"ideal": ideal}, {"ideal": error})


def normal(sd):
    def noise(rng, mean, shape):
        return rng.normal(mean, sd, shape)

    noise.__name__ = f"normal({sd})"
    return noise


def all_or_nothing(share, sd):
    """This share of the runs learns, and ends `sd` around the mean. The rest stay at chance."""

    def noise(rng, mean, shape):
        chance = 0.5 if mean < 1 else 2
        return np.where(rng.random(shape) < share, rng.normal(mean, sd, shape), chance)

    noise.__name__ = f"all_or_nothing({share}, {sd})"
    return noise


def scored(arch, seed, draw, curves, levels, confirms=False):
    row = _ROW | {"model.arch": arch, "seed": seed, "draw": draw, "confirms": confirms}
    return ScoredRun(row, curves, dict.fromkeys(curves, levels))


def simulate(rng, task, arch, mean, seeds, draws, noise, confirm):
    """Every draw has fresh seeds, of which the verdict has to find the picked one's."""
    truths = noise(rng, mean, (seeds + confirm, draws, 1, 1)) + np.zeros((2, len(STEPS)))
    values, errors, levels = (losses if task is BY_LOSS else rates)(rng, truths)
    runs = []
    for seed, draw in np.ndindex(seeds + confirm, draws):
        points = zip((task.icl, task.picking), values[seed, draw], errors[seed, draw], strict=True)
        curves = {score: Curve(STEPS, *own, SEQUENCES, None) for score, *own in points}
        runs.append(scored(arch, seed, draw, curves, levels, seed >= seeds))
    search, fresh = runs[: seeds * draws], runs[seeds * draws :]
    return Cell({"model.arch": arch}, search, dict.fromkeys(range(seeds), draws), 0, fresh)


def claim_of(comparison, task=None, of=""):
    claim = f"{{of: {{model.arch: transformer, {of}}}, {comparison}}}"
    sweep = sweep_of(f"grid: {{model.arch: [transformer, lstm]}}\nclaims: [{claim}]", task=task)
    return sweep.claims[0], sweep


def share_supported(sets, comparison, means, seeds, draws, noise, task=None, of="", confirm=0):
    claim, sweep = claim_of(comparison, task, of)
    rng, supported = np.random.default_rng(0), 0
    for _ in range(sets):
        cells = [
            simulate(rng, sweep.task, arch, mean, seeds, draws, noise, confirm)
            for arch, mean in zip(["transformer", "lstm"], means, strict=False)
        ]
        supported += judge(claim, sweep, cells).outcome == "supported"
    runs = f"{seeds=} {draws=} {confirm=} {noise.__name__}"
    print(
        f"\n{'loss' if task else 'rate'} {of} {comparison} {means} {runs}: {supported / sets:.1%}"
    )
    return supported / sets


@pytest.mark.parametrize(
    ("seeds", "draws", "confirm"),
    [
        (1, 1, 0),
        (2, 1, 0),
        (3, 1, 0),
        pytest.param(5, 1, 0, marks=pytest.mark.slow),
        pytest.param(1, 15, 0, marks=pytest.mark.slow),
        pytest.param(3, 15, 0, marks=pytest.mark.slow),
        (1, 4, 3),
        pytest.param(1, 15, 3, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize(
    ("noise", "rate"),
    [
        pytest.param(normal(0), 0.6, marks=pytest.mark.slow),
        (normal(0.1), 0.75),
        (all_or_nothing(0.5, 0), 0.98),
        pytest.param(all_or_nothing(0.5, 0.1), 0.8, marks=pytest.mark.slow),
    ],
)
def test_equal_conditions_are_seldom_told_apart(sets, seeds, draws, confirm, noise, rate):
    runs = seeds, draws, noise
    assert share_supported(sets, ABOVE_LSTM, [rate, rate], *runs, confirm=confirm) <= 0.05
    assert share_supported(sets, BELOW_LSTM, [1, 1], *runs, BY_LOSS, confirm=confirm) <= 0.05


def test_the_best_of_15_noisy_curves_is_seldom_better_than_chance(sets):
    runs = 1, 15, normal(0)
    for of in ("probe: icl_holdout", "probe: icl_train, at: peak"):
        assert share_supported(sets, "above: chance", [0.5], *runs, of=of) <= 0.05
    for of in ("probe: fresh", "probe: twin, at: peak"):
        assert share_supported(sets, "below: chance", [2], *runs, BY_LOSS, of) <= 0.05


def test_a_real_effect_is_found(sets):
    assert share_supported(sets, ABOVE_LSTM, [0.75, 0.6], 5, 1, normal(0.05)) >= 0.9
    assert share_supported(sets, BELOW_LSTM, [0.75, 1], 5, 1, normal(0.05), BY_LOSS) >= 0.9


@pytest.mark.parametrize(("seeds", "sd"), [(2, 0), (3, 0.02), (5, 0.05), (3, 0.1)])
def test_a_score_just_beyond_the_margin_is_seldom_near(sets, seeds, sd):
    runs = seeds, 1, normal(sd)
    assert share_supported(sets, "near: chance, margin: 0.05", [0.551], *runs) <= 0.05
    assert share_supported(sets, "near: ideal, margin: 0.25", [1.251], *runs, BY_LOSS) <= 0.05


def test_a_score_at_its_reference_is_found_to_be(sets):
    assert share_supported(sets, "near: chance, margin: 0.1", [0.5], 3, 1, normal(0)) >= 0.9
    assert share_supported(sets, "near: ideal, margin: 0.3", [1], 5, 1, normal(0), BY_LOSS) >= 0.9


def false_gaps(probes_by_data_seed):
    """How often trained and held-out classes are told apart: by the errors that are stored, as
    format 1 stored them, and if the sequences were taken as independent."""
    claim, sweep = claim_of("above: {probe: icl_holdout}", of="probe: icl_train")
    found = {"stored": [], "format 1": [], "independent": []}
    for probes in probes_by_data_seed:
        for name, outcomes in found.items():
            curves = {}
            for score, (right, units) in zip(
                (sweep.task.icl, sweep.task.picking), probes, strict=True
            ):
                error, count = standard_error(right, units if name == "stored" else None)
                error, count = (np.nan, None) if name == "format 1" else (error, count)
                point = STEPS[-1:], np.array([right.mean()]), np.array([error])
                curves[score] = Curve(*point, SEQUENCES, count)
            run = scored("transformer", 0, 0, curves, Levels(0.5, 0.5, 1))
            cell = Cell({"model.arch": "transformer"}, [run], {0: 1})
            outcomes.append(judge(claim, sweep, [cell]).direction != "neither")
    print("\nfalse gaps:", {name: f"{sum(each)} of {len(each)}" for name, each in found.items()})
    return [np.mean(each) for each in found.values()]


def test_classes_of_uneven_ease_seldom_open_a_gap(sets):
    rng = np.random.default_rng(0)

    def probe(classes):
        ease, units = rng.beta(4, 1, classes), rng.integers(classes, size=(SEQUENCES, 2))
        return (rng.random(SEQUENCES) < ease[units].mean(axis=1)).astype(float), units

    stored, old, naive = false_gaps([probe(23), probe(1600)] for _ in range(sets))
    assert max(stored, old) <= 0.075 < 0.15 < naive


@needs_shared
@pytest.mark.slow
def test_the_nearest_neighbour_seldom_tells_omniglots_held_out_classes_apart():
    images = open_source(str(SHARED / "omniglot"), write_cache=False)
    rule = jax.jit(lambda data, each: nearest_is_right(render(None, data, each), each.labels))

    def probes(seed):
        data = {"data.seed": seed, "data.features": 16, "data.labels": 32, "data.variation": "all"}
        task = few_shot(RunSettings.from_dotted(data), images)
        arrays = task.arrays()
        built = (task.probe(name, arrays, Schedule()) for name in ("icl_holdout", "icl_train"))
        return [(np.array(rule(arrays, each.sequences), float), each.units) for each in built]

    stored, old, naive = false_gaps(map(probes, range(200)))
    assert max(stored, old) <= 0.075 < naive
