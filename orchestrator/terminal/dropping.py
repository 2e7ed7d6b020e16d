"""What `drop` says before it deletes anything."""

from collections.abc import Iterator

from analysis.stats.wording import counted
from orchestrator.driver.dropping import Drop
from orchestrator.terminal.sizes import file_size
from orchestrator.terminal.text import field, run_label


def describe_drop(drop: Drop) -> Iterator[str]:
    yield field("Sweep", drop.sweep.caption())
    runs, size = counted(len(drop.files), "run"), file_size(drop.size)
    if not drop.forgets:
        old = counted(len(drop.checkpoints), "old checkpoint")
        yield field("Deletes", f"{old} of {runs}: {size}")
        yield field("Keeps", "every score, and the checkpoint that each run would resume from")
        return
    for run_id, files in drop.files.items():
        row = drop.rows[run_id]
        state = f"{row['status']} at step {row['last_step'] or 0:,}"
        held = f"{counted(len(files), 'file')}, {file_size(sum(files.values()))}"
        yield field("Run", f"{run_id} ({run_label(drop.sweep, row)}): {state}; {held}")
    yield field("Deletes", f"the scores, checkpoints and training record of {runs}: {size}")
    yield field("Then", "the sweep trains them again. Until it has, its verdicts are provisional")
