"""Which stored run a new one continues, where `start.run` names none."""

from collections.abc import Iterable, Sequence
from typing import Any

from analysis.store.layout import RunRow
from search_spaces.errors import InputError
from search_spaces.settings.run import NOT_SET, RunSettings, is_model_option
from search_spaces.settings.sweep import Sweep, as_typed

_NO_PART_OF_THE_WEIGHTS = ("model.dropout", "model.parameters")

_Settings = dict[str, Any]
Candidate = tuple[RunRow, _Settings]
_Begun = tuple[_Settings, _Settings]  # a run of the stage, and its parent


def counterpart(
    run: RunSettings,
    candidates: Sequence[Candidate],
    sweep: Sweep,
    store: str,
    begun: Sequence[_Begun] = (),
) -> RunRow:
    """Of the same model and seed. Among several, the one like `run` wherever those differ.

    The candidates are the runs of `sweep`, in the store of that name. `begun` has the runs that
    `run` joins.
    """
    # Its architecture's one run there may have another value of a setting that it never reads.
    ours = sweep.use_by(run.model.arch).without_repeats(run.dotted())
    models = [(row, theirs) for row, theirs in candidates if _model(theirs) == _model(ours)]
    alike = [(row, theirs) for row, theirs in models if theirs["seed"] == run.seed]
    if not alike:
        each = (_differences(_model_and_seed(s), _model_and_seed(ours)) for _, s in candidates)
        nearest = min(each, key=len, default=[])
        raise InputError(
            f"start.store: {store} has no run of this model with {_in_words(ours, nearest)}. "
            "Change that, or name a run in start.run."
        )
    models = _as_before(models, ours, begun, store)
    alike = [(row, theirs) for row, theirs in models if theirs["seed"] == run.seed]
    # A store that grew unevenly may have this seed in some other cell or draw alone. Fresh seeds
    # are given only the picked draws, so they are set against one another.
    fresh = {row.get("confirms") for row, _ in alike}
    drawn = [(row, theirs) for row, theirs in models if row.get("confirms") in fresh]
    varied = _varied(alike) | _varied(models) & {*sweep.varied_keys, *sweep.condition_keys}
    varied |= _varied(drawn) & {*sweep.searched_keys}
    rows = [row for row, theirs in alike if varied.isdisjoint(_differences(theirs, ours))]
    if len(rows) == 1:
        return rows[0]
    if len(alike) == 1:
        theirs = alike[0][1]
        held = _in_words(theirs, sorted(varied.intersection(_differences(theirs, ours))))
        raise InputError(
            f"start.store: {store} has this model with seed={run.seed} only at {held}, and other "
            "seeds elsewhere. Set that too, or name a run in start.run."
        )
    raise InputError(
        f"start.store: {len(alike)} runs of {store} have this model and seed, "
        f"so it is not clear which to start from. Set {', '.join(sorted(varied))} as in "
        "the one that you want, or give its id in start.run."
    )


def _as_before(
    models: list[Candidate], ours: _Settings, begun: Sequence[_Begun], store: str
) -> list[Candidate]:
    """Those that agree with the stage's parents so far, in each setting that the stage changed.

    Their store may since have gained runs with the stage's own values, which are more like `ours`.
    """
    of_this_model = [(run, parent) for run, parent in begun if _model(parent) == _model(ours)]
    pairs = of_this_model or begun
    changed = {key for pair in pairs for key in _differences(*pair) if not _is_of_weights(key)}

    def is_as_before(theirs: _Settings) -> bool:
        return any(changed.isdisjoint(_differences(theirs, parent)) for _, parent in pairs)

    kept = [(row, theirs) for row, theirs in models if is_as_before(theirs)]
    if any(theirs["seed"] == ours["seed"] for _, theirs in kept):
        return kept
    if not of_this_model:  # which may have been given other settings than the models before it
        return models
    parent = pairs[0][1]
    seeded = (theirs for _, theirs in models if theirs["seed"] == ours["seed"])
    keys = sorted(changed.intersection(_differences(next(seeded), parent)))
    raise InputError(
        f"start.store: the stored runs began from runs with {_in_words(parent, keys)}, and "
        f"{store} has no such run with seed={ours['seed']}. Train it there."
    )


def _in_words(settings: _Settings, keys: Iterable[str]) -> str:
    return ", ".join(f"{key}={as_typed(settings.get(key))}" for key in keys)


def _varied(runs: Sequence[Candidate]) -> set[str]:
    return {key for _, each in runs for key in _differences(each, runs[0][1])}


def _model(settings: _Settings) -> _Settings:
    return {key: value for key, value in settings.items() if _is_of_weights(key)}


def _is_of_weights(key: str) -> bool:
    return key.startswith("model.") and key not in _NO_PART_OF_THE_WEIGHTS


def _model_and_seed(settings: _Settings) -> _Settings:
    return _model(settings) | {"seed": settings["seed"]}


def _differences(one: _Settings, other: _Settings) -> list[str]:
    unset = dict.fromkeys(filter(is_model_option, one | other), NOT_SET)
    one, other = unset | one, unset | other
    return [key for key in one | other if one.get(key) != other.get(key)]
