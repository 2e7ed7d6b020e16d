import time

import pytest
from ray.autoscaler.v2.schema import ClusterStatus, LaunchRequest, ResourceUsage

from orchestrator.hosts.host_troubles import HostTroubles, Trouble
from orchestrator.tune.waiting import HOST_MINUTES, Wait
from search_spaces.errors import InputError, SweepError


def refused(reason):
    return HostTroubles(refusal=Trouble(time=0, reason=reason))


def launches(state, count, details=None):
    return [LaunchRequest("", "tpu", count, state, 0, int(time.time()) + 1, details)]


def test_each_reason_is_said_once_whatever_its_numbers():
    wait, said = Wait("tpu", "/logs"), []
    for look, reason in enumerate(["no quota", "sold out [0x1f]", "no quota", "sold out [0x2e]"]):
        status = ClusterStatus(pending_launches=launches("PENDING", 8 - look))
        said += wait.news(status, refused(reason), training=False)
    assert said == [
        "for a tpu: the autoscaler is starting 8 node(s)",
        "for a tpu: a host was refused: no quota",
        "for a tpu: a host was refused: sold out [0x1f]",
    ]


def test_another_providers_empty_reason_points_to_the_log():
    details = "launch failed with Failed to launch 5 nodes of type tpu with request id 1f-2e: "
    status = ClusterStatus(failed_launches=launches("FAILED", 1, details))
    assert Wait("tpu", "/logs").news(status, HostTroubles(), training=True) == [
        "for another tpu: a host was refused: see /logs/monitor.log"
    ]


@pytest.mark.parametrize(
    ("waited", "troubles", "error"),
    [
        (1801, refused("no quota."), "in 30 minutes; a host was refused: no quota. Check"),
        (0, HostTroubles(failed_setups=[Trouble(time=0, reason="no pip")] * 3), "failed: no pip"),
    ],
)
def test_a_sweep_stops_only_if_no_host_has_ever_joined(waited, troubles, error):
    never, once = Wait("tpu", "/logs"), Wait("tpu", "/logs")
    joined = ClusterStatus(cluster_resource_usage=[ResourceUsage("TPU", 4)])
    once.news(joined, HostTroubles(), training=False)
    never.began = once.began = time.time() - waited
    assert once.news(ClusterStatus(), troubles, training=False)
    with pytest.raises(SweepError, match=error):
        never.news(ClusterStatus(), troubles, training=False)


def test_the_wait_can_be_endless_but_not_nonsense(monkeypatch):
    monkeypatch.setenv(HOST_MINUTES, "inf")
    wait = Wait("tpu", "/logs")
    wait.began = 0
    assert wait.news(ClusterStatus(), refused("sold out"), training=False)
    monkeypatch.setenv(HOST_MINUTES, "1h")
    with pytest.raises(InputError, match="=1h: should be a number of minutes"):
        Wait("tpu", "/logs")
