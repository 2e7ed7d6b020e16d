"""Labels of several tokens."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep
from search_spaces.settings.run import DataSettings
from search_spaces.tasks.few_shot import Spelling
from tests.trainers.short_runs import start
from trainers.tasks.few_shot.metrics import score_heads, score_spelled_answer, score_spelled_target


@given(st.integers(2, 3000), st.integers(0, 50), st.integers(2, 8))
def test_labels_have_distinct_words_and_the_first_few_show_every_token(labels, novel, tokens):
    spelling = Spelling.of(DataSettings(labels=labels, novel_labels=novel, label_tokens=tokens))
    assert (spelling.vocabulary - 1) ** tokens < labels + novel <= spelling.words
    words = spelling.spell(np.arange(labels + novel))
    assert len(np.unique(words, axis=0)) == labels + novel
    for place in words[: spelling.vocabulary].T:
        assert sorted(place) == list(range(spelling.vocabulary))


def test_scores_equal_those_of_decoding_one_sequence_at_a_time():
    spelling, random = Spelling(tokens=3, vocabulary=2), np.random.RandomState(0)
    labels, right = random.randint(8, size=(200, 4)), random.randint(8, size=(200, 2))
    words = [tuple(word) for word in spelling.spell(np.arange(8))]
    # A model is a table of logits for each sequence and each beginning of a word.
    beginnings = {word[:place] for word in words for place in range(3)}
    table = {
        (row, each): random.normal(size=2) for row in range(200) for each in sorted(beginnings)
    }

    def model(labels):
        last = enumerate(np.asarray(labels)[:, -1])
        return np.array([[table[row, words[n][:place]] for place in range(3)] for row, n in last])

    def decode(row, among):
        word = ()
        for place in range(3):
            offered = {words[n][place] for n in among if words[n][:place] == word}
            word += (max(offered, key=table[row, word].__getitem__),)
        return words.index(word)

    scores = score_spelled_answer(spelling, model, labels, right)
    in_training = score_spelled_target(spelling, model(labels), labels)
    for row, (*context, target) in enumerate(labels):
        answer, word = decode(row, range(8)), words[target]
        assert scores["full_accuracy"][row] == (answer in right[row])
        assert scores["context_rate"][row] == (answer in context)
        assert scores["choice_accuracy"][row] == (decode(row, context) == target)
        assert in_training["full_accuracy"][row] == (answer == target)
        odds = [np.exp(table[row, word[:place]]) for place in range(3)]
        likelihood = math.prod(
            each[token] / each.sum() for each, token in zip(odds, word, strict=True)
        )
        assert scores["loss"][row] == pytest.approx(-math.log(likelihood), rel=1e-4)


def test_the_answer_is_not_shown_so_with_nothing_to_learn_the_loss_stays_high():
    settings = {"data.label_tokens": 2, "data.novel_labels": 4, "model.depth": 1}
    pack = start(settings | {"model.tie_labels": True, "data.p_bursty": 0, "data.classes": 4000})
    pack.train_until(150)
    rows = {(row.probe, row.metric): row for row in pack.evaluate()[0]}
    assert rows["train", "full_accuracy"].chance == 1 / 25
    assert rows["train", "loss"].value > math.log(16) - 0.05
    assert ("train", "context_rate") not in rows
    assert ("icl_novel", "context_rate") in rows


def test_heads_are_scored_at_a_labels_first_token():
    labels, weights = np.array([[4, 7, 7]]), np.zeros((1, 1, 2, 8, 8))
    weights[0, 0, 0, [1, 4], [0, 3]] = weights[0, 0, 1, 6, 4] = 1
    np.testing.assert_array_equal(score_heads(weights, labels, 2)[0, 0], np.eye(2))


def test_novel_labels_may_not_need_tokens_that_training_never_shows():
    sets = ["data.label_tokens=2", "data.labels=4"]
    load_sweep("burstiness", sets=[*sets, "data.novel_labels=12"])
    with pytest.raises(InputError, match="4 training labels cannot show all 5 tokens"):
        load_sweep("burstiness", sets=[*sets, "data.novel_labels=13"])
