"""Ray's provider for Google Cloud, made fit for spot TPUs. cluster/tpu.yaml names it.

It runs in the head's autoscaler, and in `ray up` and `ray down`. It overrides private methods, so
check it at each upgrade of Ray. They are not in compat.py, since they need the `gcp` extra.

Ray's provider holds its lock until an operation of the cloud's has ended, which takes minutes, and
the autoscaler stands still meanwhile. Here nothing waits for an operation with the lock held.
"""

import copy
import functools
import logging
import math
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from google_auth_httplib2 import AuthorizedHttp  # type: ignore[import-untyped]
from googleapiclient.errors import HttpError
from googleapiclient.http import HttpRequest, build_http
from ray.autoscaler._private.gcp.config import get_node_type
from ray.autoscaler._private.gcp.node import GCPNodeType
from ray.autoscaler._private.gcp.node_provider import GCPNodeProvider
from ray.autoscaler.tags import (
    NODE_KIND_WORKER,
    STATUS_UP_TO_DATE,
    TAG_RAY_CLUSTER_NAME,
    TAG_RAY_NODE_KIND,
    TAG_RAY_NODE_STATUS,
)

from orchestrator.hosts.host_troubles import FAILED_SETUPS, HostTroubles, Trouble

logger = logging.getLogger(__name__)

_TAKEN_BACK = ("PREEMPTED", "TERMINATED")  # such a TPU never runs again, but holds its quota
_BUSY = "unable to queue the operation"  # while the TPU has another
_LOOK_SECONDS = 10
_PAUSE_SECONDS = 900
_SSH_CHATTER = re.compile(
    r"(Shared c|C)onnection to \S+ closed\.|logout|exit|bash: (cannot set term|no job control).*"
)
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class SpotProvider(GCPNodeProvider):
    def __init__(self, provider_config: dict[str, Any], cluster_name: str) -> None:
        super().__init__(provider_config, cluster_name)
        self._looked_at = -math.inf
        self._troubles = HostTroubles()
        self._last_failure: dict[str, str | None] = {}  # of each worker's latest command
        self._unwanted: set[str] = set()  # TPUs that were too busy to be deleted

    def _construct_clients(self) -> None:
        super()._construct_clients()  # type: ignore[no-untyped-call]
        for each in self.resources.values():
            each.resource._requestBuilder = _Request

    def non_terminated_nodes(self, tag_filters: dict[str, str]) -> list[str]:
        with self.lock:
            if time.monotonic() - self._looked_at >= _LOOK_SECONDS:
                self._looked_at = time.monotonic()
                self._delete_leftovers()
        return list(super().non_terminated_nodes(tag_filters))

    def nodes_for_teardown(self, tag_filters: dict[str, str]) -> list[str]:
        """Ray's own list has only the TPUs that are running. `ray down` ends when it is empty."""
        running = self.non_terminated_nodes(dict(tag_filters))
        tpus = (tpu["name"] for tpu in self._own_tpus(tag_filters))
        return list(dict.fromkeys([*running, *tpus]))

    def set_node_tags(self, node_id: str, tags: dict[str, str]) -> None:
        node = self._get_node(node_id)
        node.resource.set_labels(node=node, labels=tags)
        with self.lock:
            # Ray reads its cache next. A stale one makes it set a healthy host up again.
            self.node_tags(node_id).update(tags)
            if tags.get(TAG_RAY_NODE_STATUS) == STATUS_UP_TO_DATE and self._troubles.failed_setups:
                self._troubles.failed_setups = []
                self._troubles.write()

    def create_node(
        self, base_config: dict[str, Any], tags: dict[str, str], count: int
    ) -> dict[str, Any]:
        failed = self._troubles.failed_setups
        if len(failed) == FAILED_SETUPS and time.time() - failed[-1].time < _PAUSE_SECONDS:
            # Each further host would be billed until it had failed too.
            self._note_refusal(
                f"new hosts wait {_PAUSE_SECONDS // 60} minutes, since the set-up of the last "
                f"{FAILED_SETUPS} failed: {failed[-1].reason}"
            )
            raise RuntimeError("Waiting, after hosts whose set-up failed.")
        try:
            if self._is_reused(kind := get_node_type(base_config)):
                return dict(super().create_node(base_config, tags, count))
            created = self.resources[kind].create_instances(base_config, tags, count)
            return {name: operation for operation, name in created}
        except Exception as error:
            if tags[TAG_RAY_NODE_KIND] == NODE_KIND_WORKER:  # `ray up` shows the head's itself
                self._note_refusal(_clouds_words(error))
            raise

    def terminate_node(self, node_id: str) -> None:
        with self.lock:
            if reason := self._last_failure.pop(node_id, None):  # Ray has given up on its set-up
                failed = [*self._troubles.failed_setups, Trouble(time=time.time(), reason=reason)]
                self._troubles.failed_setups = failed[-FAILED_SETUPS:]
                self._troubles.write()
        kind = GCPNodeType.name_to_type(node_id)
        if kind == GCPNodeType.TPU:
            self._delete_tpu(node_id)
        elif self._is_reused(kind):
            super().terminate_node(node_id)
        else:
            self._thread_unsafe_terminate_node(node_id)  # safe, since requests share nothing

    def get_command_runner(self, log_prefix: str, node_id: str, *args: Any, **options: Any) -> Any:
        auth_config, cluster_name, runner, *rest = args
        if self.node_tags(node_id).get(TAG_RAY_NODE_KIND) == NODE_KIND_WORKER:
            runner = _Listener(functools.partial(self._last_failure.__setitem__, node_id))
        return super().get_command_runner(
            log_prefix, node_id, auth_config, cluster_name, runner, *rest, **options
        )

    def _note_refusal(self, reason: str) -> None:
        with self.lock:
            self._troubles.refusal = Trouble(time=time.time(), reason=reason)
            self._troubles.write()

    def _is_reused(self, kind: GCPNodeType) -> bool:
        return bool(self.cache_stopped_nodes) and kind == GCPNodeType.COMPUTE

    def _delete_leftovers(self) -> None:
        for tpu in self._own_tpus({TAG_RAY_NODE_KIND: NODE_KIND_WORKER}):
            if tpu["state"] in _TAKEN_BACK or tpu["name"] in self._unwanted:
                logger.info("Deleting %s, which is %s.", tpu["name"], tpu["state"])
                self._last_failure.pop(tpu["name"], None)  # its set-up was not to blame
                try:
                    self._delete_tpu(tpu["name"])
                except HttpError as error:
                    logger.warning("%s stays until the next look: %s", tpu["name"], error)

    def _delete_tpu(self, name: str) -> None:
        """Only begins to. Ray deletes hosts one by one, on the thread that asks for new ones."""
        tpus = self.resources[GCPNodeType.TPU]
        try:
            if tpus.get_instance(name)["state"] != "DELETING":
                tpus.delete_instance(name, wait_for_operation=False)
            self._unwanted.discard(name)
        except HttpError as error:
            if _BUSY in str(error):
                self._unwanted.add(name)
            elif error.status_code != 404:
                raise

    def _own_tpus(self, labels: dict[str, str]) -> list[dict[str, Any]]:
        """In any state. The zone also holds other clusters' TPUs, and those made by hand."""
        tpus: Any = self.resources.get(GCPNodeType.TPU)
        if tpus is None:
            return []
        listing = tpus.resource.projects().locations().nodes().list(parent=tpus.path).execute()
        wanted = (labels | {TAG_RAY_CLUSTER_NAME: self.cluster_name}).items()
        return [tpu for tpu in listing.get("nodes", []) if wanted <= tpu.get("labels", {}).items()]


class _Request(HttpRequest):  # type: ignore[misc]
    """Answers with a whole listing. Ray reads one page, and gives up the hosts that it lacks."""

    def execute(self, http: Any = None, num_retries: int = 0) -> dict[str, Any]:
        # Threads cannot share a connection.
        http = http or AuthorizedHttp(self.http.credentials, http=build_http())
        whole: dict[str, Any] = HttpRequest.execute(copy.copy(self), http, num_retries)
        while token := whole.pop("nextPageToken", None):
            following = copy.copy(self)
            following.uri = f"{self.uri}&{urlencode({'pageToken': token})}"
            for name, value in HttpRequest.execute(following, http, num_retries).items():
                whole[name] = whole.get(name, []) + value if isinstance(value, list) else value
        if places := whole.get("unreachable"):
            raise OSError(f"Google Cloud cannot list the hosts of {', '.join(places)} just now.")
        return whole


class _Listener:
    """Runs a worker's commands in place of `subprocess`, and keeps a failure's last words."""

    DEVNULL = subprocess.DEVNULL
    check_output = staticmethod(subprocess.check_output)

    def __init__(self, note: Callable[[str | None], None]) -> None:
        self._note = note

    def check_call(self, command: list[str], **_: Any) -> None:
        with tempfile.TemporaryFile() as log:  # ssh's shared connection would hold a pipe open
            done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            log.seek(0)
            output = _COLOUR.sub("", log.read().decode(errors="replace"))
        sys.stdout.write(output)  # the autoscaler's log
        lines = map(str.strip, output.splitlines())
        words = " ".join([line for line in lines if line and not _SSH_CHATTER.fullmatch(line)][-3:])
        self._note((words or f"exit status {done.returncode}") if done.returncode else None)
        done.check_returncode()


def _clouds_words(error: Exception) -> str:
    if isinstance(error, HttpError):
        return str(error.reason)
    detail = error.args[0] if error.args else None  # a failed operation's status
    return str(detail.get("message", detail)) if isinstance(detail, dict) else str(error)
