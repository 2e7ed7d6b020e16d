"""Running a sweep from Python."""

import inspect
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Set
from typing import Any, Literal, overload

from analysis.store.results import Results, load
from search_spaces.errors import InputError, SweepError, suggest
from search_spaces.user_code.finding import CODE_PATH
from search_spaces.user_code.importing import write_files
from search_spaces.user_code.inline import MAIN, InlineCode

_ERROR, _RESULTS = "Error: ", "Results "

SweepSource = str | os.PathLike[str] | Mapping[str, Any]


@overload
def run_sweep(sweep: SweepSource, *, dry_run: Literal[True], **options: Any) -> None: ...
@overload
def run_sweep(sweep: SweepSource, **options: Any) -> Results: ...
def run_sweep(  # type: ignore[misc]
    sweep: SweepSource,
    *,
    scale: str | None = None,
    data: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    confirm: int | None = None,
    out: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    accept_code: bool = False,
    address: str | None = None,
    device: str | None = None,
    devices_per_run: int | None = None,
    runs_per_trial: int | None = None,
    max_concurrent: int | None = None,
) -> Results | None:
    """Run, resume or extend a sweep as the command does, and return its results.

    `sweep` is a built-in name, a file, or a dict of what a file would hold. `overrides` are
    `--set`. Either may hold a class itself, where a file has MODULE:CLASS. A dry run prints the
    plan and returns None. Bad input raises `InputError`; a failed run or store, `SweepError`.
    """
    code = InlineCode()
    named = _as_yaml(sweep, code) if isinstance(sweep, Mapping) else os.fspath(sweep)
    flags = {
        "scale": scale,
        "data": data,
        "confirm": confirm,
        "out": out,
        "address": address,
        "device": device,
        "devices-per-run": devices_per_run,
        "runs-per-trial": runs_per_trial,
        "max-concurrent": max_concurrent,
    }
    arguments = [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
    arguments += [f"--set={key}={_as_yaml(each, code)}" for key, each in (overrides or {}).items()]
    arguments += ["--dry-run"] * dry_run + ["--accept-code"] * accept_code
    with tempfile.TemporaryDirectory(prefix="icl-sweep-code-") as folder:
        write_files(code.code.local, folder)
        printed = _follow([*arguments, "--", named], [folder])
    if dry_run:
        return None
    chosen = next(line.removeprefix(_RESULTS) for line in printed if line.startswith(_RESULTS))
    return load(chosen.strip() if out is None else out)


def _as_yaml(value: object, code: InlineCode) -> str:
    return json.dumps(_plain(value, code), ensure_ascii=False)


def _plain(value: Any, code: InlineCode) -> Any:
    """`value` as a sweep file could hold it."""
    if isinstance(value, str) and value.startswith(f"{MAIN}:"):
        defined, name = vars(sys.modules[MAIN]), value.partition(":")[2]
        if not callable(defined.get(name)):
            own = [key for key, each in defined.items() if inspect.isclass(each)]
            raise InputError(f"{value}: is not defined. {suggest(name, own) if own else ''}")
        value = defined[name]
    match value:
        case None | bool() | int() | float() | str():
            return value
        case Mapping():
            return {str(key): _plain(each, code) for key, each in value.items()}
        case list() | tuple() | range():
            return [_plain(each, code) for each in value]
        case Set():
            return sorted((_plain(each, code) for each in value), key=str)
        case os.PathLike():
            return os.fspath(value)
    if inspect.isclass(value) or inspect.isfunction(value):
        return code.name(value)
    if hasattr(value, "tolist"):
        return _plain(value.tolist(), code)
    kind = type(value).__name__
    raise InputError(
        f"A {kind} is no value for a setting. Give a number, a word or a list. For a model or a "
        f"task, give the class {kind} itself, and its fields under model.options or task.options."
    )


def _follow(arguments: list[str], code_folders: list[str]) -> list[str]:
    """A process of its own keeps Ray's settings, signals and devices out of the caller's."""
    environment = os.environ | {
        CODE_PATH: os.pathsep.join([*code_folders, os.environ.get(CODE_PATH, "")]),
        "PYTHONIOENCODING": "utf-8",
        "TTY_COMPATIBLE": "0",  # Jupyter asks for colour, which Rich takes for a terminal
    }
    with subprocess.Popen(
        [sys.executable, "-P", "-u", "-m", "orchestrator.sweep", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env=environment,
    ) as process:
        assert process.stdout is not None
        lines = []
        try:
            for line in process.stdout:
                print(line, end="", flush=True)
                lines.append(line)
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)
            print(process.communicate()[0], end="")  # while the workers save their runs
            raise
    if process.returncode:
        _, found, error = "".join(["\n", *lines]).rpartition(f"\n{_ERROR}")
        message = error if found else "".join(line for line in lines if line.startswith("Failed"))
        kind = InputError if process.returncode == 2 else SweepError
        raise kind(message.strip() or f"The sweep ended with status {process.returncode}.")
    return lines
