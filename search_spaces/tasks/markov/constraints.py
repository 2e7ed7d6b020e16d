"""The values that the Markov task's options can take."""

from collections.abc import Mapping
from typing import Any

from search_spaces.settings.sweep import Sweep
from search_spaces.tasks.lookup import Conflicts
from search_spaces.tasks.pooled import pool_conflicts


def conflicts(sweep: Sweep, run: Mapping[str, Any]) -> Conflicts:
    yield from pool_conflicts(run, states=(2, 256), length=(2, 4096))
