import pytest

from tests.cluster.simulation import confined


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["growth", "head_with_cpus"])
def test_a_head_without_workers_gains_some(scenario, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    monkeypatch.setenv("AUTOSCALER_UPDATE_INTERVAL_S", "2")
    confined("tests.cluster.kuberay", scenario, tmp_path)
