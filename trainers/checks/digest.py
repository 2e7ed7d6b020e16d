"""A short record of arrays that tells a change from another machine's rounding."""

import base64
import hashlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

_SUMS = 32  # for each array of real numbers
_AT_ONCE = _SUMS * 2**15
_TOLERANCE = 3e-5  # of the size of what is summed: some 250 roundings of a float32


def digest(tree: Any) -> str:
    """A hash of all that is exact, such as shapes and whole numbers. Then a word for each array
    of real numbers, with randomly weighted sums of its values, and how far each may be off."""
    exact, words = hashlib.sha256(), []
    for leaf in jax.tree.leaves(tree):
        is_key = isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        values = np.asarray(jax.random.key_data(leaf) if is_key else leaf)
        exact.update(str(values.shape).encode())
        if values.dtype.kind == "c":
            values = np.stack([values.real, values.imag])
        if jnp.issubdtype(values.dtype, jnp.floating):
            for kind in (np.isnan, np.isposinf, np.isneginf):
                exact.update(np.flatnonzero(kind(values)).astype("<i8").tobytes() + b";")
            words.append(base64.b64encode(_sums(values).astype("<f8").tobytes()).decode())
        else:
            exact.update(values.astype(values.dtype.newbyteorder("<")).tobytes())
    return " ".join([exact.hexdigest(), *words])


def agree(first: str, second: str) -> bool:
    """Whether the arrays behind two digests differ by rounding at most."""
    (exact, *words), (other, *others) = first.split(), second.split()
    if exact != other or len(words) != len(others):
        return False
    for pair in zip(words, others, strict=True):
        ours, theirs = (np.frombuffer(base64.b64decode(word), "<f8") for word in pair)
        if np.abs(ours - theirs)[:-1].max() > max(ours[-1], theirs[-1]):
            return False
    return True


def same(first: Any, second: Any) -> bool:
    """Whether two trees of arrays hold exactly the same."""
    ours, theirs = jax.tree.leaves(first), jax.tree.leaves(second)
    pairs = zip(ours, theirs, strict=False)
    return len(ours) == len(theirs) and all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)


def _sums(values: np.ndarray) -> Float[np.ndarray, " sums+1"]:
    """With random signs, rounding errors add up no faster than the values do."""
    flat, random = values.reshape(-1), np.random.RandomState(0)
    sums, squares = np.zeros(_SUMS), 0.0
    for start in range(0, flat.size, _AT_ONCE):
        part = np.nan_to_num(flat[start : start + _AT_ONCE].astype(float), posinf=0, neginf=0)
        drawn = random.uniform(-1, 1, part.size)
        weighted = part * (drawn + np.sign(drawn))
        sums += np.bincount(np.arange(part.size) % _SUMS, weighted, _SUMS)
        squares += float(weighted @ weighted)
    rounding = float(jnp.finfo(values.dtype).eps)  # type: ignore[no-untyped-call]
    tolerance = max(_TOLERANCE, 4 * rounding)
    return np.append(sums, tolerance * np.sqrt(squares / np.clip(flat.size, 1, _SUMS)))
