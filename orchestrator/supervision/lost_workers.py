"""Whether the workers that a trial has lost are its runs' fault."""

from collections.abc import Set
from dataclasses import dataclass, field

from orchestrator.supervision.hangs import HANG_SECONDS

# Preemption may take any number of hosts, but a run that kills each worker must end.
LOSSES_WITHOUT_PROGRESS = 5


@dataclass(frozen=True)
class Loss:
    nodes: Set[str]  # the hosts that the worker needed
    details: str
    said: str | None = None  # the reason, if the worker gave up by itself
    hung_for: float | None = None  # seconds

    def warning(self, run_ids: list[str]) -> str:
        why = f" ({self.said})" if self.said else ""
        after = "" if self.hung_for is None else f" after {self.hung_for:.0f} s without progress"
        return (
            f"Lost the worker of run {', '.join(run_ids)}{why}{after}; it resumes from its last "
            "checkpoint in another process."
        )


@dataclass
class Losses:
    """Those since a trial's last checkpoint.

    Ray may learn of a host's end a minute after its worker's, so a loss is judged when asked.
    """

    each: list[Loss] = field(default_factory=list)

    def counted(self, live_nodes: Set[str]) -> int:
        return sum(loss.nodes <= live_nodes for loss in self.each)

    def error(self) -> str:
        last = self.each[-1]
        if last.said:
            cause = f"The last one said: {last.said}"
        elif last.hung_for is not None:
            cause = f"The last made no progress. If it was only slow, raise {HANG_SECONDS}."
        else:
            cause = "It may be out of memory."
        lost = f"It lost {LOSSES_WITHOUT_PROGRESS} workers without reaching a checkpoint."
        return f"{last.details}\n{lost} {cause}"
