"""From the execution options and the cluster to the resources that each trial gets."""

from collections.abc import Mapping
from dataclasses import dataclass

from search_spaces.errors import InputError

_RESOURCE = {"cpu": "CPU", "gpu": "GPU", "tpu": "TPU"}


@dataclass(frozen=True)
class Execution:
    """Where and how runs train. None of it changes which runs they are."""

    address: str | None = None
    device: str | None = None
    runs_per_trial: int | None = None
    max_concurrent: int | None = None


@dataclass(frozen=True)
class Placement:
    device: str
    cores: int  # per trial
    concurrent: int

    @property
    def resources(self) -> dict[str, float]:
        return {_RESOURCE[self.device]: 1, "CPU": self.cores}

    def __str__(self) -> str:
        return f"{self.device}, up to {self.concurrent} trials at a time"


def place(execution: Execution, available: Mapping[str, float]) -> Placement:
    present = [device for device, resource in _RESOURCE.items() if available.get(resource, 0) >= 1]
    device = execution.device or present[-1]
    if device not in present:
        raise InputError(f"--device {device}: Ray finds none. It has: {', '.join(present)}.")
    slots = int(available[_RESOURCE[device]])
    return Placement(device, 1, min(slots, execution.max_concurrent or slots))
