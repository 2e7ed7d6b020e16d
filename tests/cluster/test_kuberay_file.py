"""Everything about cluster/kuberay.yaml that needs no nodes. Nothing here authenticates."""

import os
import re
import shutil

import pytest
import ray

from tests.cluster.kuberay_file import (
    ACCOUNT,
    CLUSTER,
    ENTRYPOINT,
    GROUPS,
    JOB,
    autoscaling_config,
)
from tests.cluster.simulation import confined
from tests.commands import run

CRD = os.environ.get("KUBERAY_RAYJOB_CRD", "")
MISSING = [name for name in ("etcd", "kube-apiserver", "kubectl") if not shutil.which(name)]


def test_rays_autoscaler_finds_each_groups_devices():
    kinds = autoscaling_config()["available_node_types"]
    devices = {
        name: {key: count for key, count in kind["resources"].items() if key != "memory"}
        for name, kind in kinds.items()
    }
    assert devices == {
        "headgroup": {"CPU": 0},
        "gpu": {"CPU": 6, "GPU": 1},
        "tpu": {"CPU": 24, "TPU": 4, "TPU-v6e-4-head": 1},
    }
    assert {kind["min_workers"] for kind in kinds.values()} == {0}


def test_it_keeps_the_operators_rules_that_the_crd_lacks():
    """Those of KubeRay 1.7's validation.go that bear on a RayJob with autoscaling and a token."""
    job = JOB["spec"]
    assert re.fullmatch(r"[a-z]([-a-z0-9]{0,45}[a-z0-9])?", JOB["metadata"]["name"])
    assert job["backoffLimit"] > 0
    assert job.keys().isdisjoint(["clusterSelector", "submissionMode"])  # some forbid retries
    assert job["shutdownAfterJobFinishes"]
    assert CLUSTER["authOptions"] == {"mode": "token"}  # a RayJob cannot use Kubernetes's own
    assert CLUSTER["rayVersion"].split(".")[:2] == ray.__version__.split(".")[:2]
    assert CLUSTER["enableInTreeAutoscaling"]
    for group in GROUPS:
        pod = group["template"]["spec"]
        assert pod.get("restartPolicy", "Never") == "Never"
        assert group.keys().isdisjoint(["resources", "suspend"])
        assert "labels" not in group["rayStartParams"]
        assert 0 <= group.get("minReplicas", 0) <= group.get("maxReplicas", 0)
        variables = [each["name"] for each in pod["containers"][0].get("env", [])]
        assert "RAY_enable_autoscaler_v2" not in variables


def test_every_pod_runs_one_image_and_may_write_the_bucket():
    pods = [group["template"]["spec"] for group in GROUPS]
    assert len({container["image"] for pod in pods for container in pod["containers"]}) == 1
    assert {pod["serviceAccountName"] for pod in pods} == {ACCOUNT["metadata"]["name"]}


@pytest.mark.slow
def test_the_entrypoint_plans_the_papers_sweep(tmp_path):
    _, _, module, *arguments = ENTRYPOINT
    arguments[arguments.index("--out") + 1] = tmp_path
    assert "90 to train" in run(*arguments, "--dry-run", module=module)


@pytest.mark.slow
@pytest.mark.skipif(bool(MISSING), reason=f"needs {', '.join(MISSING)} on the path")
@pytest.mark.skipif(
    not os.path.isfile(CRD), reason="set KUBERAY_RAYJOB_CRD to KubeRay's ray.io_rayjobs.yaml"
)
def test_an_api_server_accepts_it_and_refuses_a_misspelt_key(tmp_path):
    confined("tests.cluster.api_server", tmp_path, os.path.abspath(CRD))
