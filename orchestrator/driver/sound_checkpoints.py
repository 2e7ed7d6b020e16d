"""Reading checkpoints that may be damaged, or gone since they were listed."""

from collections.abc import Iterable, Iterator

from analysis.store.files import Store
from analysis.store.layout import checkpoint_file


def sound_checkpoints(
    store: Store, run_id: str, steps: Iterable[int]
) -> Iterator[tuple[int, bytes]]:
    for step in steps:
        from trainers import checkpoint  # a store without any is spared JAX

        data = store.read(checkpoint_file(run_id, step)) or b""
        try:
            checkpoint.unpacked(data, run_id, step)
        except checkpoint.CheckpointError:
            continue
        yield step, data
