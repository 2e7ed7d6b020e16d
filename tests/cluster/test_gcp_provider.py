"""Our provider, through Google's own client, over a stand-in for the API."""

import contextlib
import math
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import yaml
from ray.autoscaler.sdk import teardown_cluster

from orchestrator.hosts.host_troubles import HostTroubles
from orchestrator.tune import gcp_provider
from tests.cluster.cloud import HEAD, NO_QUOTA, Cloud, Provider

WORKER = {"ray-cluster-name": "icl-sweep", "ray-node-type": "worker", "ray-node-name": "worker"}


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with Cloud(quota=8) as cloud:
        yield cloud


@pytest.fixture
def provider(cloud):
    return Provider(cloud.cluster_file()["provider"], "icl-sweep")


def create(cloud, provider):
    node = cloud.cluster_file()["available_node_types"]["tpu"]["node_config"]
    provider.create_node(node, WORKER, 1)
    return cloud.created[-1]


def states(cloud, provider):
    provider.non_terminated_nodes({})
    return [tpu["state"] for tpu in cloud.tpus.values()]


@pytest.fixture
def during(cloud, monkeypatch):
    """A block, throughout which another thread's `call` waits for an operation of `method`."""
    waiting, over = threading.Event(), threading.Event()
    between_polls = SimpleNamespace(sleep=lambda _: (waiting.set(), over.wait(2)))
    monkeypatch.setattr("ray.autoscaler._private.gcp.node.time", between_polls)
    monkeypatch.setattr(gcp_provider, "_LOOK_SECONDS", 0)

    @contextlib.contextmanager
    def block(method, call):
        cloud.seconds[method] = 20  # so that a block that waits for it fails, and does not hang
        with ThreadPoolExecutor() as pool:
            called = pool.submit(call)
            assert waiting.wait(20)
            try:
                yield
                assert not called.done()
            finally:
                cloud.seconds[method] = 0
                over.set()
            called.result()

    return block


def add_those_of_others(cloud):
    owners = [None, {"ray-node-type": "worker"}, WORKER | {"ray-cluster-name": "icl-sweep-2"}]
    return [cloud.add(f"theirs-{i}-tpu", "PREEMPTED", labels) for i, labels in enumerate(owners)]


def test_only_this_clusters_preempted_tpus_are_deleted(cloud, provider):
    kept = add_those_of_others(cloud)
    for state in ("READY", "CREATING", "REPAIRING", "STOPPED", "PREEMPTED", "TERMINATED"):
        kept.append(cloud.add(f"{state}-tpu", state, WORKER))
    provider.non_terminated_nodes({})
    assert list(cloud.tpus) == kept[:-2]


def test_every_page_of_a_listing_is_read(cloud, provider):
    add_those_of_others(cloud)
    ours = [cloud.add(f"worker-{i}-tpu", "READY", WORKER) for i in range(5)]
    assert provider.non_terminated_nodes({}) == [HEAD, *ours]


def test_a_zone_that_cannot_be_reached_is_not_taken_for_an_empty_one(cloud, provider):
    cloud.reachable = False
    with pytest.raises(OSError, match="us-west4-a"):
        provider.non_terminated_nodes({})


def test_hosts_are_deleted_labelled_and_asked_for_while_others_start(cloud, provider, during):
    lost, kept = create(cloud, provider), create(cloud, provider)
    with during("POST", lambda: create(cloud, provider)):
        cloud.preempt(lost)
        provider.set_node_tags(kept, {"ray-node-status": "up-to-date"})
        assert states(cloud, provider) == ["READY", "CREATING"]
        cloud.quota = 0
        with pytest.raises(Exception, match=NO_QUOTA):
            create(cloud, provider)


def test_a_preempted_host_is_deleted_while_another_is_labelled(cloud, provider, during):
    lost, kept = create(cloud, provider), create(cloud, provider)
    with during("PATCH", lambda: provider.set_node_tags(kept, {"ray-node-status": "up-to-date"})):
        cloud.preempt(lost)
        assert states(cloud, provider) == ["READY"]  # and the cache has the old label
    assert provider.node_tags(kept)["ray-node-status"] == "up-to-date"


def test_a_host_that_is_given_up_while_it_starts_goes_afterwards(cloud, provider, during):
    with during("POST", lambda: create(cloud, provider)):
        provider.terminate_nodes(list(cloud.tpus))
    assert states(cloud, provider) == []


def test_no_deletion_waits_for_another(cloud, provider, monkeypatch):
    monkeypatch.setattr("ray.autoscaler._private.gcp.node.time", None)  # its polls would sleep
    cloud.seconds["DELETE"] = math.inf
    provider.terminate_nodes([create(cloud, provider), create(cloud, provider)])
    assert states(cloud, provider) == ["DELETING"] * 2


def test_ray_down_leaves_none_of_ours_in_any_state(cloud, tmp_path, monkeypatch):
    theirs = add_those_of_others(cloud)
    for state in ("READY", "REPAIRING", "STOPPED", "PREEMPTED"):
        cloud.add(f"{state}-tpu", state, WORKER)
    cloud.seconds["DELETE"] = 0.3
    (tmp_path / "tpu.yaml").write_text(yaml.safe_dump(cloud.cluster_file()))
    monkeypatch.setattr("ray.autoscaler._private.commands.POLL_INTERVAL", 0.1)
    teardown_cluster(str(tmp_path / "tpu.yaml"), workers_only=True)  # the head would need ssh
    assert list(cloud.tpus) == theirs


def test_deleting_a_tpu_that_has_gone_is_no_error(cloud, provider):
    gone, other = create(cloud, provider), create(cloud, provider)
    del cloud.tpus[gone]
    provider.terminate_nodes([gone, other])
    assert states(cloud, provider) == []


def test_a_label_reads_as_it_was_just_written(cloud, provider):
    tpu = create(cloud, provider)
    provider.set_node_tags(tpu, {"ray-node-status": "up-to-date"})
    assert provider.node_tags(tpu)["ray-node-status"] == "up-to-date"


@pytest.mark.parametrize(
    ("fault", "reason"),
    [({"quota": 0}, NO_QUOTA), ({"stocked_out": True}, "There is no more capacity in the zone")],
)
def test_a_refusal_keeps_the_clouds_words(cloud, provider, fault, reason):
    vars(cloud).update(fault)
    with pytest.raises(Exception, match=reason):
        create(cloud, provider)
    assert HostTroubles.read(since=0).refusal.reason.startswith(reason)
    assert HostTroubles.read(since=time.time() + 1).refusal is None


def test_failed_setups_keep_their_words_and_pause_new_hosts(cloud, provider, monkeypatch):
    def fail_setup():
        tpu = create(cloud, provider)
        runner = provider.get_command_runner("", tpu, {"ssh_user": "a"}, "", subprocess, True)
        script = r"printf '\e[31mNo such package\e[0m\r\nShared connection to a closed.\n'; exit 1"
        script = f"echo 'bash: no job control in this shell'; {script}"
        with pytest.raises(subprocess.CalledProcessError):
            runner._command_runners[0].process_runner.check_call(["bash", "-c", script])
        provider.terminate_node(tpu)

    fail_setup()
    provider.set_node_tags(create(cloud, provider), {"ray-node-status": "up-to-date"})
    assert HostTroubles.read(0).failed_setups == []
    for _ in range(3):
        fail_setup()
    assert [each.reason for each in HostTroubles.read(0).failed_setups] == ["No such package"] * 3
    with pytest.raises(RuntimeError, match="set-up failed"):
        create(cloud, provider)
    assert len(cloud.created) == 5
    monkeypatch.setattr(gcp_provider, "_PAUSE_SECONDS", 0)
    assert create(cloud, provider) in cloud.tpus
