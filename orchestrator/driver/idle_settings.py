"""Settings that a user's module takes, or seems to, and that change nothing in it."""

from collections.abc import Iterator

from orchestrator.driver import own_code
from orchestrator.driver.planning import Plan
from search_spaces.errors import InputError
from search_spaces.settings.interventions import clamps_of
from search_spaces.settings.model_use import DEPTH, HEADS
from search_spaces.settings.run import (
    MODEL_OPTIONS,
    ModelSettings,
    RunSettings,
    is_custom,
    is_model_option,
)
from search_spaces.settings.sweep import CONDITION
from trainers.tasks import task_of


def check_idle_settings(plan: Plan) -> None:
    """`model_settings` has dealt with those that none of a module's lines reads."""
    sweep, runs = plan.sweep, [run.settings for run in plan.runs]
    architectures = list(dict.fromkeys(run.model.arch for run in runs))
    own = {a: [run for run in runs if run.model.arch == a] for a in architectures if is_custom(a)}
    if not (own and plan.data.fingerprint):  # a dry run may not have the data
        return
    with own_code.running(plan.code, sweep.file):
        for arch, its_runs in own.items():
            plan.cautions.extend(_namesakes(arch, its_runs))
        for key in (DEPTH, HEADS, *filter(is_model_option, sweep.setting_keys())):
            readers = [arch for arch in architectures if not sweep.trains_once(arch, key)]
            idle = [arch for arch in readers if arch in own and _is_idle(key, own[arch], plan)]
            if not idle:
                continue
            problem = (
                f"{key}: changes nothing that {' or '.join(idle)} computes, so its values all "
                "train the same model. Look for a branch that is not taken, or a dropout that is "
                "never on."
            )
            # What a store holds can be finished and repeated, and a part may lack what reads it.
            narrowed = sweep.overridden_keys - {key}
            is_part = any(each.startswith(("model.", CONDITION)) for each in narrowed)
            if idle == readers and not (plan.stored or plan.selection or is_part):
                raise InputError(problem)
            plan.cautions.append(problem)


def _is_idle(key: str, runs: list[RunSettings], plan: Plan) -> bool:
    """Whatever the other settings are. Each run is set against itself with another value."""
    from trainers.checks.sameness import compute_alike

    kinds = {
        (run.model, run.problem, run.precision, tuple(clamps_of(run.interventions))): run
        for run in runs
    }
    first = runs[0].model
    pairs = [(run, _with_value_of(first, key, run)) for run in kinds.values()]
    pairs = [(run, other) for run, other in pairs if repr(run.model) != repr(other.model)]
    return bool(pairs) and all(
        compute_alike(run, other, task_of(run, plan.data.for_training([run])))
        for run, other in pairs
    )


def _with_value_of(source: ModelSettings, key: str, run: RunSettings) -> RunSettings:
    name = key.rpartition(".")[2]
    change = {name: getattr(source, name, None)}
    if is_model_option(key):
        kept = [pair for pair in run.model.options if pair[0] != name]
        taken = [pair for pair in source.options if pair[0] == name]
        change = {"options": tuple(sorted(kept + taken))}
    return run.model_copy(update={"model": run.model.model_copy(update=change)})


def _namesakes(arch: str, runs: list[RunSettings]) -> Iterator[str]:
    """A field such as `dropout` looks as if it were filled, as `depth` is."""
    from trainers.models import custom

    ours = ModelSettings.model_fields
    names = (custom.fields_of(custom.resolve(arch)) & ours.keys()) - {"arch", "options"}
    for name in sorted(names.difference(custom.SHARED_FIELDS)):
        unfilled = (run.model for run in runs if name not in dict(run.model.options))
        if any(getattr(model, name) != ours[name].default for model in unfilled):
            yield (
                f"model.{name} is not passed to the field `{name}` of {arch}, which keeps its "
                f"default. To set that, give {MODEL_OPTIONS}{name}."
            )
