"""The pooled tasks' sequences and reference predictors, against plain definitions."""

import jax
import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy

from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule
from trainers.problem import Problem, build_probe
from trainers.scoring.rows import probe_rows
from trainers.task_data import TaskData
from trainers.tasks import task_of


def pooled(name, **options):
    settings = {f"task.options.{key}": value for key, value in options.items()}
    return task_of(RunSettings.from_dotted({"task.name": name} | settings), TaskData())


def probe(task, name="icl_holdout", size=6):
    return build_probe(task, name, task.arrays(), Schedule(eval_sequences=size)).sequences


def whole_pool(task):
    return np.float64(jax.vmap(task.member)(task.arrays().keys(np.arange(task.pool))))


def losses(task, sequences):
    found = task.baselines(task.arrays(), sequences, *sequences.shown)
    return {name: np.float64(scores["loss"]).mean(axis=1) for name, scores in found.items()}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "options", "predictor", "expected"),
    [
        ("regression", {"dimensions": 4, "context": 8}, "ridge", 0.482),
        ("markov", {"states": 4, "length": 64}, "bigram_inference", 1.207),
        slow("regression", {"dimensions": 8, "context": 16}, "ridge", 0.376),
        slow("markov", {"states": 10, "length": 128}, "bigram_inference", 2.179),
        slow("markov", {"states": 10, "length": 512}, "bigram_inference", 2.070),
    ],
)
def test_the_best_predictors_reach_the_reference_losses(name, options, predictor, expected):
    task = pooled(name, pool=1, **options)
    found = losses(task, probe(task, size=8192 if name == "regression" else 1024))[predictor]
    error = found.std() / len(found) ** 0.5
    assert error < 0.005
    assert found.mean() == pytest.approx(expected, abs=3 * error + 0.0005)


@pytest.mark.parametrize(("noise", "pool"), [(0.5, 3), (0.5, 300), slow(0, 300)])
def test_ridge_and_dmmse_follow_their_definitions(noise, pool):
    task = pooled("regression", dimensions=3, context=5, noise=noise, pool=pool)
    (xs, ys), predictions, _ = probe(task)
    members, variance = whole_pool(task), noise**2 or 1e-8
    for row, pair in np.ndindex(ys.shape):
        x, y, query = np.float64(xs[row, :pair]), ys[row, :pair], xs[row, pair]
        ridge = np.linalg.solve(x.T @ x + variance * np.eye(3), x.T @ y)
        dmmse = softmax(-((members @ x.T - y) ** 2).sum(axis=1) / (2 * variance)) @ members
        assert predictions["ridge"][row, pair] == pytest.approx(ridge @ query, abs=1e-4)
        assert predictions["dmmse"][row, pair] == pytest.approx(dmmse @ query, abs=1e-4)


@pytest.mark.parametrize("pool", [2, 300])
def test_the_four_markov_predictors_follow_their_definitions(pool):
    task = pooled("markov", states=3, length=9, pool=pool)
    [walks], predictions, _ = probe(task)
    chains = whole_pool(task)
    stationary = np.linalg.matrix_power(chains / chains.sum(axis=2, keepdims=True), 4096)[:, 0]
    for row, position in np.ndindex(len(walks), 8):
        seen = walks[row, : position + 1]
        rows = chains[:, seen[-1]]
        weights = {
            "unigram_retrieval": stationary[:, seen].prod(axis=1) @ rows,
            "bigram_retrieval": chains[:, seen[:-1], seen[1:]].prod(axis=1) @ rows,
            "unigram_inference": 1 + np.bincount(seen, minlength=3),
            "bigram_inference": 1 + np.bincount(seen[1:][seen[:-1] == seen[-1]], minlength=3),
        }
        for name, each in weights.items():
            found = np.exp(predictions[name][row, position])
            assert found == pytest.approx(each / each.sum(), abs=1e-4), name


@pytest.mark.parametrize(
    ("name", "options", "memorising", "general"),
    [
        ("regression", {"dimensions": 3, "context": 5}, "dmmse", "ridge"),
        ("markov", {"states": 3, "length": 9}, "bigram_retrieval", "bigram_inference"),
    ],
)
def test_only_the_iwl_probe_comes_from_the_pool(name, options, memorising, general):
    task = pooled(name, pool=2, **options)
    probes = {name: probe(task, name, 384) for name in ("iwl", "icl_holdout", "icl_picking")}
    for name, sequences in probes.items():
        means = {key: each.mean() for key, each in losses(task, sequences).items()}
        assert min(means, key=means.get) == (memorising if name == "iwl" else general)
    assert not np.array_equal(probes["icl_holdout"].shown[0], probes["icl_picking"].shown[0])


def test_a_pool_takes_no_memory_holds_the_smaller_ones_and_follows_its_seed():
    def regression(**options):
        return pooled("regression", dimensions=3, context=5, noise=0, **options)

    def functions(task):
        x, y = jax.jit(task.sample, static_argnums=2)(jax.random.key(0), task.arrays(), 256).shown
        return (np.linalg.pinv(np.float64(x)) @ np.float64(y)[..., None])[..., 0]

    huge, small = regression(pool=2**20), regression(pool=4)
    assert sum(leaf.nbytes for leaf in huge.arrays()) == 8
    assert len(np.unique(functions(huge).round(3), axis=0)) == 256
    gaps = np.abs(functions(small)[:, None] - whole_pool(regression(pool=9))).max(axis=2)
    assert (gaps.min(axis=1).max() < 1e-4, set(gaps.argmin(axis=1))) == (True, {0, 1, 2, 3})
    assert not np.allclose(whole_pool(small), whole_pool(regression(pool=4, seed=1)))


@pytest.mark.slow
def test_over_a_million_functions_dmmse_is_ridge():
    predictions = probe(pooled("regression", dimensions=3, context=5, pool=2**20)).predictions
    # On average, since even this pool has few members near an unusual function.
    assert np.abs(predictions["dmmse"] - predictions["ridge"]).mean() < 0.01


def test_a_model_that_is_a_predictor_is_at_no_distance_from_it_alone():
    for task in pooled("regression", dimensions=3, context=5), pooled("markov", states=3, length=9):
        sequences = probe(task)
        for name, outputs in sequences.predictions.items():
            scores = task.score(task.arrays(), sequences, outputs)
            distances = {k: v.mean() for k, v in scores.items() if k.startswith("distance")}
            assert distances.pop(f"distance_to_{name}") == pytest.approx(0, abs=1e-6)
            assert min(distances.values()) > 1e-5


def test_the_markov_distance_is_the_kl_from_the_predictor_to_the_model():
    task = pooled("markov", states=3, length=9)
    sequences, model = probe(task), np.array([0.9, 0.09, 0.01])
    logits = np.broadcast_to(np.float32(np.log(model) + 5), (6, 8, 3))
    scores = task.score(task.arrays(), sequences, logits)
    for name, logs in sequences.predictions.items():
        expected = entropy(np.exp(logs), model, axis=2).mean(axis=1)
        assert np.asarray(scores[f"distance_to_{name}"]) == pytest.approx(expected, rel=1e-4)


def test_the_inference_predictors_are_as_far_from_the_true_chain_as_in_park_et_al(monkeypatch):
    """Their figure shows about 0.50 and 0.09, after 400 states of 10."""
    monkeypatch.setattr("trainers.tasks.pooled._MEMBERS_AT_ONCE", 1)  # retrieval is not looked at
    task = pooled("markov", states=10, length=512, pool=1)
    built = build_probe(task, "true_chain", task.arrays(), Schedule(eval_sequences=1024))
    assert built.sequences.shown[0].shape == (1024, 401)
    problem = Problem(task, task.arrays(), {"true_chain": built}, task.description)
    rows = {row.baseline: row for row in problem.baselines()}
    for name, published in {"unigram_inference": 0.50, "bigram_inference": 0.09}.items():
        assert rows[name].error < 0.03 * published
        assert rows[name].value == pytest.approx(published, abs=3 * rows[name].error + 0.005)


def test_the_distance_to_the_true_chain_runs_from_the_model_at_the_last_position():
    task = pooled("markov", states=3, length=9)
    built = build_probe(task, "true_chain", task.arrays(), Schedule(eval_sequences=6))
    chains, model = np.exp(built.sequences.truth), np.array([0.9, 0.09, 0.01])
    logits = np.zeros((6, 8, 3), np.float32)
    logits[:, -1] = np.log(model) + 5
    scores = jax.device_get(task.score(task.arrays(), built.sequences, logits))
    [row] = probe_rows(task, 0, "true_chain", built, scores)
    assert row.value == pytest.approx(entropy(model, chains, axis=1).mean(), rel=1e-4)
    assert row.chance == pytest.approx(entropy(np.ones(3), chains, axis=1).mean(), rel=1e-4)


def test_chance_in_regression_is_the_loss_of_always_answering_zero():
    """A target's variance is dimensions + noise², and the loss is per dimension."""
    task = pooled("regression", dimensions=3, context=5, noise=0.5)
    built = build_probe(task, "icl_holdout", task.arrays(), Schedule(eval_sequences=384))
    targets = built.sequences.shown[1]
    scores = task.score(task.arrays(), built.sequences, np.ones_like(targets))
    rows = probe_rows(task, 0, "icl_holdout", built, jax.device_get(scores))
    [chance] = (row.chance for row in rows if row.metric == "loss")
    assert chance == pytest.approx((targets**2).mean() / 3, rel=1e-5)
    assert chance == pytest.approx((3 + 0.5**2) / 3, rel=0.15)
