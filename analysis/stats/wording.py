"""How settings, cells and scores are named for readers."""

import json
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from analysis.store.results import Results
from search_spaces.addresses import without_options
from search_spaces.errors import InputError, suggest
from search_spaces.printing import flag_in_words
from search_spaces.settings.interventions import INTERVENTIONS, Intervention, read_interventions
from search_spaces.settings.model_use import OF_LAYERS
from search_spaces.settings.run import is_model_option
from search_spaces.settings.sweep import CONDITION, as_typed
from search_spaces.settings.task_description import Score, TaskDescription

_ARCHITECTURES = {
    "transformer": "Transformer",
    "lstm": "LSTM",
    "rnn": "Vanilla RNN",
    "gru": "GRU",
    "ssm": "State-space model",
    "gla": "Gated linear attention",
    "deltanet": "DeltaNet",
}
_SETTINGS = {
    "model.arch": "architecture",
    "optimizer.max_lr": "learning rate",
    "optimizer.warmup_steps": "warmup steps",
    "optimizer.weight_decay": "weight decay",
}


def setting_name(task: TaskDescription, key: str) -> str:
    return task.setting_titles.get(key) or _SETTINGS.get(key, key.rpartition(".")[2])


def value_name(key: str, value: Any) -> str:
    if key == CONDITION and value is None:  # of a sweep that is set beside one with conditions
        return "no condition"
    if key in OF_LAYERS and value is None:
        return "not read"
    if key == INTERVENTIONS:
        return "; ".join(map(intervention_name, read_interventions(value))) or "no intervention"
    return _ARCHITECTURES.get(value, str(value)) if key == "model.arch" else as_typed(value)


def intervention_name(entry: Intervention) -> str:
    """Such as `freeze layer0.* from 1000`."""
    return " ".join(f"{key} {as_typed(value)}" for key, value in json.loads(str(entry)).items())


def cell_name(task: TaskDescription, settings: Mapping[str, Any]) -> str:
    def is_left_out(key: str) -> bool:
        """Where it is None. A model's option may then be null, or one that it does not take."""
        may_not_apply = CONDITION in settings or "model.arch" in settings
        return key in (CONDITION, *OF_LAYERS) or (is_model_option(key) and may_not_apply)

    parts = [
        ("" if key in (CONDITION, INTERVENTIONS, "model.arch") else f"{setting_name(task, key)} ")
        + value_name(key, value)
        for key, value in settings.items()
        if value is not None or not is_left_out(key)
    ]
    return ", ".join(parts) or "All runs"


def metric_name(task: TaskDescription, metric: str) -> str:
    return task.metrics[metric].title or metric.replace("_", " ")


def score_name(task: TaskDescription, score: Score) -> str:
    """The probe's title, with the metric's unless it is the usual one."""
    title = task.probes[score.probe].title
    usual = score == task.score(score.probe)
    return title if usual else f"{title}: {metric_name(task, score.metric)}"


def summary_scores(task: TaskDescription, *, picks_draws: bool = False) -> dict[str, str]:
    """By column: the one name of each score that sums up a run or a cell, in every table.

    The draw that is best in context may be poor in weights, so a search shows IWL's own too.
    """
    in_weights = {"final_iwl": "Final IWL"} if task.iwl else {}
    if task.iwl and picks_draws:
        in_weights["best_iwl"] = "Final IWL, best draw for IWL"
    return {"peak_icl": "Best ICL", "final_icl": "Final ICL"} | in_weights


def predictor_name(task: TaskDescription, name: str) -> str:
    return task.predictors.get(name, name)


def decimals(*numbers: float | None) -> int:
    """Three, or as many as it takes for small losses not to read as zero."""
    largest = max((abs(each) for each in numbers if each and math.isfinite(each)), default=1)
    return 3 if largest >= 0.002 else min(12, 1 - math.floor(math.log10(largest)))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Sequence[str]) -> str:
    """Such as `a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def sweep_names(sweeps: Sequence[Results]) -> list[str]:
    """The shortest that tell them apart."""
    held = [each.manifest.sweep for each in sweeps]
    facts = [
        [f"{each.scale} scale", each.data_name, *map(flag_in_words, each.override_flags())]
        for each in held
    ]
    names = []
    for sweep, own in zip(held, facts, strict=True):
        rivals = [its for other, its in zip(held, facts, strict=True) if other.name == sweep.name]
        apart = [fact for fact in own if not all(fact in its for its in rivals)]
        names.append(f"{sweep.name} ({', '.join(apart)})" if apart else sweep.name)
    folders = [os.path.basename(without_options(each.location)) for each in sweeps]
    numbers = [str(number) for number in range(1, len(sweeps) + 1)]
    marks = folders if len(set(folders)) == len(folders) else numbers
    return [
        f"{name} ({mark})" if names.count(name) > 1 else name
        for name, mark in zip(names, marks, strict=True)
    ]


def progress(results: Results) -> str:
    """Such as `90 runs: 84 finished, 6 diverged`."""
    statuses = Counter(results.runs["status"].to_pylist()).most_common()
    if len(statuses) == 1 and results.runs.num_rows > 1:
        return f"{counted(results.runs.num_rows, 'run')}, all {statuses[0][0]}"
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses)
    return f"{counted(results.runs.num_rows, 'run')}: {counts}".removesuffix(": ")


def require_varied(role: str, key: str, varied: Sequence[str], by: str = "sweep") -> None:
    """`role` is the argument in which the user gave `key`."""
    if key not in varied:
        hint = suggest(str(key), varied) if varied else "It varies none."
        raise InputError(f"{role}: {key} is not a setting that the {by} varies. {hint}")
