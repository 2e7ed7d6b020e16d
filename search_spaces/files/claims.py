"""Reading a sweep file's `claims`."""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic import ValidationError

from search_spaces.errors import InputError, errors_from, suggest
from search_spaces.files.keys import check_value, read_names, reason_of
from search_spaces.settings.claims import Claim, Side
from search_spaces.settings.interventions import INTERVENTIONS, clamps_of
from search_spaces.settings.run import RUN_DEFAULTS, is_run_setting
from search_spaces.settings.sweep import CONDITION, Sweep
from search_spaces.settings.task_description import TRAIN, TaskDescription

RELATIONS = ("above", "below", "near")
_SCORE_KEYS = ("probe", "metric", "at", "predictor", "clamped")
_CLAIM_KEYS = ("says", "of", *RELATIONS, "margin", "step")


def read_claims(written: object, task: TaskDescription, staged: bool = False) -> list[Claim]:
    """The value of a file's `claims` key."""
    if not isinstance(written, list | None):
        raise InputError("claims: should be a list, each item starting with `- says:`.")
    claims = []
    for number, fields in enumerate(written or [], start=1):
        with errors_from(f"claims, item {number}"):
            try:
                claims.append(_read_claim(fields, task, staged))
            except ValidationError as error:
                key, value = error.errors()[0]["loc"][0], str(error.errors()[0]["input"])
                raise InputError(f"{key}: {value[:60]} {reason_of(error)}") from None
    return claims


def check_sides(sweep: Sweep, written: Mapping[str, Collection[Any]]) -> None:
    """Refuse a side that no run of the file could be on, at any scale."""
    searched = sweep.search.space if sweep.search else {}
    has_clamps = sweep.has_clamps or any(map(clamps_of, written.get(INTERVENTIONS, ())))
    for number, claim in enumerate(sweep.claims, start=1):
        for side in claim.sides:
            if side.clamped is not None and not has_clamps:
                raise InputError(
                    f"claims, item {number}: clamped: no run has a clamp among its interventions, "
                    "so there are no clamped scores. Leave `clamped` out."
                )
            for key, values in side.where.items():
                place = f"claims, item {number}: {key}"
                if key in searched:
                    raise InputError(
                        f"{place}: is drawn by the search, so a claim cannot choose runs by its "
                        "value. Move it to the grid."
                    )
                if key in sweep.condition_keys:
                    raise InputError(
                        f"{place}: is set by a condition. Name that condition in the claim, as "
                        f"{{{CONDITION}: NAME}}."
                    )
                for value in (each for each in values if each not in written.get(key, ())):
                    fix = "Add it to the grid."
                    if key == CONDITION:
                        fix = suggest(value, written[key]) if written[key] else "Add `conditions`."
                    raise InputError(f"{place}: no run has {value}. {fix}")


def _read_claim(fields: object, task: TaskDescription, staged: bool) -> Claim:
    if not isinstance(fields, dict):
        raise InputError(f"should hold the keys {', '.join(_CLAIM_KEYS)}.")
    for key in fields:
        if key not in _CLAIM_KEYS:
            inner = key in (*_SCORE_KEYS, CONDITION) or is_run_setting(key)
            fix = "Put it inside `of`." if inner else suggest(str(key), _CLAIM_KEYS)
            raise InputError(f"{key}: unknown key. {fix}")
    if not fields.get("says"):
        raise InputError("says: is missing. State the claim in a sentence.")
    relations = [name for name in RELATIONS if name in fields]
    if len(relations) != 1:
        raise InputError(
            "give exactly one of above, below and near, to say how the score in `of` should "
            "compare, as in `above: chance`."
        )
    relation = relations[0]

    score, where = _split("of", fields.get("of") or {})
    names_probe, score = "probe" in score, {"probe": task.icl.probe} | score
    other, word = fields[relation], str(fields[relation]).lower()
    with_chance = word == "chance"
    if with_chance or word in task.predictors:
        other = {} if with_chance else {"predictor": word}
    elif isinstance(other, str):
        hint = suggest(word, ["chance", *task.predictors])
        raise InputError(
            f"{relation}: {other[:60]} is neither chance nor a predictor that this task compares "
            f"models with. {hint}"
        )
    changes, other_where = _split(relation, other)
    # Only the ICL probe has a validation probe, on which a step can be picked without bias.
    probes = {score["probe"], (score | changes)["probe"], task.icl.probe}
    has_validation = len(set(map(task.sequences_of, probes))) == 1
    # A stage's early scores are still mostly its parent's, so its peak says little about it.
    at = "peak" if has_validation and not staged and fields.get("step") is None else "final"
    of = _side({"at": at} | score, where, task)
    against = None if with_chance else _side({"at": at} | score | changes, other_where, task)
    if against and against.model_copy(update={"where": where | other_where}) == of:
        raise InputError(
            f"{relation}: is the same as `of`, so the claim compares a score with itself. Name "
            "what differs, or write chance."
        )

    names_probe = names_probe or changes.get("probe") == of.probe
    may_move = task.sequences_of(of.probe) == task.sequences_of(task.icl.probe)
    claim = Claim.model_validate(
        {"says": fields["says"], "of": of, "relation": relation, "against": against}
        | {"margin": fields.get("margin", 0), "step": fields.get("step")}
        | {"names_probe": names_probe and may_move}
    )
    if relation == "near" and claim.margin <= 0:
        raise InputError(
            "margin: `near` needs one above 0, such as `margin: 0.05`. It says how far apart two "
            "scores may be and still count as near."
        )
    if abs(claim.margin) >= (span := task.metrics[of.metric].span):
        raise InputError(
            f"margin: {claim.margin:g} should be less than {span:g} in size, which is the whole "
            "range of this metric."
        )
    return claim


def _split(name: str, written: object) -> tuple[dict[str, str], dict[str, list[Any]]]:
    """The keys that choose a score, and those that choose cells."""
    if not isinstance(written, dict):
        chance = "" if name == "of" else "chance, or "
        raise InputError(f"{name}: should be {chance}pairs such as {{model.arch: lstm}}.")
    score, where = {}, {}
    for key, value in written.items():
        if key in _SCORE_KEYS:
            score[key] = str(value).lower()
        elif key == "seed":
            raise InputError(f"{name}: seed: a claim is about all seeds. Leave it out.")
        elif key == CONDITION:
            with errors_from(name):
                where[key] = read_names(value)
        elif not is_run_setting(key):
            known = [*_SCORE_KEYS, CONDITION, *RUN_DEFAULTS]
            raise InputError(f"{name}: {key}: unknown key. {suggest(str(key), known)}")
        elif value == []:
            raise InputError(f"{name}: {key}: the list is empty. Give at least one value.")
        else:
            values = value if isinstance(value, list) else [value]
            where[key] = list(dict.fromkeys(check_value(key, item) for item in values))
    return score, where


def _side(written: dict[str, str], where: dict[str, list[Any]], task: TaskDescription) -> Side:
    score = task.score(written["probe"], written.get("metric"))
    name = written.get("predictor", "none")  # null on the second side goes back to the model
    if name != "none" and name not in task.predictors:
        hint = suggest(name, task.predictors) if task.predictors else "The task has none."
        raise InputError(f"predictor: {name} is unknown. {hint}")
    clamped = None if written.get("clamped", "none") == "none" else written["clamped"]
    if clamped is not None and score.probe == TRAIN:
        raise InputError(
            f"clamped: {TRAIN} is only scored as the model trains, so its clamps cannot be "
            "switched on or off. Name another probe."
        )
    chosen = {"where": where, "predictor": None if name == "none" else name, "clamped": clamped}
    return Side.model_validate(written | score._asdict() | chosen)
