"""What passes between the driver and its controller.

The driver sends a `Start`, and answers each `Placement` with a job, or None when none is left.
"""

import contextlib
import pickle
import socket
from collections.abc import Iterator
from typing import Any, NamedTuple

from orchestrator.hosts.placement import Execution


class Start(NamedTuple):
    name: str
    payload_bytes: int
    execution: Execution
    hang_seconds: float


class Pulse:
    """Tune's loop turns, and Ray answers."""


class Finished:
    """No job is left."""


def received(connection: socket.socket) -> Iterator[Any]:
    """Messages until the other end closes, which may be in the middle of one."""
    ends = EOFError, OSError, pickle.UnpicklingError
    with contextlib.suppress(*ends), connection.makefile("rb") as stream:
        while True:
            yield pickle.load(stream)
