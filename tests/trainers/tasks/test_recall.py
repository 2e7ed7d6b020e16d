"""Associative recall against its definition, by plain loops and by counting."""

import functools
import itertools
import math
from collections import Counter

import jax
import numpy as np
import pytest

from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep
from tests.orchestrator.reopen.random_models import random_model
from trainers.tasks.recall import Recall, Sequences

TASK = Recall(vocabulary=11, length=17, pairs=3)  # keys 1 to 4, values 5 to 10, and 5 places
SIZE = 20_000


@functools.cache
def drawn(size=SIZE):
    if size < SIZE:
        return Sequences(*(each[:size] for each in drawn()))
    return jax.device_get(jax.jit(lambda: TASK.sample(jax.random.key(0), (), SIZE))())


def assert_drawn_as(rows, chances):
    counts = Counter(map(tuple, rows.tolist()))
    assert counts.keys() == chances.keys()
    for row, chance in chances.items():
        assert abs(counts[row] - SIZE * chance) < 4.5 * math.sqrt(SIZE * chance), row


def evenly(numbers):
    rows = list(itertools.permutations(numbers, TASK.pairs))
    return dict.fromkeys(rows, 1 / len(rows))


def test_each_key_is_asked_once_among_filler_and_its_answer_is_its_value():
    for tokens, asked, answers in zip(*(each.tolist() for each in drawn(200)), strict=True):
        listed = dict(zip(tokens[:6:2], tokens[1:6:2], strict=True))
        assert [place for place in range(6, 17) if tokens[place]] == asked
        assert sorted(tokens[place] for place in asked) == sorted(listed)
        assert [listed[tokens[place]] for place in asked] == answers


def test_keys_and_values_are_distinct_and_drawn_evenly_from_their_halves():
    assert_drawn_as(drawn().tokens[:, :6:2], evenly(range(1, 5)))
    assert_drawn_as(drawn().tokens[:, 1:6:2], evenly(range(5, 11)))


def test_the_order_of_queries_hints_at_no_answer():
    tokens, _, answers = drawn()
    assert_drawn_as((answers[..., None] == tokens[:, None, 1:6:2]).argmax(axis=2), evenly(range(3)))


def test_places_are_drawn_from_a_power_law_without_replacement():
    weights, chances = {6 + 2 * n: (n + 1) ** -0.99 for n in range(5)}, Counter()
    for places in itertools.permutations(weights, 3):
        left = (sum(weights.values()) - sum(map(weights.get, places[:n])) for n in range(3))
        chances[tuple(sorted(places))] += math.prod(map(weights.get, places)) / math.prod(left)
    assert_drawn_as(drawn().asked, chances)


def test_the_predictors_score_what_the_docs_say():
    found = jax.jit(TASK.baselines)((), drawn(50))
    shares = {"context_guess": [1 / 3] * 3, "elimination": [1 / 3, 1 / 2, 1], "key_lookup": [1] * 3}
    for name, share in shares.items():
        np.testing.assert_allclose(found[name]["recall_accuracy"], [share] * 50, atol=1e-6)
        np.testing.assert_allclose(found[name]["loss"], [-np.log(share)] * 50, atol=1e-6)


def test_a_right_answer_needs_the_highest_logit_of_the_whole_vocabulary():
    sequences = drawn(2)
    logits = np.eye(11, dtype=np.float32)[sequences.answers]
    logits[0, 1, 0] = 2
    scores = jax.jit(TASK.score)((), sequences, logits)
    assert scores["recall_accuracy"].tolist() == [[1, 0, 1], [1, 1, 1]]
    assert scores["loss"][1, 0] == pytest.approx(math.log(10 + math.e) - 1)


def test_the_constant_answer_is_each_querys_commonest():
    found = TASK.constant_scores(Sequences(None, None, np.array([[5, 6], [5, 7]])))
    assert found == pytest.approx({"recall_accuracy": 0.75, "loss": math.log(2) / 2})


def test_head_scores_tell_the_two_heads_from_one_that_reads_every_value():
    sequences = drawn(4)
    earlier = np.tril(jax.jit(TASK.repeats)(sequences.tokens), -1)
    assert earlier.sum() == sequences.asked.size  # so no filler repeats
    to_values = np.broadcast_to(np.isin(np.arange(17), [1, 3, 5]) / 3, earlier.shape)
    previous = np.broadcast_to(np.eye(17, k=-1), earlier.shape)
    weights = np.stack([previous, np.roll(earlier, 1, axis=2), to_values], axis=1)[None]
    scores = jax.jit(TASK.score_heads)(weights, sequences)[:, 0]
    np.testing.assert_allclose(scores[:, 0, 0], 1)
    np.testing.assert_allclose(scores[:, 1:], [[[0, 1], [0, 0]]] * 4, atol=1e-6)


@pytest.mark.parametrize(
    ("option", "message"),
    [("pairs=1", "from 2 to"), ("pairs=17", "length of at least 68"), ("vocabulary=9", "least 10")],
)
def test_options_that_leave_no_room_are_refused(option, message):
    with pytest.raises(InputError, match=message):
        load_sweep('{"task.name": "recall"}', sets=[f"task.options.{option}"])


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"tokens": np.full((2, 17), 11)}, "tokens: 11 is out of range"),
        ({"asked": np.full((2, 3), 17)}, "asked: 17 is out of range"),
        ({"asked": np.zeros((1, 3), int)}, "asked: has 1 rows"),
        ({"asked": np.zeros((2, 3))}, "whole numbers"),
        ({"answers": np.zeros((2, 1), int)}, r"Give \(2, 3\)"),
    ],
)
def test_inputs_that_would_give_nonsense_are_refused(changed, message):
    TASK.check_inputs(*drawn(2))
    with pytest.raises(InputError, match=message):
        TASK.check_inputs(*drawn(2)._replace(**changed))


@pytest.mark.slow
def test_a_loaded_model_answers_at_the_asked_positions_and_an_induction_clamp_finds_the_value():
    model = random_model("task.options.vocabulary=32", "model.tie_labels=true", task="recall")
    assert not any(name.startswith("head") for name in model.weights)
    tokens, asked, answers = model.probe()
    everywhere = model(tokens, np.tile(np.arange(64), (len(tokens), 1)))
    at_queries = np.take_along_axis(everywhere, asked[..., None], axis=1)
    np.testing.assert_allclose(model(tokens, asked, answers), at_queries, rtol=1e-4, atol=1e-4)

    clamped = model.clamp("layer1.pattern", to="induction")
    attended = clamped.attention(tokens, asked)[1, :, 0].argmax(axis=2)
    places = np.take_along_axis(attended, asked, axis=1)
    np.testing.assert_array_equal(np.take_along_axis(tokens, places, axis=1), answers)


@pytest.mark.slow
@pytest.mark.parametrize(("std", "scale"), [(0.02, 1), (1, 8**-0.5)])
def test_a_tied_output_layer_is_scaled_down_but_never_up(std, scale):
    settings = "task.options.vocabulary=32", "model.tie_labels=true", f"model.embedding_std={std}"
    model = random_model(*settings, task="recall")
    tokens, asked, _ = model.probe()
    final = np.take_along_axis(model.activations(tokens, asked)["final"], asked[..., None], axis=1)
    expected = scale * final @ model.weights["token_embedding"].T
    np.testing.assert_allclose(model(tokens, asked), expected, rtol=1e-4, atol=1e-4)
