"""Placing and packing on a cluster whose autoscaler cannot be seen, as under KubeRay."""

import contextlib
from types import SimpleNamespace

import pytest
from ray._common.usage.usage_constants import KUBERAY_ENV

from analysis.store import lock
from analysis.store.files import Store
from orchestrator.hosts.placement import Execution, Hosts, Inventory, place, scout
from orchestrator.tune import inventory, tuning
from search_spaces.errors import InputError
from tests.commands import write_tiny
from tests.orchestrator.in_process import agenda_for

HEAD, HEAD_WITH_CPUS = Hosts({}), Hosts({"CPU": 8})
GPU = Hosts({"CPU": 6, "GPU": 1})
HALF_A_SLICE = Hosts({"TPU": 4}, 1, "v4-16", hosts_per_slice=2)


def placed(live, **options):
    return place(Execution("auto", **options), Inventory(live, hidden_growth=True))


@pytest.mark.parametrize(
    ("live", "options", "resources"),
    [
        ([HEAD], {"device": "gpu"}, {"GPU": 1}),
        ([HEAD], {"device": "cpu"}, {"CPU": 1}),
        ([HEAD_WITH_CPUS], {"device": "tpu", "devices_per_run": 2}, {"TPU": 2}),
        ([HEAD_WITH_CPUS, GPU], {}, {"GPU": 1}),
        ([HEAD, GPU], {"device": "tpu"}, {"TPU": 1}),
        ([HEAD, GPU], {"device": "gpu", "devices_per_run": 4}, {"GPU": 4}),
        ([HEAD, HALF_A_SLICE], {"device": "tpu", "devices_per_run": 8}, {"TPU-v4-16-head": 1}),
    ],
)
def test_a_trial_reserves_what_was_asked_for_whatever_is_up(live, options, resources):
    placement = placed(live, **options)
    assert (placement.resources, placement.open_ended) == (resources, True)


@pytest.mark.parametrize("live", [[HEAD], [HEAD_WITH_CPUS], [HEAD, Hosts({"CPU": 64})]])
def test_cpus_are_never_the_default(live):
    with pytest.raises(InputError, match="Give --device gpu or tpu to ask for one and wait"):
        placed(live)


@pytest.mark.parametrize(
    ("program", "kuberay", "config"),
    [("monitor.py", False, {}), ("monitor.py", True, None), ("log_monitor.py", False, None)],
)
def test_only_a_head_with_its_own_monitor_shows_its_limits(program, kuberay, config, monkeypatch):
    process = SimpleNamespace(info={"cmdline": ["python", f"/ray/{program}", "--logs-dir=/logs"]})
    monkeypatch.setattr(inventory.psutil, "process_iter", lambda _: [process])
    monkeypatch.setattr(inventory, "logs_folder", lambda: "/logs")
    if kuberay:
        monkeypatch.setenv(KUBERAY_ENV, "1")
    assert inventory._autoscaler_config() == config


def test_max_concurrent_stands_for_the_clusters_size():
    placement = placed([HEAD], device="gpu", max_concurrent=8).sized_for([GPU] * 3)
    assert (placement.concurrent, placement.open_ended) == (8, False)


def test_a_run_over_a_slice_first_waits_for_one_chip():
    execution = Execution("auto", device="tpu", devices_per_run=8)
    assert scout(execution, Inventory([HEAD, GPU], hidden_growth=True)).resources == {"TPU": 1}
    assert scout(execution, Inventory([HEAD, HALF_A_SLICE], hidden_growth=True)) is None
    assert scout(execution, Inventory([HEAD])) is None


def test_a_containers_own_disk_is_refused_and_a_volume_is_not(tmp_path, monkeypatch):
    mounts = [SimpleNamespace(mountpoint="/", fstype="overlay")]
    monkeypatch.setattr(inventory.psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(inventory, "live_nodes", list)
    job, cluster = SimpleNamespace(store=Store.at(tmp_path)), Inventory([], hidden_growth=True)
    with pytest.raises(InputError, match="will not see"):
        inventory.check_cluster(job, {}, placed([], device="gpu"), cluster)
    mounts.append(SimpleNamespace(mountpoint=str(tmp_path.resolve()), fstype="ext4"))
    inventory.check_cluster(job, {}, placed([], device="gpu"), cluster)


@pytest.mark.parametrize(
    ("seeds", "draws", "most"), [(1, 90, 1), (1, 90, 3), (1, 90, 32), (1, 90, 200), (2, 3, 8)]
)
def test_packs_follow_the_cluster_to_its_limit_in_a_few_steps(
    seeds, draws, most, tmp_path, monkeypatch
):
    """The autoscaler here adds one GPU at a time, for as long as a trial is pending."""
    live, jobs = [], 0
    monkeypatch.setattr(tuning, "live_hosts", lambda: live)
    monkeypatch.setattr(tuning, "_GROWTH_SECONDS", 0)
    placement, sets = placed(live, device="gpu"), (f"seeds={seeds}", f"search.draws={draws}")
    agenda = agenda_for(write_tiny(tmp_path), tmp_path / "out", *sets)
    with lock.hold(agenda.store) as token:
        while (jobs := jobs + 1) < 10:
            placement = placement.sized_for(live)
            job = agenda.next_job(lock.Writer(agenda.store, token), placement, Execution())
            packs, watch = job.packs, tuning.GrowthWatch(job, placement)
            with contextlib.suppress(tuning._Outgrown):
                watch.on_step_end(0, [])
                while len(live) < min(most, len(packs)):
                    live.append(GPU)
                    watch.on_step_end(0, [])
                break
    assert len(live) == min(most, seeds * draws)
    assert len(live) <= len(packs) <= 2 * len(live)
    assert jobs <= len(live).bit_length()
