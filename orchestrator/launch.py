"""Running a sweep or a scorecard from Python."""

import inspect
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Set
from typing import IO, Any

from analysis.stats.scorecard import Scorecard, load_scorecard
from analysis.store.results import Results, load
from orchestrator.driver.main_loop import Outcome
from orchestrator.running import Request, run_request
from orchestrator.scorecard_running import ScorecardRequest, run_tests
from orchestrator.terminal.commands import exit_statuses
from orchestrator.terminal.text import make_console
from search_spaces.errors import InputError, SweepError, suggest
from search_spaces.user_code.cells import MAIN
from search_spaces.user_code.importing import UserCode
from search_spaces.user_code.inline import InlineCode

Location = str | os.PathLike[str]


def run_sweep(
    sweep: Location | Mapping[str, Any] | None = None,
    *,
    from_store: Location | None = None,
    write_files: Location | None = None,
    scale: str | None = None,
    data: Location | None = None,
    overrides: Mapping[str, Any] | None = None,
    confirm: int | None = None,
    out: Location | None = None,
    reuse: Location | Iterable[Location] = (),
    accept_code: bool = False,
    dry_run: bool = False,
    estimate: bool = False,
    list_sweeps: bool = False,
    local: bool = False,
    address: str | None = None,
    device: str | None = None,
    devices_per_run: int | None = None,
    runs_per_trial: int | None = None,
    max_concurrent: int | None = None,
    no_dashboard: bool = False,
    plain_kernels: bool = False,
) -> Results | Any:  # not `| None`, which every typed caller would have to rule out
    """Run, resume or extend a sweep as `icl-sweep run` does, and return its results.

    `sweep` is a built-in name, a file, or a dict of what a file would hold. `overrides` are
    `--set`. Either may hold a class itself, where a file has MODULE:CLASS. `from_store` is `--from`
    and `list_sweeps` is `--list`. `reuse` is a store or several. What only looks, such as a dry
    run, returns None.

    Bad input raises `InputError`; a failed run or store, `SweepError`. With `local`, the runs train
    in this process, and an error in one is raised as it is.
    """
    inline = InlineCode()
    stores = [reuse] if isinstance(reuse, str | os.PathLike) else reuse
    request = Request(
        sweep=_as_yaml(sweep, inline) if isinstance(sweep, Mapping) else _text(sweep),
        from_store=_text(from_store),
        write_files=_text(write_files),
        scale=scale,
        data=_text(data),
        sets=[f"{key}={_as_yaml(value, inline)}" for key, value in (overrides or {}).items()],
        confirm=confirm,
        out=_text(out),
        reuse=[os.fspath(store) for store in stores],
        accept_code=accept_code,
        dry_run=dry_run,
        estimate=estimate,
        list_sweeps=list_sweeps,
        local=local,
        address=address,
        device=device,
        devices_per_run=1 if devices_per_run is None else devices_per_run,
        runs_per_trial=runs_per_trial,
        max_concurrent=max_concurrent,
        no_dashboard=no_dashboard,
        plain_kernels=plain_kernels,
    )
    outcome = (_run_here if local else _run_apart)(request, inline.code)
    if outcome and outcome.failures:
        raise SweepError("\n".join(f"Failed {failure}" for failure in outcome.failures))
    return load(outcome.location) if outcome else None


def run_scorecard(
    model: type | str | None = None,
    *,
    scale: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    confirm: int | None = None,
    out: Location | None = None,
    reuse: Location | Iterable[Location] = (),
    train_baselines: bool = False,
    accept_code: bool = False,
    dry_run: bool = False,
    estimate: bool = False,
    local: bool = False,
    address: str | None = None,
    device: str | None = None,
    devices_per_run: int = 1,
    runs_per_trial: int | None = None,
    max_concurrent: int | None = None,
    no_dashboard: bool = False,
    plain_kernels: bool = False,
) -> Scorecard | Any:
    """Do what `icl-sweep scorecard` does, for a class or for MODULE:CLASS, and return the scores.

    `overrides` are `--set`. Errors are as from `run_sweep`, but a test that the model fails raises
    none: `failures` has a line for it. A dry run returns None.
    """
    if not (model is None or isinstance(model, str) or inspect.isclass(model)):
        raise InputError(
            f"Give the class {type(model).__name__} itself, and its fields as overrides, such as "
            "{'model.options.kernel': 9}."
        )
    inline = InlineCode()
    name = _plain(model, inline)
    folders = [reuse] if isinstance(reuse, str | os.PathLike) else reuse
    shared = Request(
        sweep=None,
        from_store=None,
        write_files=None,
        scale=scale,
        data=None,
        sets=[f"{key}={_as_yaml(value, inline)}" for key, value in (overrides or {}).items()],
        confirm=confirm,
        out=_text(out),
        reuse=[os.fspath(folder) for folder in folders],
        accept_code=accept_code,
        dry_run=dry_run,
        estimate=estimate,
        list_sweeps=False,
        local=local,
        address=address,
        device=device,
        devices_per_run=devices_per_run,
        runs_per_trial=runs_per_trial,
        max_concurrent=max_concurrent,
        no_dashboard=no_dashboard,
        plain_kernels=plain_kernels,
    )
    request = ScorecardRequest(name, train_baselines, shared)
    outcome = (_run_here if local else _run_apart)(request, inline.code)
    return load_scorecard(outcome.location) if outcome else None


def _text(location: Location | None) -> str | None:
    return None if location is None else os.fspath(location)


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
        f"A {kind} cannot be the value of a setting. Give a number, a word or a list. For a model "
        f"or a task, give the class {kind} itself, and its fields under model.options or "
        "task.options."
    )


def _run_here(
    request: Request | ScorecardRequest, code: UserCode, owns_process: bool = False
) -> Outcome | None:
    with code.importable():
        if isinstance(request, ScorecardRequest):
            return run_tests(request, make_console(plain=True), owns_process=owns_process)
        return run_request(request, make_console(plain=True), owns_process=owns_process)


def _run_apart(request: Request | ScorecardRequest, code: UserCode) -> Outcome | None:
    """In a process of its own, because checking a sweep starts JAX, which cannot be undone. Here it
    would either take the workers' accelerators, or leave the caller with the CPU for good."""
    with tempfile.TemporaryFile(buffering=0) as exchange:
        pickle.dump((request, code), exchange)
        with subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", __name__, str(exchange.fileno())],
            stdout=subprocess.PIPE,  # a notebook shows only what goes through `sys.stdout`
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            pass_fds=[exchange.fileno()],
        ) as process:
            assert process.stdout is not None
            try:
                for line in process.stdout:
                    print(line, end="", flush=True)
            except KeyboardInterrupt:
                process.send_signal(signal.SIGINT)
                print(process.communicate()[0], end="")  # while the workers save their runs
                raise
        if process.returncode:
            raise SweepError(f"The sweep ended with status {process.returncode}.")
        exchange.seek(0)
        answer: Outcome | Exception | None = pickle.load(exchange)
    if isinstance(answer, Exception):
        raise answer
    return answer


def _answer(exchange: IO[bytes]) -> None:
    """The other side of `_run_apart`, which finds the answer in the place of its request."""
    exchange.seek(0)
    request, code = pickle.load(exchange)
    answer: Outcome | Exception | None
    with exit_statuses():
        try:
            answer = _run_here(request, code, owns_process=True)
        except (InputError, SweepError) as error:
            answer = error
    exchange.seek(0)
    pickle.dump(answer, exchange)


if __name__ == "__main__":
    with open(int(sys.argv[1]), "r+b") as inherited:
        _answer(inherited)
