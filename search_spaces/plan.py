"""The list of runs that a sweep stands for."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from search_spaces.constraints import check_run
from search_spaces.draws import Draw
from search_spaces.settings import RunSettings
from search_spaces.sweep import Sweep


@dataclass(frozen=True)
class Run:
    run_id: str
    draw: int | None
    settings: RunSettings


def plan_runs(sweep: Sweep, draws: Sequence[Draw], data_fingerprint: str) -> list[Run]:
    """Grid cells × draws × seeds. Runs with equal ids merge into the first."""
    drawn: list[tuple[int | None, Draw]] = [(None, {})]
    if search := sweep.search:
        drawn = [(index, draws[index] | search.pinned) for index in range(search.draws)]
    runs: dict[str, Run] = {}
    for cell, (index, values), offset in itertools.product(
        sweep.cells(), drawn, range(sweep.seeds)
    ):
        dotted = cell | values | {"seed": cell["seed"] + offset}
        check_run(sweep, dotted, {})
        settings = RunSettings.from_dotted(dotted)
        run_id = settings.run_id(data_fingerprint)
        runs.setdefault(run_id, Run(run_id, index, settings))
    return list(runs.values())
