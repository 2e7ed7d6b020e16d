"""Everything about cluster/tpu.yaml that needs no cloud. Nothing here authenticates."""

import json
from importlib import resources

import pytest
import yaml
from ray.autoscaler._private.gcp.config import get_node_type
from ray.autoscaler._private.gcp.node import GCPNodeType
from ray.autoscaler._private.providers import _get_node_provider_cls
from ray.autoscaler._private.util import prepare_config, validate_config

from orchestrator.hosts.placement import Execution, Hosts, Inventory, place
from orchestrator.tune.inventory import growth_of
from tests.shared_files import ROOT


@pytest.fixture
def config():
    written = yaml.safe_load((ROOT / "cluster/tpu.yaml").read_text())
    provider = _get_node_provider_cls(written["provider"])
    return provider.fillout_available_node_types_resources(prepare_config(written))


def test_ray_accepts_it_and_adds_no_commands_of_its_own(config):
    validate_config(config)
    kinds = {name: kind["node_config"] for name, kind in config["available_node_types"].items()}
    assert {name: get_node_type(node) for name, node in kinds.items()} == {
        "head": GCPNodeType.COMPUTE,
        "tpu": GCPNodeType.TPU,
    }
    assert config["head_setup_commands"] == config["worker_setup_commands"]
    assert len(config["head_setup_commands"]) == 1
    assert "0.0.0.0" not in str(config)
    assert all((ROOT / path).exists() for path in config["file_mounts"].values())


def unknown_keys(value, schema, schemas):
    schema = schemas[schema["$ref"]] if "$ref" in schema else schema
    if isinstance(value, list):
        return [key for item in value for key in unknown_keys(item, schema["items"], schemas)]
    if not isinstance(value, dict):
        return []
    known = schema["properties"]
    nested = (unknown_keys(value[key], known[key], schemas) for key in value.keys() & known)
    return [*(value.keys() - known), *(key for keys in nested for key in keys)]


@pytest.mark.parametrize(
    ("kind", "document", "root"),
    [("tpu", "tpu.v2alpha1", "Node"), ("head", "compute.v1", "Instance")],
)
def test_node_keys_are_those_of_googles_api(config, kind, document, root):
    file = resources.files("googleapiclient") / f"discovery_cache/documents/{document}.json"
    schemas = json.loads(file.read_text())["schemas"]
    node = config["available_node_types"][kind]["node_config"]
    assert unknown_keys(node, schemas[root], schemas) == []
    assert unknown_keys(node | {"spot": True}, schemas[root], schemas) == ["spot"]


def test_with_no_worker_up_a_sweep_asks_for_every_chip(config):
    head = Hosts(config["available_node_types"]["head"]["resources"])
    placement = place(Execution("auto"), Inventory([head], growth_of(config)))
    assert (placement.device, placement.resources, placement.concurrent) == ("tpu", {"TPU": 1}, 32)
