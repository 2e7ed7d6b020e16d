"""`run_request`: the one function behind `icl-sweep run` and `run_sweep`."""

import contextlib
import functools
import os
from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Console

from analysis.store.files import Store
from orchestrator.driver.estimate import estimate
from orchestrator.driver.main_loop import Outcome, drive, rehearse
from orchestrator.driver.original import Original, write_files
from orchestrator.driver.planning import default_out, make_plan
from orchestrator.hosts.placement import Execution
from orchestrator.supervision.restarts import ray_executor
from orchestrator.terminal.display import Display, print_estimate, print_plan
from orchestrator.terminal.text import field
from orchestrator.worker.job import Executor
from search_spaces.errors import InputError
from search_spaces.files.loading import built_in_sweeps, load_sweep, read_sweep
from search_spaces.files.precedence import Draft
from search_spaces.printing import CONFIRM

_SCALE = "ICL_SWEEP_SCALE"


class Request(NamedTuple):
    """The options of `icl-sweep run`. None has a default, so that no caller can lack one."""

    sweep: str | None
    from_store: str | None
    write_files: str | None
    scale: str | None
    data: str | None
    sets: Sequence[str]
    confirm: int | None
    out: str | None
    reuse: Sequence[str]
    accept_code: bool
    dry_run: bool
    estimate: bool
    list_sweeps: bool
    local: bool
    address: str | None
    device: str | None
    devices_per_run: int
    runs_per_trial: int | None
    max_concurrent: int | None
    no_dashboard: bool
    plain_kernels: bool


def run_request(request: Request, console: Console, *, owns_process: bool) -> Outcome | None:
    """Returns None unless the request is to train. `owns_process` says that nothing else runs in
    this process, which may then be set up for training."""
    if request.confirm is not None:
        request = request._replace(sets=[f"{CONFIRM}{request.confirm}", *request.sets])
    if request.list_sweeps:
        for name in built_in_sweeps():
            console.print(f"{name:<20}{load_sweep(name).description}")
        return None
    if request.write_files is not None:
        others = request.sweep or request.data or request.sets or request.out or request.reuse
        if request.from_store is None or others:
            raise InputError("--write-files: goes with --from STORE, and with nothing else.")
        for path in write_files(request.from_store, request.write_files):
            console.print(field("Wrote", path))
        return None

    with executor_for(request, console, owns_process) as executor:
        return carry_out(request, executor, console)


def carry_out(
    request: Request, executor: Executor, console: Console, *, answers: bool = True
) -> Outcome | None:
    """A request to train, or a dry run of one. Its `confirm` has to be among its `sets`."""
    original, draft = _read(request)
    place = request.from_store or default_out(draft)
    store = Store.at(place if request.out is None else request.out)
    planner = functools.partial(
        make_plan,
        draft,
        original=original,
        accept_code=request.accept_code,
        reuse=request.reuse,
    )
    for warning in original.warnings if original else ():
        console.print(field("Warning", warning))
    if not (request.dry_run or request.estimate):
        display = functools.partial(Display, console, local=request.local, answers=answers)
        return drive(
            planner, store, executor, display, lambda why: console.print(field("Waiting", why))
        )
    agenda, warnings = rehearse(planner, store, executor)
    print_plan(agenda, warnings, console)
    if request.estimate:
        predicted = estimate(agenda, executor.execution, executor.own_devices)
        print_estimate(agenda, predicted, console)
    return None


def executor_for(
    request: Request, console: Console, owns_process: bool
) -> contextlib.AbstractContextManager[Executor]:
    execution = Execution.of_options(
        local=request.local,
        address=request.address,
        device=request.device,
        devices_per_run=request.devices_per_run,
        runs_per_trial=request.runs_per_trial,
        max_concurrent=request.max_concurrent,
        no_dashboard=request.no_dashboard,
        plain_kernels=request.plain_kernels,
    )
    if not request.local:
        return ray_executor(execution, console.print)
    from orchestrator.worker.local import local_executor  # under Ray, JAX may never be needed

    dry_run = request.dry_run or request.estimate
    return local_executor(execution, owns_process=owns_process, dry_run=dry_run)


def _read(request: Request) -> tuple[Original | None, Draft]:
    """The store that the sweep is from, if one, and the sweep."""
    data, sets, usual_scale = request.data, request.sets, os.environ.get(_SCALE)
    if request.from_store is not None:
        if request.sweep is not None or request.scale not in (None, usual_scale):
            raise InputError(
                "--from: the results folder has its own sweep and scale. Leave out the sweep's "
                "name and --scale."
            )
        return Original.open(request.from_store, data, sets, request.accept_code)
    if request.sweep is None:
        raise InputError("Name a sweep, such as arch_compare, or a file. --list shows them all.")
    return None, read_sweep(request.sweep, scale_of(request), data, sets)


def scale_of(request: Request) -> str:
    return request.scale or os.environ.get(_SCALE) or "laptop"
