"""A stand-in for Google's TPU and Compute APIs on loopback. Nothing here authenticates."""

import contextlib
import http.server
import itertools
import json
import threading
import time
import uuid
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import yaml
from google.auth.credentials import AnonymousCredentials
from googleapiclient import discovery
from ray.autoscaler._private.gcp import node_provider
from ray.autoscaler._private.util import prepare_config

from orchestrator.tune.gcp_provider import SpotProvider
from tests.shared_files import ROOT

ZONE = "projects/stand-in/locations/us-west4-a"
HEAD = "ray-icl-sweep-head-0-compute"
NO_QUOTA = "Quota limit 'TPUV5sPreemptibleLitepodServingPerProjectPerZone' has been exceeded"
BUSY = "unable to queue the operation"  # the words after which Ray tries a label again


class Provider(SpotProvider):
    """Ours, with Google's own clients aimed at the stand-in."""

    def _construct_clients(self):
        options = {"api_endpoint": self.provider_config["stand_in"]}
        compute, tpu = (
            discovery.build(*api, credentials=AnonymousCredentials(), client_options=options)
            for api in (("compute", "v1"), ("tpu", "v2alpha1"))
        )
        clients = None, None, compute, tpu
        with mock.patch.object(
            node_provider, "construct_clients_from_provider_config", return_value=clients
        ):
            super()._construct_clients()

    @staticmethod
    def bootstrap_config(cluster_config):
        return cluster_config  # the real one sets up accounts and keys


class Cloud(contextlib.AbstractContextManager):
    """A TPU holds its share of the quota until it is deleted, in whatever state.

    A change is an operation, which takes its method's `seconds`, and a TPU has one at a time.
    Listings come in pages, and a filter can leave a page empty.
    """

    def __init__(self, quota, power_on=lambda address: None, power_off=lambda address: None):
        self.quota = quota
        self.tpus = {}
        self.created = []
        self.has_head = True
        self.stocked_out = False
        self.reachable = True
        self.page_size = 2
        self.seconds = {"POST": 0, "PATCH": 0, "DELETE": 0}
        self._operations = {}
        self._pending = {}  # of a TPU: the operation, its method, its start and its effect
        self._power_on, self._power_off = power_on, power_off
        self._addresses = (f"127.0.1.{number}" for number in itertools.count(1))
        self._lock = threading.RLock()
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.answer = self._answer
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def cluster_file(self):
        """tpu.yaml, as `ray up` completes it."""
        config = prepare_config(yaml.safe_load((ROOT / "cluster/tpu.yaml").read_text()))
        config["provider"] |= {"module": f"{__name__}.Provider", "project_id": "stand-in"}
        config["provider"]["stand_in"] = f"http://127.0.0.1:{self._server.server_port}/"
        return Provider.fillout_available_node_types_resources(config)

    def add(self, name, state, labels):
        endpoint = {"ipAddress": next(self._addresses)}
        tpu = {"name": f"{ZONE}/nodes/{name}", "state": state, "networkEndpoints": [endpoint]}
        self.tpus[tpu["name"]] = tpu | ({"labels": labels} if labels else {})
        return tpu["name"]

    def address(self, name):
        return self.tpus[name]["networkEndpoints"][0]["ipAddress"]

    def preempt(self, name):
        with self._lock:
            self.tpus[name]["state"] = "PREEMPTED"
            self._power_off(self.address(name))

    def _answer(self, method, path, query, body):
        with self._lock:
            self._finish_operations()
            if path.startswith("v2alpha1/"):
                return self._tpu_api(method, path.removeprefix("v2alpha1/"), query, body)
            self.has_head &= method != "DELETE"
            labels = {"ray-node-type": "head", "ray-user-node-type": "head"}
            head = {"name": HEAD, "status": "RUNNING", "labels": labels}
            if not path.endswith("/instances"):
                return 200, {"name": "operation", "status": "DONE"}
            if "pageToken" not in query:
                return 200, {"nextPageToken": "past others' machines"}
            listed = self.has_head and "= worker" not in query["filter"][0]
            return 200, {"items": [head]} if listed else {}

    def _tpu_api(self, method, name, query, body):
        if "/operations/" in name:
            return 200, self._operations[name]
        if method == "POST":
            if len(self.tpus) >= self.quota:
                return _error(429, NO_QUOTA)
            name = self.add(query["nodeId"][0], "CREATING", body["labels"])
            self.tpus[name]["acceleratorType"] = body["acceleratorType"]
            endpoints = self.tpus[name].pop("networkEndpoints")
            return self._begin(method, name, lambda: self._boot(name, endpoints))
        if name.endswith("/nodes"):
            return 200, self._page(query.get("pageToken", [""])[0])
        if name not in self.tpus:
            return _error(404, f"{name} was not found")
        if method == "GET":
            return 200, self.tpus[name]
        if name in self._pending:
            return _error(409, BUSY)
        if method == "PATCH":
            return self._begin(method, name, lambda: self.tpus[name].update(body))
        self.tpus[name]["state"] = "DELETING"
        self._power_off(self.address(name))
        return self._begin(method, name, lambda: self.tpus.__delitem__(name))

    def _page(self, after):
        if not self.reachable:
            return {"unreachable": [ZONE]}
        left = sorted(name for name in self.tpus if name > after)
        names = left[: self.page_size]
        page = {"nodes": [self.tpus[name] for name in names]} if names else {}
        return page | ({"nextPageToken": names[-1]} if names != left else {})

    def _begin(self, method, tpu, effect):
        name = f"{ZONE}/operations/{uuid.uuid4().hex}"
        self._operations[name] = operation = {"name": name, "done": False}
        self._pending[tpu] = operation, method, time.monotonic(), effect
        return 200, dict(operation)

    def _finish_operations(self):
        for tpu, (operation, method, began, effect) in list(self._pending.items()):
            if time.monotonic() - began >= self.seconds[method]:
                del self._pending[tpu]
                operation |= {"done": True} | (effect() or {"response": {}})

    def _boot(self, name, endpoints):
        if self.stocked_out:
            del self.tpus[name]
            message = f"There is no more capacity in the zone [EID: 0x0{uuid.uuid4().hex}]"
            return {"error": {"code": 8, "message": message}}
        self.tpus[name] |= {"state": "READY", "networkEndpoints": endpoints}
        self.created.append(name)
        self._power_on(self.address(name))
        return None


def _error(status, message):
    return status, {"error": {"code": status, "message": message}}


class _Handler(http.server.BaseHTTPRequestHandler):
    def respond(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, answer = self.server.answer(self.command, url.path[1:], parse_qs(url.query), body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_DELETE = do_GET = do_PATCH = do_POST = respond

    def log_message(self, *_):
        pass
