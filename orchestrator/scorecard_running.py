"""`run_tests`: the one function behind `icl-sweep scorecard` and `run_scorecard`."""

import bdb
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from analysis.stats.scorecard import load_scorecard, not_taken_warnings
from analysis.store import lock
from analysis.store.files import Store
from analysis.store.layout import REPORT
from analysis.store.scorecard import CARD, Card, Test, each_test, read_card, write_card
from orchestrator.driver.main_loop import Outcome
from orchestrator.driver.newcomer import (
    Newcomer,
    check_is_fair,
    check_newcomer,
    check_stores,
    find_newcomer,
    settings_not_taken,
    with_named_files,
)
from orchestrator.driver.planning import check_location, out_named, refuse_clutter
from orchestrator.driver.step_times import time_steps
from orchestrator.errors import in_full, storage_errors
from orchestrator.running import Request, carry_out, executor_for, scale_of
from orchestrator.supervision.restarts import RayExecutor
from orchestrator.terminal.text import field
from search_spaces.errors import InputError, SweepError, describe_error
from search_spaces.files.loading import load_sweep
from search_spaces.printing import CONFIRM
from search_spaces.settings.run import ARCH
from search_spaces.settings.sweep import as_typed
from search_spaces.tasks.scorecard import TESTS

SMOKE = "smoke"
# A wheel has published/scorecard in the first place. A folder in it is named after its scale.
_BASELINES = Path(__file__).parent / "baselines", Path(__file__).parents[1] / "published/scorecard"


class ScorecardRequest(NamedTuple):
    model: str | None  # None for the baselines alone
    train_baselines: bool
    # What every test gets. It names no sweep, and its `out` and `reuse` are scorecards' folders.
    shared: Request


def published_baselines(scale: str) -> Store | None:
    found = (each / scale for each in _BASELINES if (each / scale / CARD).exists())
    return next(map(Store.at, found), None)


def run_tests(request: ScorecardRequest, console: Console, *, owns_process: bool) -> Outcome | None:
    """Returns None unless the request is to train."""
    shared = _completed(request.shared)
    newcomer = None if request.model is None else find_newcomer(request.model)
    name = re.sub(r".*:", "", newcomer.arch) if newcomer else "baselines"
    usual = out_named(f"scorecard-{name}-{shared.scale}")
    folder = Store.at(usual if shared.out is None else shared.out)
    if newcomer:
        newcomer = with_named_files(newcomer, each_test(folder)[0], scale_of(shared), shared.sets)
    with (
        storage_errors(folder),
        newcomer.code.importable() if newcomer else contextlib.nullcontext(),
    ):
        others = _reused_folders(shared, request.train_baselines)
        return _Tests(shared, newcomer, folder, others, console, owns_process).run()


def _completed(shared: Request) -> Request:
    """At smoke scale, starting Ray for each test would take longer than all the rest."""
    scale = scale_of(shared).lower()
    wants_ray = shared.address or os.environ.get("RAY_ADDRESS") or shared.max_concurrent
    confirm = [] if shared.confirm is None else [f"{CONFIRM}{shared.confirm}"]
    local = shared.local or (scale == SMOKE and not wants_ray)
    return shared._replace(scale=scale, sets=[*confirm, *shared.sets], confirm=None, local=local)


def _reused_folders(shared: Request, train_baselines: bool) -> list[Store]:
    folders = list(map(Store.at, shared.reuse))
    for each in (each for each in folders if read_card(each) is None):
        raise InputError(f"--reuse {each.location}: no {CARD} here. Give a scorecard's folder.")
    published = None if train_baselines else published_baselines(scale_of(shared))
    return [*folders, *filter(None, [published])]


class _Tests:
    def __init__(
        self,
        shared: Request,
        newcomer: Newcomer | None,
        folder: Store,
        others: Sequence[Store],
        console: Console,
        owns_process: bool,
    ) -> None:
        self._shared, self._newcomer, self._folder, self._others = shared, newcomer, folder, others
        self._console, self._owns_process = console, owns_process
        self._writes = not (shared.dry_run or shared.estimate)
        self._tests, self._scale = each_test(folder), scale_of(shared)
        self._usual = load_sweep(self._tests[0].sweep, self._scale)
        self._baselines = self._usual.values_of(ARCH)

    def run(self) -> Outcome | None:
        not_taken = self._check()
        arch = self._newcomer.arch if self._newcomer else None
        card = read_card(self._folder) or Card()
        if card.newcomer != arch:
            card = Card(newcomer=arch)
        card.not_taken = not_taken
        for warning in not_taken_warnings(card):
            self._console.print(field("Warning", warning))
        if self._shared.accept_code:  # an edit that changes no result may well change the speed
            card.times = None
        with self._page_at_the_end():
            for number, test in enumerate(self._tests, start=1):
                card.failures.pop(test.name, None)
                self._save(card)
                self._console.print(f"\nTest {number} of {len(self._tests)}: {test.title}")
                if cause := self._run_test(test):
                    card.failures[test.name] = cause
            self._save(card)
            if not self._writes:
                return None
            if card.times and card.times.plain_kernels != self._shared.plain_kernels:
                card.times = None
            if self._newcomer and card.times is None:
                self._time(card, self._newcomer)
                self._save(card)
        return self._conclude()

    def _check(self) -> list[str]:
        """Returns the settings that would reach only the baselines."""
        check_location(self._folder)
        lock.refuse_if_published(self._folder, "Give a new folder with --out.")
        sweeps = {}
        for test in self._tests:
            sweeps[test] = load_sweep(test.sweep, self._scale, sets=self._sets(self._newcomer))
            check_is_fair(sweeps[test], self._shared.sets)
        check_stores(self._folder, sweeps, self._newcomer, self._shared.accept_code)
        if CARD not in (names := self._folder.names()):
            refuse_clutter(self._folder, [name for name in names if name not in (*TESTS, REPORT)])
        if not (newcomer := self._newcomer):
            return []
        sweep = sweeps[self._tests[0]]
        with executor_for(self._shared, self._console, self._owns_process) as executor:
            executor.check(lambda: check_newcomer(newcomer, sweep, self._baselines))
            return executor.check(lambda: settings_not_taken(newcomer, sweep, self._usual))

    def _sets(self, newcomer: Newcomer | None) -> list[str]:
        if self._newcomer is None:
            return list(self._shared.sets)
        archs = [*self._baselines, *([newcomer.arch] if newcomer else [])]
        return [*self._shared.sets, f"{ARCH}={as_typed(archs)}"]

    def _request(self, test: Test, newcomer: Newcomer | None) -> Request:
        same = (
            each.store
            for other in self._others
            for each in each_test(other)
            if each.name == test.name
        )
        reuse = [store.location for store in same if store.read_manifest()]
        return self._shared._replace(
            sweep=test.sweep, sets=self._sets(newcomer), out=test.store.location, reuse=reuse
        )

    def _run_test(self, test: Test) -> str:
        """Returns what stopped the newcomer, if anything. A run that fails under Ray stops nothing,
        and its store has the cause."""
        request, executor = self._request(test, self._newcomer), None
        try:
            with executor_for(request, self._console, self._owns_process) as executor:
                carry_out(request, executor, self._console, answers=False)
            return ""
        except (SweepError, bdb.BdbQuit):
            raise
        except Exception as error:
            is_rays = isinstance(executor, RayExecutor) and executor.has_started
            if self._newcomer is None or is_rays:
                raise
            refused = isinstance(error, InputError)
            cause = str(error).removeprefix(f"{test.sweep}: ") if refused else describe_error(error)
            self._console.print(field("Failed", cause if refused else in_full(error)))
        # If the baselines fail by themselves too, the fault is not the newcomer's, and ends it all.
        request = self._request(test, None)
        with executor_for(request, self._console, self._owns_process) as executor:
            carry_out(request, executor, self._console, answers=False)
        return cause

    def _time(self, card: Card, newcomer: Newcomer) -> None:
        """On one test, since each would compile every baseline again."""
        scored = (
            test
            for test in reversed(load_scorecard(self._folder.location).tests)
            if test.newcomer and test.newcomer.score is not None
        )
        test = next(scored, None)
        if self._scale == SMOKE:
            card.why_untimed = (
                "Smoke scale does not compile the baselines, and so cannot time them."
            )
        elif test is None or test.results is None:
            card.why_untimed = "Your model has no score on any test."
        else:
            self._console.print("", field("Timing", "a step of each architecture"), sep="\n")
            try:
                with executor_for(self._shared, self._console, self._owns_process) as executor:
                    card.times = time_steps(test.name, test.results, newcomer.code, executor)
                card.why_untimed = ""
            except (InputError, SweepError) as error:  # a cluster's head may lack the device
                cause = str(error).removeprefix("--estimate: ")
                card.why_untimed = f"It could not be measured on this machine: {cause}"

    def _save(self, card: Card) -> None:
        if self._writes:
            write_card(self._folder, card)

    @contextlib.contextmanager
    def _page_at_the_end(self) -> Iterator[None]:
        """After a stop too, or an earlier command's page would pass for this one's."""
        try:
            yield
        except BaseException:
            with contextlib.suppress(InputError, SweepError, OSError):
                self._write_page()
            raise
        self._write_page()

    def _write_page(self) -> None:
        if self._writes:
            from analysis.report.scorecard_page import write_scorecard_page  # slow to import

            write_scorecard_page(self._folder)

    def _conclude(self) -> Outcome:
        from analysis.report.scorecard_tables import terminal_lines

        scorecard = load_scorecard(self._folder.location)
        self._console.print("", *terminal_lines(scorecard), sep="\n")
        self._console.print(field("Page", self._folder.describe(REPORT)))
        return Outcome(self._folder.location, scorecard.failures)
