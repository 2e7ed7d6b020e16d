from unittest import mock

import pytest

from analysis.store.status import Status
from orchestrator.tune import dashboard
from orchestrator.worker.job import Assignment, RunReport
from search_spaces.search.plan import Run
from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule


@pytest.mark.parametrize(
    ("status", "step", "scored"),
    [
        (Status.RUNNING, 25, 20),
        (Status.RUNNING, 50, 50),
        (Status.FINISHED, 70, 70),
        (Status.DIVERGED, 50, 20),
    ],
)
def test_a_score_is_shown_with_its_own_step(status, step, scored, monkeypatch, capsys):
    monkeypatch.setattr(dashboard, "Gauge", mock.Mock())
    shown = dashboard.Dashboard(Schedule(eval_every=50, eval_steps=[20]))
    shown.assign([Assignment(Run("run", None, RunSettings()), 70)])
    shown.record([RunReport("run", status, step, icl=0.75)])
    assert capsys.readouterr().out.endswith(f"step {scored}, ICL 0.750\n")
