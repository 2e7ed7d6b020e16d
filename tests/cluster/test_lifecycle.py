import shutil

import pytest

from tests.cluster.simulation import confined
from tests.shared_files import needs_installs, needs_libtpu

pytestmark = pytest.mark.slow
needs_slurm = pytest.mark.skipif(not shutil.which("slurmctld"), reason="needs slurmctld and slurmd")


def test_the_autoscaler_grows_replaces_and_shrinks(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    confined("tests.cluster.autoscaling", tmp_path)


@pytest.mark.skipif(not shutil.which("rsync"), reason="needs rsync")
@pytest.mark.parametrize("scenario", ["preemptions", "failures"])
def test_spot_hosts(scenario, tmp_path):
    confined("tests.cluster.spot_hosts", scenario, tmp_path)


@needs_slurm
def test_each_node_gets_its_whole_share_however_the_job_was_asked_for(tmp_path):
    confined("tests.cluster.slurm_options", tmp_path)


@needs_slurm
def test_slurm_jobs_save_requeue_and_leave_each_other_alone(tmp_path):
    confined("tests.cluster.slurm_jobs", tmp_path)


@needs_installs
@needs_libtpu
def test_ray_up_submit_and_down(tmp_path):
    confined("tests.cluster.launcher", tmp_path)
