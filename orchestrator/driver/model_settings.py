"""Finding what each architecture of a sweep makes of its settings, and refusing those that would
make no difference, or another one than they made to the stored runs."""

import ast
import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from analysis.store.layout import RunRow
from orchestrator.driver import own_code
from orchestrator.driver.task_options import check_task_options
from search_spaces.errors import InputError, errors_from, suggest
from search_spaces.settings.conditions import equal_conditions
from search_spaces.settings.model_use import DEPTH, HEADS, OF_LAYERS, ModelUse, built_in_ignores
from search_spaces.settings.run import (
    ARCH,
    MODEL_OPTIONS,
    TASK_OPTIONS,
    is_custom,
    is_model_option,
    is_option,
    settings_in,
)
from search_spaces.settings.sweep import CONDITION, CONDITIONS, GRID, Sweep
from search_spaces.user_code.declarations import Declaration, declaration, flags_set, may_read
from search_spaces.user_code.finding import files_used
from search_spaces.user_code.importing import UserCode, import_members, is_module, module_of

# Flax's and ours, which know nothing of a subclass's fields. Any other base may read them.
_PLAIN_BASES = {"object", "Module", "ModuleBase", "Pytree", "Representable", "Layer", "Transformer"}


@dataclasses.dataclass(frozen=True)
class Earlier:
    """The store that a command carries on, or else the one that it repeats."""

    sweep: Sweep
    read_rows: Callable[[], Sequence[RunRow]]
    repeats: Callable[[str], bool]  # whether the command has this setting from there
    is_carried_on: bool

    @functools.cached_property
    def runs(self) -> list[dict[str, Any]]:
        return list(map(settings_in, self.read_rows()))

    def runs_of(self, arch: str) -> list[dict[str, Any]]:
        return [run for run in self.runs if run[ARCH] == arch]


@dataclasses.dataclass(frozen=True)
class _Model:
    arch: str
    is_transformer: bool = False
    fields: Mapping[str, Declaration] = dataclasses.field(default_factory=dict)
    unused: Collection[str] = ()  # the fields that none of its lines reads
    options: Collection[str] = ()  # that all runs have. One called `depth` hides model.depth

    def reads(self, key: str) -> bool:
        if not is_custom(self.arch):
            return not built_in_ignores(self.arch, key)
        if self.is_transformer and key in OF_LAYERS:
            return True
        name = _field(key)
        is_given = is_model_option(key) or (key in (DEPTH, HEADS) and name not in self.options)
        return is_given and name in self.fields and name not in self.unused


def with_model_uses(sweep: Sweep, code: UserCode, earlier: Earlier | None) -> Sweep:
    if not earlier and code.local:
        with errors_from(sweep.file):
            _check_jax_flags(code)
    check_task_options(sweep, code, earlier.sweep if earlier else None)
    models = _models(sweep, code, earlier)
    keys = [*OF_LAYERS, *filter(is_model_option, sweep.setting_keys())]
    swept = [key for key in keys if _is_swept(key, sweep, earlier)]
    uses = dict(earlier.sweep.models or {}) if earlier else {}
    with errors_from(sweep.file):
        for key in swept:
            _check_is_read(key, sweep, models, earlier)
        if earlier and earlier.is_carried_on:
            _check_number_types(sweep, models, earlier.sweep)
        for model in models:
            known = uses.pop(model.arch, ModelUse())
            # An accepted edit may have begun to read a setting.
            unread = {key: held for key, held in known.unread.items() if not model.reads(key)}
            for key in (key for key in swept if not model.reads(key) and key not in unread):
                unread[key] = _values_to_train(key, model.arch, sweep, earlier)
            new = (
                k for k in keys if k not in known.nulls and _takes_null(k, model, sweep, earlier)
            )
            if (use := ModelUse(unread=unread, nulls=(*known.nulls, *new))) != ModelUse():
                uses[model.arch] = use
        own_transformers = tuple(model.arch for model in models if model.is_transformer)
        sweep = sweep.model_copy(update={"models": uses, "own_transformers": own_transformers})
        if pair := equal_conditions(sweep):
            raise InputError(
                f"{CONDITIONS}: {' and '.join(pair)} would train the same runs. They differ only "
                "in a setting that the architecture never reads, or in a null that is its field's "
                "default. Change one, or choose one with --set condition=NAME."
            )
    return sweep


def _check_jax_flags(code: UserCode) -> None:
    """Runs have their own, so these would reach nothing but the constants of some imports."""
    for file, text in code.local.items():
        for line, name, value in flags_set(ast.parse(text)) if is_module(file) else ():
            from trainers.numerics import OF_RESULTS

            if OF_RESULTS.get(name, value) != value:
                raise InputError(
                    f"{file}, line {line}: sets {name}, but every run has it at "
                    f"{OF_RESULTS[name]}, so your code would not compute as it is written. Delete "
                    "the line. A constant that needs 64 bits can be computed with NumPy."
                )


def _models(sweep: Sweep, code: UserCode, earlier: Earlier | None) -> list[_Model]:
    architectures = sweep.values_of(ARCH)
    if not any(map(is_custom, architectures)):
        return list(map(_Model, architectures))
    from trainers import numerics

    with own_code.running(code, sweep.file), numerics.as_in_a_run():
        from trainers.models import custom

        # What a task or a probe reads is covered by a digest of what it gives.
        for name in filter(is_custom, [sweep.task_name, *sweep.schedule.probes]):
            import_members(ARCH, name.partition(":")[0])
        for arch in filter(is_custom, architectures):
            with own_code.watching_reads(arch, code, earlier.sweep if earlier else None):
                custom.resolve(arch)
        return [
            _own(arch, sweep, code) if is_custom(arch) else _Model(arch) for arch in architectures
        ]


def _own(arch: str, sweep: Sweep, code: UserCode) -> _Model:
    from trainers.models import custom
    from trainers.models.transformer import Transformer

    own = custom.resolve(arch)
    fields = {name: declaration(own, name) for name in custom.fields_of(own)}
    texts = {k: v for k, v in files_used([arch], code.local).items() if is_module(k)}
    seen = set(map(module_of, texts))
    unseen = {base.__name__ for base in own.__mro__ if base.__module__ not in seen}
    is_all_seen = unseen <= _PLAIN_BASES
    unused = [n for n in fields if is_all_seen and not may_read(own.__mro__, n, texts.values())]
    options = [_field(key) for key in (*sweep.fixed, *sweep.grid) if is_model_option(key)]
    return _Model(arch, issubclass(own, Transformer), fields, unused, options)


def _field(key: str) -> str:
    return key.rpartition(".")[2]


def _is_swept(key: str, sweep: Sweep, earlier: Earlier | None) -> bool:
    """In this command, or in the store once it has grown. A fixed value cannot change there."""
    both = [sweep, earlier.sweep] if earlier and earlier.is_carried_on else [sweep]
    varies = any(key in (*each.grid, *each.condition_keys) for each in both)
    values = {value for each in both for value in each.values_of(key)}
    return key in sweep.searched_keys or (varies and len(values) > 1)


def _check_is_read(key: str, sweep: Sweep, models: list[_Model], earlier: Earlier | None) -> None:
    ignoring = [model for model in models if not model.reads(key)]
    if not ignoring or (earlier and _was_swept_so(key, sweep, earlier.sweep)):
        return
    if key == sweep.threshold_key:
        raise InputError(
            f"{key}: {ignoring[0].arch} never reads it, so it has no threshold to search for. "
            "Leave that architecture out."
        )
    # The architecture that reads it may be one that this command leaves out.
    is_part = CONDITION in sweep.overrides or (ARCH in sweep.overrides and ARCH in sweep.grid)
    is_part |= ARCH in sweep.grid and GRID + ARCH in sweep.overrides
    if len(ignoring) < len(models) or (is_part and GRID + key not in sweep.overrides):
        return
    names = " or ".join(model.arch for model in models)
    raise InputError(
        f"{key}: is never read by {names}, so its values would all train the same model. "
        f"{_how_to_mend(key, models)}"
    )


def _was_swept_so(key: str, sweep: Sweep, stored: Sweep) -> bool:
    """What a store already holds can be finished, extended and repeated."""
    if key in sweep.searched_keys:
        return key in stored.searched_keys
    return set(sweep.values_of(key)) <= set(stored.values_of(key))


def _how_to_mend(key: str, models: list[_Model]) -> str:
    name, own = _field(key), [model for model in models if is_custom(model.arch)]
    if any(name in model.unused for model in own):
        return f"The class has the field `{name}`, but none of its lines uses it."
    if not is_model_option(key) and any(name in model.options for model in own):
        return f"{MODEL_OPTIONS}{name} takes its place. Keep one of the two."
    options = sorted({each for model in own for each in model.fields if each not in model.unused})
    if is_model_option(key):
        hint = suggest(name, options) if options else "Declare it in the class."
        return f"No architecture of this sweep has such a field. {hint}"
    if not own or key not in (DEPTH, HEADS):
        return "Give it one value, or add an architecture that reads it."
    others = f", or sweep one that it has as {MODEL_OPTIONS}NAME: {', '.join(options)}"
    return f"Give the class a field called `{name}`{others * bool(options)}."


def _values_to_train(key: str, arch: str, sweep: Sweep, earlier: Earlier | None) -> list[Any]:
    """Those of its stored runs, or else the first."""
    if is_model_option(key) and not is_custom(arch):
        return [None]
    if earlier and (held := list(dict.fromkeys(run.get(key) for run in earlier.runs_of(arch)))):
        return [] if key in earlier.sweep.searched_keys else held
    return [next(cell.get(key) for cell in sweep.cells() if cell[ARCH] == arch)]


def _takes_null(key: str, model: _Model, sweep: Sweep, earlier: Earlier | None) -> bool:
    if not (is_model_option(key) and model.reads(key) and None in sweep.written(key)):
        return False
    if (default := model.fields[_field(key)].default) is None:
        return False
    if not (earlier and None in earlier.sweep.written(key)):
        return True
    if all(key in run for run in earlier.runs_of(model.arch)):
        return True
    if earlier.repeats(key):
        return False
    if not earlier.is_carried_on:
        return True
    raise InputError(
        f"{key}: in the stored runs of {model.arch}, null left the field at its default, "
        f"{default!r}. Now null sets it to None. To train with None, give a new folder with "
        "--out. To carry on the stored runs as they were, name their folder in --from."
    )


def _check_number_types(sweep: Sweep, models: list[_Model], stored: Sweep) -> None:
    """1 and 1.0 give one id, which is sound only where the class gets the same for both."""
    for key in filter(is_option, sweep.setting_keys()):
        name = _field(key)
        if key.startswith(TASK_OPTIONS):
            matters = name in sweep.task.as_written
        else:
            matters = any(each.reads(key) and not each.fields[name].number for each in models)
        held = stored.written(key) if matters else []
        for value in (each for each in sweep.written(key) if each in held):
            is_default = key.startswith(TASK_OPTIONS) and repr(value) == repr(
                sweep.task.options[name]
            )
            if repr(value) not in map(repr, held) and not is_default:
                raise InputError(
                    f"{key}: the stored runs got {held[held.index(value)]!r}, and these would get "
                    f"{value!r}. Write it as it was, or give a new folder with --out."
                )
