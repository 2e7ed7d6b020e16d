"""What the settings that a sweep varies mean, for a reader who has not seen the manual."""

from analysis.stats.wording import listed, setting_name, value_name
from search_spaces.settings.interventions import INTERVENTIONS
from search_spaces.settings.meanings import meaning_of
from search_spaces.settings.run import ARCH, TASK, TASK_OPTIONS, is_model_option, is_task_option
from search_spaces.settings.sweep import CONDITION, Sweep, as_typed
from search_spaces.tasks.lookup import option_meanings


def meaning(sweep: Sweep, key: str) -> str:
    """Empty if it is no run's setting, or if its values are names that say it all."""
    if is_task_option(key):
        known = option_meanings(sweep.task_name).get(key.removeprefix(TASK_OPTIONS))
        return known or f"An option of the task `{sweep.task_name}`."
    if is_model_option(key):
        return "A field of the architecture's own module."
    return "" if key in (ARCH, TASK) else meaning_of(key)


def varied_settings(sweep: Sweep) -> list[str]:
    """But for those whose values are put in words wherever they stand."""
    keys = dict.fromkeys([*sweep.varied_keys, *sweep.condition_keys, *sweep.searched_keys])
    return [key for key in keys if key not in (CONDITION, INTERVENTIONS)]


def explained_settings(sweep: Sweep) -> list[tuple[str, str]]:
    """Each name that the page uses, and the text that follows it. Conditions come first."""
    found = [
        (name, f" is the condition {_what_it_sets(sweep, name)}.") for name in sweep.conditions
    ]
    for key in varied_settings(sweep):
        if text := meaning(sweep, key):
            name = setting_name(sweep.task, key)
            found.append((name, f" (`{key}`)" * (name != key) + f": {text}"))
    return found


def _what_it_sets(sweep: Sweep, condition: str) -> str:
    parts = [
        f"“{value_name(key, value)}”"
        if key == INTERVENTIONS
        else f"{setting_name(sweep.task, key)} {as_typed(value)}"
        for key, value in sweep.conditions[condition].items()
    ]
    return f"with {listed(parts)}" if parts else "that changes nothing"
