"""A run's state as bytes: a SHA-256 digest, then MessagePack. Nothing is unpickled."""

import hashlib
from typing import Any

import jax
import numpy as np
from flax import serialization

from trainers.step import State

_DIGEST_BYTES = hashlib.sha256().digest_size
_SUMMED_SINCE = "summed_since"


class CheckpointError(ValueError):
    """The bytes are not this run's state at this step."""


def to_bytes(run_id: str, state: State, summed_since: int | None = None) -> bytes:
    """`summed_since` is the step after which `train_sums` began, if that is off the cadence."""
    noted = {} if summed_since is None else {_SUMMED_SINCE: summed_since}
    body = serialization.to_bytes({"run_id": run_id, "state": state} | noted)
    return hashlib.sha256(body).digest() + body


def summed_since(data: bytes) -> int | None:
    """Of a sound checkpoint, as `to_bytes` was given it."""
    step: int | None = serialization.msgpack_restore(data[_DIGEST_BYTES:]).get(_SUMMED_SINCE)
    return step


def from_bytes(data: bytes, run_id: str, step: int, like: State) -> State:
    """`like` gives the shapes and types, which Flax does not check."""
    stored = unpacked(data, run_id, step)
    if _layout(stored) != _layout(serialization.to_state_dict(like)):
        raise CheckpointError("holds weights of other shapes")
    state: State = serialization.from_state_dict(like, stored)
    return state


def unpacked(data: bytes, run_id: str, step: int) -> dict[str, Any]:
    """The state as nested dicts."""
    digest, body = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:]
    if hashlib.sha256(body).digest() != digest:
        raise CheckpointError("is truncated or damaged")
    stored = serialization.msgpack_restore(body)
    if stored["run_id"] != run_id:
        raise CheckpointError(f"belongs to run {stored['run_id']}")
    state: dict[str, Any] = stored["state"]
    if state["step"] != step:
        raise CheckpointError(f"holds step {state['step']}")
    return state


def _layout(tree: object) -> object:
    return jax.tree.map(lambda leaf: (leaf.shape, np.dtype(leaf.dtype).name), tree)
