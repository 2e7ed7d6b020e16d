"""Multi-query associative recall, after Arora et al. (2023).

A sequence lists pairs of a key and a value, and then repeats each key once, among filler. The model
answers at the repeated key. No answer is ever shown to it.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from search_spaces.errors import InputError
from search_spaces.settings.task_description import LOSS
from search_spaces.tasks import recall as names
from trainers.models.network import Network
from trainers.task import Arrays, Probe, Scores, Task, cross_entropy
from trainers.tasks.head import head

FILLER = 0  # keys are the rest of the vocabulary's lower half, and values its upper half

_GAP_EXPONENT = -0.99  # the nth place for a query has the weight n to this power
_EXAMPLES = 2  # sequences of a probe that the report shows

ByQuery = Int[Array, "batch queries"]
Places = Bool[Array, "batch queries length"]


class Sequences(NamedTuple):
    tokens: Int[Array, "batch length"]
    asked: ByQuery  # the positions of the repeated keys, from left to right
    answers: ByQuery


class Recall(Task):
    vocabulary: int
    length: int
    pairs: int

    description = names.DESCRIPTION

    @property
    def token_count(self) -> int:
        return self.length

    @property
    def first_value(self) -> int:
        return self.vocabulary // 2

    def sample(self, key: PRNGKeyArray, arrays: Arrays, size: int) -> Sequences:
        for_keys, for_values, for_order, for_places = jax.random.split(key, 4)
        shape, listed = (size, self.pairs), 2 * self.pairs
        keys = distinct(for_keys, shape, FILLER + 1, self.first_value)
        values = distinct(for_values, shape, self.first_value, self.vocabulary)
        # In an order of its own, or a query's place would hint at its answer.
        order = distinct(for_order, shape, 0, self.pairs)
        queries, answers = (jnp.take_along_axis(each, order, axis=1) for each in (keys, values))

        # The largest of the log weights plus Gumbel noise are a draw without replacement.
        log_weights = _GAP_EXPONENT * np.log(1 + np.arange((self.length - listed) // 2))
        noisy = log_weights + jax.random.gumbel(for_places, (size, len(log_weights)))
        asked = listed + 2 * jnp.sort(jax.lax.top_k(noisy, self.pairs)[1], axis=1)

        is_asked = asked[..., None] == np.arange(listed, self.length)
        rest = jnp.where(is_asked, queries[..., None], FILLER).max(axis=1)
        context = jnp.stack([keys, values], axis=2).reshape(size, listed)
        return Sequences(jnp.concatenate([context, rest], axis=1), asked, answers)

    def predict(
        self,
        net: Network,
        tokens: Int[Array, "batch length"],
        asked: ByQuery,
        answers: ByQuery | None = None,
    ) -> Float[Array, "batch queries vocabulary"]:
        """The logits at the asked positions alone. `answers` is not read."""
        table = net.embedding("token_embedding", self.vocabulary)
        hidden = net.backbone(net.look_up(table, tokens))
        # A product, since an index's gradient would be a scatter.
        picks = (asked[..., None] == np.arange(tokens.shape[1])).astype(hidden.dtype)
        at_queries = jnp.matmul(picks, hidden, precision="highest")
        # Small tied embeddings are used as they are, as in Zoology. Scaled up, they stall recall.
        return head(net, at_queries, table, largest_scale=1).astype(jnp.float32)

    def score(self, arrays: Arrays, sequences: Sequences, outputs: Array) -> Scores:
        return {
            names.RECALL_ACCURACY: outputs.argmax(axis=2) == sequences.answers,
            LOSS: cross_entropy(outputs, sequences.answers),
        }

    def chance(self, probe: str, means: Mapping[str, float]) -> dict[str, float]:
        """Of a uniform guess. The description's `shortcuts` say how far chance reaches."""
        return {names.RECALL_ACCURACY: 1 / self.vocabulary, LOSS: math.log(self.vocabulary)}

    def baselines(self, arrays: Arrays, sequences: Sequences, *inputs: Any) -> dict[str, Scores]:
        """Each picks evenly among some positions, and gets the score that it can expect."""
        before = np.arange(sequences.tokens.shape[1]) < sequences.asked[..., None]
        listed = before & (sequences.tokens[:, None] >= self.first_value)
        right = _holding(sequences, sequences.answers)
        used = right.cumsum(axis=1) - right > 0
        candidates = {
            names.CONTEXT_GUESS: listed,
            names.ELIMINATION: listed & ~used,
            names.KEY_LOOKUP: listed & _after_the_key(sequences),
        }
        shares = {
            name: (among & right).sum(axis=2) / jnp.maximum(among.sum(axis=2), 1)
            for name, among in candidates.items()
        }
        return {
            name: {names.RECALL_ACCURACY: share, LOSS: jnp.log(1 / share)}
            for name, share in shares.items()
        }

    def constant_scores(self, sequences: Sequences) -> dict[str, float]:
        """Counted, since to fit a logit for every token would take minutes."""
        answers = np.asarray(sequences.answers)
        shares = [np.unique(each, return_counts=True)[1] / len(each) for each in answers.T]
        return {
            names.RECALL_ACCURACY: float(np.mean([each.max() for each in shares])),
            LOSS: float(np.mean([-each @ np.log(each) for each in shares])),
        }

    def probe_of(self, arrays: Arrays, *inputs: Any) -> Probe:
        if len(inputs) != len(Sequences._fields):
            raise InputError("inputs: a score needs tokens, asked and answers. Give all three.")
        return Probe(Sequences(*(np.asarray(each, np.int32) for each in inputs)))  # type: ignore[arg-type]

    def check_inputs(
        self, tokens: np.ndarray, asked: np.ndarray, answers: np.ndarray | None = None
    ) -> None:
        _check_range("tokens", tokens, "(batch, length)", self.vocabulary)
        _check_range("asked", asked, "(batch, queries)", tokens.shape[1])
        if len(asked) != len(tokens):
            raise InputError(f"asked: has {len(asked)} rows, and tokens has {len(tokens)}.")
        if answers is not None:
            _check_range("answers", answers, "(batch, queries)", self.vocabulary)
            if answers.shape != asked.shape:
                raise InputError(f"answers: has the shape {answers.shape}. Give {asked.shape}.")

    def score_heads(self, weights: Array, sequences: Sequences) -> Array:
        """The attention that a value pays to its key, and that a query pays to its value beyond
        what it pays to another."""
        at_values = 1 + 2 * np.arange(self.pairs)
        previous_token = weights[..., at_values, at_values - 1].mean(axis=-1)
        of_queries = jnp.take_along_axis(
            weights[..., at_values], sequences.asked[None, :, None, :, None], axis=3
        )
        right = _holding(sequences, sequences.answers)[..., at_values]
        signs = jnp.where(right, 1, -1 / (self.pairs - 1))
        induction = (of_queries * signs[:, None]).sum(axis=-1).mean(axis=-1)
        return jnp.stack([previous_token, induction], axis=-1).swapaxes(0, 1)

    def repeats(self, *inputs: Any) -> Array:
        tokens = jnp.asarray(inputs[0])
        return (tokens[:, :, None] == tokens[:, None]) & (tokens != FILLER)[:, None]

    def tokens(self, *inputs: Any) -> list[tuple[str, np.ndarray | None]]:
        def name(position: int, token: int) -> str:
            kind = "value" if token >= self.first_value else "key"
            kind = "query" if position in inputs[1] else kind
            return "filler" if token == FILLER else f"{kind} {token}"

        return [(name(*each), None) for each in enumerate(inputs[0])]

    def examples(self, probe: str, sequences: Sequences) -> list[dict[str, Any]]:
        if probe != self.description.icl.probe:  # the others are drawn alike
            return []
        rows: list[dict[str, Any]] = []
        first = (np.asarray(part[:_EXAMPLES]).tolist() for part in sequences)
        for index, (tokens, asked, answers) in enumerate(zip(*first, strict=True)):
            labels = dict(zip(asked, answers, strict=True))
            rows += [
                {"sequence": index, "position": place, "token": token, "label": labels.get(place)}
                for place, token in enumerate(tokens)
            ]
        return rows


def distinct(key: PRNGKeyArray, shape: tuple[int, int], low: int, high: int) -> Array:
    """Rows of different numbers from `low` to below `high`, each such row as likely as another.

    Each entry is drawn as a rank among the numbers that those before it leave. That costs nothing
    for the size of the range, where a shuffle would sort all of it.
    """
    columns = np.arange(shape[1])

    def skip_over(ranks: Array, column: Array) -> tuple[Array, None]:
        return ranks + ((columns > column) & (ranks >= ranks[:, column, None])), None

    ranks = jax.random.randint(key, shape, 0, high - low - columns)
    return low + jax.lax.scan(skip_over, ranks, jnp.asarray(columns), reverse=True)[0]


def _holding(sequences: Sequences, wanted: ByQuery) -> Places:
    """Where the token stands that is `wanted` for each query."""
    return jnp.equal(sequences.tokens[:, None], wanted[..., None])


def _after_the_key(sequences: Sequences) -> Places:
    keys = jnp.take_along_axis(sequences.tokens, sequences.asked, axis=1)
    return jnp.pad(_holding(sequences, keys)[..., :-1], ((0, 0), (0, 0), (1, 0)))


def _check_range(name: str, given: np.ndarray, shape: str, end: int) -> None:
    if given.ndim != 2 or given.dtype.kind not in "iu" or not given.size:
        raise InputError(
            f"{name}: holds {given.dtype} of {given.shape}. Give whole numbers, as {shape}."
        )
    for number in given[(given < 0) | (given >= end)][:1]:
        raise InputError(f"{name}: {number} is out of range. Give numbers from 0 to {end - 1}.")
