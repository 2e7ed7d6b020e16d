import time

import pytest
from ray.autoscaler.v2.schema import ClusterStatus, LaunchRequest

from orchestrator.hosts.host_troubles import HostTroubles, Trouble
from orchestrator.hosts.placement import Placement
from orchestrator.tune.waiting import HOST_MINUTES, Wait
from search_spaces.errors import InputError, SweepError

TPU = Placement("tpu", {"TPU": 1}, 1)


def refused(reason):
    return HostTroubles(refusal=Trouble(time=0, reason=reason))


def launches(state, count, details=None):
    return [LaunchRequest("", "tpu", count, state, 0, int(time.time()) + 1, details)]


def test_each_reason_is_said_once_whatever_its_numbers():
    wait, said = Wait(TPU, "/logs"), []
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
    assert Wait(TPU, "/logs").news(status, HostTroubles(), training=True) == [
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
    never, once = Wait(TPU, "/logs"), Wait(TPU, "/logs")
    once.news(ClusterStatus(), HostTroubles(), training=False, has_host=True)
    never.began = once.began = time.time() - waited
    assert once.news(ClusterStatus(), troubles, training=False)
    with pytest.raises(SweepError, match=error):
        never.news(ClusterStatus(), troubles, training=False)


def test_the_wait_can_be_endless_but_not_nonsense(monkeypatch):
    monkeypatch.setenv(HOST_MINUTES, "inf")
    wait = Wait(TPU, "/logs")
    wait.began = 0
    assert wait.news(ClusterStatus(), refused("sold out"), training=False)
    monkeypatch.setenv(HOST_MINUTES, "1h")
    with pytest.raises(InputError, match="=1h: should be a number of minutes"):
        Wait(TPU, "/logs")


def test_under_kuberay_what_is_awaited_is_said_each_time_that_no_worker_has_it():
    placement = Placement("gpu", {"GPU": 4}, 1, hidden_growth=True)
    wait = Wait(placement, "/logs")
    said = [
        wait.news(ClusterStatus(), HostTroubles(), training=training)
        for training in (False, False, True, False)
    ]
    assert [len(lines) for lines in said] == [1, 0, 0, 1]
    assert said[0][0].startswith("for a gpu: no worker with 4 GPU is up")

    wait = Wait(placement, "/logs")
    wait.began -= 1801
    with pytest.raises(SweepError, match="a worker group offers 4 GPU in a pod"):
        wait.news(ClusterStatus(), HostTroubles(), training=False)
