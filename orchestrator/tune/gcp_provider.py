"""Ray's provider for Google Cloud, made fit for spot TPUs. cluster/tpu.yaml names it.

It runs in the head's autoscaler, and in `ray up` and `ray down`. It overrides private methods, so
check it at each upgrade of Ray. They are not in compat.py, since they need the `gcp` extra.
"""

import functools
import logging
import math
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from googleapiclient.errors import HttpError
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

    def non_terminated_nodes(self, tag_filters: dict[str, str]) -> list[str]:
        with self.lock:
            if time.monotonic() - self._looked_at >= _LOOK_SECONDS:
                self._looked_at = time.monotonic()
                self._delete_preempted()
        return list(super().non_terminated_nodes(tag_filters))

    def nodes_for_teardown(self, tag_filters: dict[str, str]) -> list[str]:
        """Ray's own list has only the TPUs that are running."""
        running = self.non_terminated_nodes(dict(tag_filters))
        tpus = (tpu["name"] for tpu in self._own_tpus(tag_filters) if tpu["state"] != "DELETING")
        return list(dict.fromkeys([*running, *tpus]))

    def set_node_tags(self, node_id: str, tags: dict[str, str]) -> None:
        """Ray reads its cache next. A stale one makes it set a healthy host up again."""
        with self.lock:
            super().set_node_tags(node_id, tags)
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
            return dict(super().create_node(base_config, tags, count))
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
            if GCPNodeType.name_to_type(node_id) == GCPNodeType.TPU:
                self._thread_unsafe_terminate_node(node_id)  # the other crashes if it has gone
            else:
                super().terminate_node(node_id)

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

    def _delete_preempted(self) -> None:
        for tpu in self._own_tpus({TAG_RAY_NODE_KIND: NODE_KIND_WORKER}):
            if tpu["state"] in _TAKEN_BACK:
                logger.info("Deleting %s, which is %s.", tpu["name"], tpu["state"])
                self._last_failure.pop(tpu["name"], None)  # its set-up was not to blame
                try:
                    tpus = self.resources[GCPNodeType.TPU]
                    tpus.delete_instance(tpu["name"], wait_for_operation=False)
                except HttpError as error:
                    logger.warning("%s stays until the next look: %s", tpu["name"], error)

    def _own_tpus(self, labels: dict[str, str]) -> list[dict[str, Any]]:
        """In any state. The zone also holds other clusters' TPUs, and those made by hand."""
        wanted = labels | {TAG_RAY_CLUSTER_NAME: self.cluster_name}
        return [tpu for tpu in self._all_tpus() if wanted.items() <= tpu.get("labels", {}).items()]

    def _all_tpus(self) -> Iterator[dict[str, Any]]:
        tpus: Any = self.resources.get(GCPNodeType.TPU)
        if tpus is None:
            return
        nodes = tpus.resource.projects().locations().nodes()
        request = nodes.list(parent=tpus.path)
        while request:
            page = request.execute(http=tpus.get_new_authorized_http(tpus.resource._http))
            yield from page.get("nodes", [])
            request = nodes.list_next(request, page)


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
