"""What is checked of a scorecard's newcomer before any of its tests begins.

Each store refuses another model by itself. But a test that has not begun would take it, and the
page would then show two models under one name.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from analysis.stats.commands import ENOUGH_SEEDS
from analysis.store.files import Store
from analysis.store.layout import MANIFEST
from analysis.store.scorecard import Test
from orchestrator.driver import own_code
from orchestrator.driver.planning import refuse_changes
from search_spaces.errors import InputError, errors_from, suggest
from search_spaces.files.keys import check_value
from search_spaces.files.loading import load_sweep, read_assignments
from search_spaces.settings.growth import forbidden_changes
from search_spaces.settings.model_use import OF_LAYERS
from search_spaces.settings.run import ARCH, MODEL_OPTIONS, TASK, is_custom, is_model_option
from search_spaces.settings.sweep import GRID, Sweep, as_typed
from search_spaces.user_code.finding import find_code, find_modules
from search_spaces.user_code.importing import UserCode
from trainers.tasks import data_class

_ORIGIN = "scorecard"


class Newcomer(NamedTuple):
    arch: str
    code: UserCode  # read once, so that an edit in mid-command reaches no test


def find_newcomer(given: str) -> Newcomer:
    """From MODULE:CLASS, FOLDER/MODULE.py:CLASS, or the name of a built-in architecture."""
    folder, name = os.path.split(os.path.expanduser(given))
    with errors_from(_ORIGIN):
        arch = str(check_value(ARCH, name))
    file = Path(folder, f"{arch.partition(':')[0]}.py")
    if folder and not file.is_file():  # or a module of that name elsewhere would be taken
        raise InputError(f"{_ORIGIN}: {file}: no such file. Check the path.")
    return Newcomer(arch, find_modules({ARCH: [arch]}, folder or None, _ORIGIN))


def with_named_files(newcomer: Newcomer, test: Test, scale: str, sets: Sequence[str]) -> Newcomer:
    """With the files that its options name, which are as much a part of it as its modules."""
    with newcomer.code.importable():
        sweep = load_sweep(test.sweep, scale, sets=[*sets, f"{ARCH}={as_typed([newcomer.arch])}"])
        return newcomer._replace(code=find_code(sweep, [newcomer.arch]))


def check_is_fair(sweep: Sweep, sets: Sequence[str]) -> None:
    """`sets` is the user's own `--set`."""
    others = [key for key in sweep.varied_keys if key != ARCH]
    given = {key.removeprefix(GRID) for key in read_assignments(sets)}
    if TASK in given:
        raise InputError(
            f"--set {TASK}: a scorecard's tests are fixed. For another task, write a sweep file."
        )
    if sweep.search and sweep.search.adaptive:
        raise InputError(
            f"--set search.sampler: {sweep.search.sampler} would try different hyperparameters "
            "for each architecture, but a scorecard tries the same ones for all. For a finer "
            "search, raise search.draws."
        )
    if ARCH in given:
        raise InputError(
            f"--set {ARCH}: a scorecard's baselines are fixed. For others, run a test by itself, "
            f"as in `icl-sweep run {sweep.name} --set {ARCH}=[...]`."
        )
    if others:
        raise InputError(
            f"--set {others[0]}: a scorecard is of one model, so give one value. "
            "For another, make another scorecard with --out."
        )
    if len(sweep.confirming_seeds) < ENOUGH_SEEDS:
        raise InputError(f"--confirm: a scorecard needs at least {ENOUGH_SEEDS} fresh seeds.")


def check_newcomer(newcomer: Newcomer, sweep: Sweep, baselines: Sequence[str]) -> None:
    """For faults that would be the same on every test."""
    options = list(filter(is_model_option, sweep.setting_keys()))
    if newcomer.arch in baselines:
        raise InputError(
            f"{_ORIGIN}: {newcomer.arch} is one of the baselines. To score only the baselines, "
            "leave out the model's name."
        )
    fields = set[str]()
    if is_custom(newcomer.arch):
        with own_code.running(newcomer.code, _ORIGIN):
            from trainers.models import custom

            fields = custom.fields_of(custom.resolve(newcomer.arch))
    # A sweep lets this pass, since `--set model.arch` may have left the option's owner out.
    for key in options:
        if (name := key.removeprefix(MODEL_OPTIONS)) not in fields:
            hint = suggest(name, fields) if fields else "It takes no options."
            raise InputError(f"--set {key}: {newcomer.arch} has no such field. {hint}")


def settings_not_taken(newcomer: Newcomer, sweep: Sweep, usual: Sweep) -> list[str]:
    """Those that `sweep` changes in the baselines' layers, and that its own layers never get."""
    changed = [
        key
        for key in (*OF_LAYERS, "model.dropout")
        if key in sweep.searched_keys or sweep.values_of(key) != usual.values_of(key)
    ]
    if not (changed and is_custom(newcomer.arch)):
        return []
    with own_code.running(newcomer.code, _ORIGIN):
        from trainers.models import custom
        from trainers.models.transformer import Transformer

        if issubclass(own := custom.resolve(newcomer.arch), Transformer):
            return []
        filled = custom.fields_of(own).intersection(custom.SHARED_FIELDS)
    return [key for key in changed if key.removeprefix("model.") not in filled]


def check_stores(
    folder: Store, sweeps: Mapping[Test, Sweep], newcomer: Newcomer | None, accept_code: bool
) -> None:
    """Refuses a model, code or settings other than those of any test that has begun."""
    if MANIFEST in folder.names():
        raise InputError(f"--out {folder.location}: holds a sweep. Give a new or empty folder.")
    for test, sweep in sweeps.items():
        if (stored := test.store.read_manifest()) is None:
            continue
        for arch in set(stored.sweep.values_of(ARCH)).difference(sweep.values_of(ARCH)):
            raise InputError(
                f"--out {folder.location}: holds the scorecard of {arch}. Name that model to "
                "carry on, or give a new folder."
            )
        data = data_class(sweep.task_family).open(sweep.source, dry_run=True)
        refuse_changes(test.store, forbidden_changes(stored.sweep, data.complete(sweep)))
        if newcomer:
            own_code.with_code(stored, newcomer.code, test.store, accept_code)
