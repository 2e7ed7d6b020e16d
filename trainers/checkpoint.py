"""A run's state as bytes, and back into the same run or into a new one.

The bytes are a SHA-256 digest, then MessagePack. Nothing is unpickled.
"""

import hashlib
from typing import Any

import jax
import numpy as np
from flax import serialization
from flax.traverse_util import empty_node, flatten_dict, unflatten_dict

from trainers.step import State

_DIGEST_BYTES = hashlib.sha256().digest_size
_SUMMED_SINCE = "summed_since"

_MODEL = ("params", "batch_stats")
_COUNT, _SECOND_MOMENT = "count", "nu"

Path = tuple[str, ...]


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


def check_fit(stored: dict[str, Any], like: State) -> None:
    """`stored` is from `unpacked`. `like` need only have shapes."""
    wanted = serialization.to_state_dict(like)
    theirs, ours = (
        {
            name: f"{leaf.shape}{' and complex' * np.iscomplexobj(leaf)}"
            for name, leaf in flatten_dict({part: state[part] for part in _MODEL}, sep="/").items()
        }
        for state in (stored, wanted)
    )
    for name in ours | theirs:
        if theirs.get(name) != ours.get(name):
            raise CheckpointError(
                f"does not fit: {name} is {theirs.get(name, 'absent')} there, "
                f"and {ours.get(name, 'absent')} here"
            )


def warm_start(
    data: bytes, parent_id: str, step: int, initial: State, recount: bool = False
) -> State:
    """A new run's first state, from the checkpoint of a run whose optimizer may be another.

    `recount` makes Adam's count the step, which is what the id of a format-2 run stands for.
    """
    stored = unpacked(data, parent_id, step)
    check_fit(stored, initial)
    state = serialization.to_state_dict(initial)
    state |= {part: stored[part] for part in ("step", *_MODEL)}
    state["optimizer"] = _carried_over(
        stored["optimizer"], state["optimizer"], step, step if recount else adam_steps(stored) or 0
    )
    resumed: State = serialization.from_state_dict(initial, state)
    return resumed


def adam_steps(stored: dict[str, Any]) -> int | None:
    """How many updates Adam's moments hold. `stored` is from `unpacked`."""
    leaves = flatten_dict(stored["optimizer"])
    links = (link for link, name in map(_split, leaves) if name[0] == _SECOND_MOMENT)
    return next((int(leaves[*link, _COUNT]) for link in links), None)


def _carried_over(theirs: dict[str, Any], fresh: dict[str, Any], step: int, of_adam: int) -> Any:
    """Moments are matched by name, since decay and clipping move them along Optax's chain.

    The schedule's count is the step. Adam's stays with its moments, since it corrects for how new
    they are.
    """
    stored = {_split(path)[1]: leaf for path, leaf in flatten_dict(theirs).items()}
    leaves = flatten_dict(fresh, keep_empty_nodes=True)
    arrays = {path: _split(path) for path, leaf in leaves.items() if leaf is not empty_node}
    afresh = {link for link, name in arrays.values() if name not in stored}
    counts = {link: of_adam for link, name in arrays.values() if name[0] == _SECOND_MOMENT}
    for path, (link, name) in arrays.items():
        if link not in afresh:
            leaves[path] = np.int32(counts.get(link, step)) if name == (_COUNT,) else stored[name]
    return unflatten_dict(leaves)


def _split(path: Path) -> tuple[Path, Path]:
    """The place in the chain, and the name within that link."""
    depth = next((index for index, part in enumerate(path) if not part.isdigit()), len(path))
    return path[:depth], path[depth:]
