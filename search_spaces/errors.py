"""The two errors that reach a user, what they quote of others, and hints for mending input."""

import contextlib
import difflib
import os
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

OWN_PACKAGES = ("analysis", "orchestrator", "search_spaces", "trainers")


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; commands exit with status 2."""


class SweepError(RuntimeError):
    """The storage or the cluster failed. What is stored stays valid; commands exit with 1."""


@contextlib.contextmanager
def errors_from(origin: object) -> Iterator[None]:
    """Says in an `InputError` where the mistake was written."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from error.__cause__


@contextlib.contextmanager
def blame(action: str, *, unless: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Turns what a user's code raises into an `InputError` that says what was being done."""
    try:
        yield
    except unless:
        raise
    except Exception as error:
        raise InputError(f"{action} raised {describe_error(error)}") from error


def describe_error(error: BaseException) -> str:
    """The error on one line, with the last line of the user's code that it came through."""
    theirs = user_frames(error)
    where = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    first, *others = str(error).strip().split("\n")
    if first.endswith("Traceback (most recent call last):") and others:  # JAX quotes a callback's
        first = others[-1]
    return f"{type(error).__name__}: {first}{where}"


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The lines of the user's code that it came through, the innermost last."""
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if is_users_file(frame.filename)]


def is_users_file(file: str) -> bool:
    ours = tuple(str(Path(__file__).parents[1] / package) + os.sep for package in OWN_PACKAGES)
    return not (file.startswith((*ours, "<")) or is_library(file))


def is_library(file: str) -> bool:
    """Whether it came with Python or was installed into it, and so is not a user's to edit."""
    installed = {"site-packages", "dist-packages"}.intersection(Path(file).parts)
    return bool(installed) or Path(file).is_relative_to(Path(os.__file__).parent)


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choices nearest to `word`, or else all that could stand there."""
    choices = sorted(choices)
    if near := nearest(word, choices):
        return f"Did you mean {' or '.join(near)}?"
    return f"Choose from: {', '.join(_in_section(word, choices) or choices)}."


def nearest(word: str, choices: Iterable[str]) -> list[str]:
    """Those of the same name in any section; else, in the word's own section, those that it is
    a part of, or else the one that is spelt most like it."""
    choices, name = sorted(choices), _name(word)
    if same := [choice for choice in choices if _name(choice) == name]:
        return same
    section = _in_section(word, choices)
    if longer := [choice for choice in section or choices if f"_{name}_" in f"_{_name(choice)}_"]:
        return longer
    # A shared section would make any two keys look alike.
    spell = _name if section else str.lower
    spelt = {spell(choice): choice for choice in section or choices}
    return [spelt[match] for match in difflib.get_close_matches(spell(word), spelt, n=1)]


def _name(key: str) -> str:
    return key.lower().rpartition(".")[2]


def _in_section(word: str, choices: list[str]) -> list[str]:
    section = word.lower().rpartition(".")[0]
    return [choice for choice in choices if choice.startswith(f"{section}.")]
