"""Prints and breakpoints of a user's code under Ray, where it has no terminal to itself."""

import contextlib
import io
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn, TextIO

from search_spaces.errors import SweepError, is_users_file

_REMEMBERED_PRINTS = 100_000


@contextlib.contextmanager
def intercepted(printed: list[str]) -> Iterator[None]:
    """Prints go to `printed`, and a debugger ends the block with a `SweepError`."""
    theirs = sys.stdin, sys.stdout, sys.stderr, sys.breakpointhook
    keyboard = _NoKeyboard()
    # Libraries warn on stderr, which only the user's own lines should be taken from.
    out, err = _Catcher(sys.stdout, printed, False), _Catcher(sys.stderr, printed, True)
    sys.stdin, sys.stdout, sys.stderr, sys.breakpointhook = keyboard, out, err, keyboard.stop
    try:
        yield
    except BaseException:
        if keyboard.refusal is None:
            raise
    finally:
        sys.stdin, sys.stdout, sys.stderr, sys.breakpointhook = theirs
        out.release()
        err.release()
    if keyboard.refusal:  # whatever has become of the exception, in a callback of JAX for one
        raise SweepError(keyboard.refusal)


class FirstPrints:
    """Every worker runs the user's code, and traces it several times."""

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def among(self, printed: Iterable[str]) -> list[str]:
        new = [text for text in dict.fromkeys(printed) if hash(text) not in self._seen]
        if len(self._seen) < _REMEMBERED_PRINTS:
            self._seen.update(map(hash, new))
        return new


class _Refused(BaseException):
    """Not an `Exception`, which would be taken for a fault of the run, and tried again."""


class _NoKeyboard(io.TextIOBase):
    """Whatever starts it, a debugger reads from stdin."""

    refusal: str | None = None

    def readline(self, size: int | None = -1, /) -> NoReturn:
        files = (frame for frame in traceback.extract_stack() if frame.filename.endswith(".py"))
        self._refuse([frame for frame in files if is_users_file(frame.filename)])

    def stop(self, *_: object, **__: object) -> NoReturn:
        """`breakpoint()`, which may stand in a built-in model too."""
        self._refuse(traceback.extract_stack()[:-1])

    def _refuse(self, theirs: list[traceback.FrameSummary]) -> NoReturn:
        where = f"{Path(theirs[-1].filename).name}, line {theirs[-1].lineno}: " if theirs else ""
        self.refusal = (
            f"{where}a breakpoint needs the terminal, which Ray's workers do not have. Add "
            "--local, or local=True to run_sweep, to train in this process and stop there."
        )
        raise _Refused


class _Catcher:
    """Stands in for a stream. One print is all that is written until a write ends a line."""

    def __init__(self, stream: TextIO, printed: list[str], only_users: bool) -> None:
        self._stream, self._printed, self._only_users = stream, printed, only_users
        self._begun = ""
        self._released = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        writer = sys._getframe(1).f_code.co_filename
        if self._released or (self._only_users and not is_users_file(writer)):
            return self._stream.write(text)
        self._begun += text
        if text.endswith("\n"):
            self._end_print()
        return len(text)

    def release(self) -> None:
        """A logger may have kept this object, and goes on writing to it."""
        self._end_print()
        self._released = True

    def _end_print(self) -> None:
        if self._begun:
            self._printed.append(self._begun.removesuffix("\n"))
        self._begun = ""
