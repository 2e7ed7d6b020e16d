"""What a running sweep says about itself, for whoever watches. It is no part of the results."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from analysis.store.files import Store
from analysis.store.layout import LIVE
from analysis.store.lock import live_holder

Phase = Literal["starting", "training", "reporting"]


class LiveRun(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    phase: Literal["compiling", "training"]
    step: int
    # Of its latest evaluation.
    loss: float | None = None
    icl: float | None = None
    iwl: float | None = None


class Live(BaseModel):
    token: str  # of the lock, which tells this from what a killed sweep left
    updated: datetime
    phase: Phase
    seconds_left: float | None = None
    runs: dict[str, LiveRun] = {}  # those that a worker has now
    to_confirm: int = 0  # at most, the runs on fresh seeds that are to follow the search


def read_live(store: Store) -> Live | None:
    """None unless a sweep is running, and has said something."""
    holder = live_holder(store)
    try:
        live = Live.model_validate_json(store.read(LIVE) or b"")
    except ValidationError:
        return None
    return live if holder and holder.token == live.token else None
