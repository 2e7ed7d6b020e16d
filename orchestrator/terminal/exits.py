"""Turning errors and signals into one message and an exit status."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from types import FrameType

from analysis.store.outages import stop_waiting
from search_spaces.errors import InputError, SweepError
from search_spaces.printing import printable

# A closed terminal sends SIGHUP, and SLURM's warning is SIGUSR1.
STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)


class Stopped(KeyboardInterrupt):
    """A signal, which stops a sweep the way Ctrl-C does."""

    def __init__(self, number: int) -> None:
        self.number = number


def _on_signal(number: int, frame: FrameType | None) -> None:
    for stopping in STOPPING_SIGNALS:
        signal.signal(stopping, _on_repeated_signal)
    if number == signal.SIGHUP:
        _leave_closed_terminal()
    stop_waiting()
    raise Stopped(number)


def _on_repeated_signal(number: int, frame: FrameType | None) -> None:
    """Launchers often pass a signal on twice, which must not cut the last checkpoints short."""
    with contextlib.suppress(OSError):
        os.write(2, b"Stopping; workers are saving their runs.\n")


def _leave_closed_terminal() -> None:
    """Printing to it would raise, in the middle of saving."""
    for output in (1, 2):
        try:
            os.write(output, b"")
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), output)


@contextlib.contextmanager
def exit_statuses() -> Iterator[None]:
    for number in STOPPING_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
            signal.signal(number, _on_signal)
    try:
        yield
    except (InputError, SweepError) as error:
        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt as error:
        print("Stopped. Run the same command to carry on.", file=sys.stderr)
        sys.exit(128 + (error.number if isinstance(error, Stopped) else signal.SIGINT))
