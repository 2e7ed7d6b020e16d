"""The names by which modules ask whether they are training."""

from collections.abc import Iterable


def flags(names: Iterable[str], training: bool) -> dict[str, bool]:
    """The flag under each of its usual names that is among `names`."""
    usual = dict.fromkeys(["train", "training", "is_training"], training)
    usual |= dict.fromkeys(["deterministic", "use_running_average"], not training)
    return {name: usual[name] for name in names if name in usual}


def is_unknown_flag(name: str) -> bool:
    """Such as `is_train` or `inference`."""
    words = {"train", "training", "eval", "evaluation", "inference", "test", "testing", "det"}
    return not words.isdisjoint(name.split("_")) and not flags([name], True)
