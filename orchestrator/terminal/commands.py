"""What all commands share: their look, and one message and exit status for each way to end."""

import bdb
import contextlib
import gc
import signal
import sys
from collections.abc import Callable, Iterator

import typer

from orchestrator.signals import Stopped, abandon_background, stop_on_signals
from search_spaces.errors import InputError, SweepError
from search_spaces.printing import printable

# At Python's 700, a tenth of a command's start goes on looking through JAX's modules for garbage.
_OBJECTS_PER_COLLECTION = 50_000


def make_app(description: str | None = None) -> typer.Typer:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # for ASCII terminals
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    return typer.Typer(
        help=description,
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def run_alone(command: Callable[..., None]) -> None:
    app = make_app()
    app.command()(command)
    app()


@contextlib.contextmanager
def exit_statuses() -> Iterator[None]:
    stop_on_signals()
    try:
        yield
    except (InputError, SweepError) as error:
        print(f"Error: {printable(error)}", file=sys.stderr)
        _exit(2 if isinstance(error, InputError) else 1)
    except bdb.BdbQuit:
        print("Stopped in the debugger. Run the same command to carry on.", file=sys.stderr)
        _exit(1)
    except KeyboardInterrupt as error:
        print("Stopped. Run the same command to carry on.", file=sys.stderr)
        _exit(128 + (error.number if isinstance(error, Stopped) else signal.SIGINT))


def _exit(status: int) -> None:
    abandon_background(status)
    sys.exit(status)
