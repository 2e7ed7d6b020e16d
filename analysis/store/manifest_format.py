"""manifest.json field by field, and how each earlier format becomes the next.

Nothing here follows the settings classes. A setting that they gain cannot be stored until it has a
field here, whose default is what older stores meant.
"""

from typing import Any

from pydantic import BaseModel, ConfigDict

from analysis.store.layout import FORMAT_VERSION

Json = dict[str, Any]
_Draw = dict[str, int | float]


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Schedule(_Stored):
    steps: int
    eval_every: int
    eval_sequences: int
    eval_ways: int
    eval_shots: int | None
    probes: list[str]
    checkpoint_every: int
    keep_checkpoints: list[int | str]
    eval_steps: list[int | str] = []
    eval_labels: str = "commonest"


class _Range(_Stored):
    kind: str
    low: float
    high: float


class _Search(_Stored):
    draws: int
    confirm: int = 0
    sampler: str
    startup_draws: int
    draws_at_once: int
    probe: str
    metric: str | None
    pruner: str
    grace_steps: int | None
    space: dict[str, _Range]
    pinned: Json


class _Stage(_Stored):
    task: Json
    data: Json
    source: str
    fingerprint: str
    afresh: bool
    after_unknown: bool


class _Parent(_Stored):
    run_id: str
    step: int
    digest: str
    past: list[_Stage] | None = None
    adam_steps: int | None = None
    interventions: str = "[]"


class _Start(_Stored):
    store: str
    run: str | None
    step: int | None
    parents: dict[str, _Parent]


class _ModelUse(_Stored):
    unread: dict[str, list[Any]]
    nulls: list[str]


class _Sweep(_Stored):
    name: str
    description: str
    scale: str
    task: Json | None  # a copy of its description; format 1 kept none
    source: str
    data_name: str
    file: str
    folder: str | None
    overrides: dict[str, str]
    schedule: _Schedule
    seeds: int
    fixed: Json
    conditions: dict[str, Json] = {}
    grid: dict[str, list[Any]]
    search: _Search | None
    start: _Start | None = None
    claims: list[Json]
    widths: dict[str, int | None] = {}
    models: dict[str, _ModelUse] | None = {}


class _Digest(_Stored):
    of: str
    settings: Json
    value: str


class StoredManifest(_Stored):
    format_version: int
    sweep: _Sweep
    draws: list[_Draw]
    data_fingerprint: str
    versions: dict[str, str]
    proposals: dict[str, list[_Draw]]
    draws_asked: dict[str, int] = {}
    sources: dict[str, str]
    installed_sources: list[str] = []
    replaced: list[dict[str, str]] = []
    digests: list[_Digest] = []


def migrated(fields: Json) -> StoredManifest:
    """Format 1 knew one task. Format 3 only adds fields to format 2."""
    if fields["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise ValueError("There is no such format.")
    if fields["format_version"] == 1:
        fixed = fields["sweep"]["fixed"] | {"task.name": "few_shot"}
        fields = fields | {"sweep": fields["sweep"] | {"task": None, "fixed": fixed}}
    return StoredManifest.model_validate(fields)
