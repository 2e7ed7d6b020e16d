"""A new run's first state, from the checkpoint of a run whose optimizer may be another."""

from typing import Any

import numpy as np
from flax import serialization
from flax.traverse_util import empty_node, flatten_dict, unflatten_dict

from trainers import checkpoint
from trainers.checkpoint import CheckpointError
from trainers.step import State

_MODEL = ("params", "batch_stats")
_COUNT, _SECOND_MOMENT = "count", "nu"

Path = tuple[str, ...]


def check_fit(stored: dict[str, Any], like: State) -> None:
    """`stored` is from `checkpoint.unpacked`. `like` need only have shapes."""
    wanted = serialization.to_state_dict(like)
    theirs, ours = (
        {
            name: leaf.shape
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


def continued(
    data: bytes, parent_id: str, step: int, initial: State, recount: bool = False
) -> State:
    """`recount` makes Adam's count the step, which is what the id of a format-2 run stands for."""
    stored = checkpoint.unpacked(data, parent_id, step)
    check_fit(stored, initial)
    state = serialization.to_state_dict(initial)
    state |= {part: stored[part] for part in ("step", *_MODEL)}
    state["optimizer"] = _carried_over(
        stored["optimizer"], state["optimizer"], step, step if recount else adam_steps(stored) or 0
    )
    resumed: State = serialization.from_state_dict(initial, state)
    return resumed


def adam_steps(stored: dict[str, Any]) -> int | None:
    """How many updates Adam's moments hold. `stored` is from `checkpoint.unpacked`."""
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
