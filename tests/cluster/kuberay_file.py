"""cluster/kuberay.yaml, as KubeRay and Ray's autoscaler read it."""

import shlex

import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)

from tests.shared_files import ROOT

MANIFEST = ROOT / "cluster/kuberay.yaml"
ACCOUNT, JOB = yaml.safe_load_all(MANIFEST.read_text())
CLUSTER = JOB["spec"]["rayClusterSpec"]
GROUPS = [CLUSTER["headGroupSpec"], *CLUSTER["workerGroupSpecs"]]
ENTRYPOINT = shlex.split(JOB["spec"]["entrypoint"])


def autoscaling_config():
    metadata = JOB["metadata"] | {"namespace": "default"}
    return _derive_autoscaling_config_from_ray_cr({"metadata": metadata, "spec": CLUSTER})
