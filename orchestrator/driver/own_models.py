"""Checking a user's architectures before anything is paid for."""

from orchestrator.driver.own_tasks import own_code_of
from orchestrator.driver.planning import Plan
from search_spaces.errors import InputError, suggest
from search_spaces.settings.run import MODEL_OPTIONS, is_custom, is_model_option
from trainers.tasks import task_of


def check_own_models(plan: Plan) -> None:
    own = [run.settings for run in plan.runs if is_custom(run.settings.model.arch)]
    if not own:
        return

    from trainers.checks.architecture import check_architecture
    from trainers.models import custom

    with own_code_of(plan):
        shapes = {(run.model, task_of(run, plan.data).token_count, run.precision) for run in own}
        fields = {
            name for model, *_ in shapes for name in custom.fields_of(custom.resolve(model.arch))
        }
        if "model.arch" not in plan.sweep.overrides:  # else the options' owner may be left out
            _check_options(list(filter(is_model_option, plan.sweep.setting_keys())), fields)
        for model, time, precision in sorted(shapes, key=str):
            try:
                module = custom.build(model)
            except TypeError as error:
                raise InputError(f"{model.arch}: {error}. Give it under model.options.") from None
            check_architecture(module, width=model.width, time=time, precision=precision)


def _check_options(keys: list[str], fields: set[str]) -> None:
    for key in keys:
        if (name := key.removeprefix(MODEL_OPTIONS)) not in fields:
            hint = suggest(name, fields) if fields else "Declare it in the class."
            raise InputError(f"{key}: no architecture of this sweep has such a field. {hint}")
