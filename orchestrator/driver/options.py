"""Checks of the execution options that need no Ray."""

import re
from collections.abc import Iterable

from orchestrator.hosts.placement import RESOURCES, Execution
from search_spaces.errors import InputError, suggest
from search_spaces.search.plan import Run


def check_options(execution: Execution, runs: Iterable[Run]) -> None:
    device, address, devices = execution.device, execution.address, execution.devices_per_run
    if device is not None and device not in RESOURCES:
        hint = "Did you mean gpu?" if device == "cuda" else suggest(device, RESOURCES)
        raise InputError(f"--device: {device} is unknown. {hint}")
    if address is not None and not re.fullmatch(r"auto|[^/\s]+:\d+", address):
        raise InputError(
            f"--address (or RAY_ADDRESS) {address}: give auto or the head's HOST:PORT, such as "
            "10.0.0.2:6379, on a machine of the cluster."
        )
    for size in sorted({run.settings.batch_size for run in runs}):
        if size % devices:
            raise InputError(
                f"--devices-per-run {devices}: does not divide batch_size, which is {size}. "
                "Each device takes an equal share of the batch; change one of the two."
            )
