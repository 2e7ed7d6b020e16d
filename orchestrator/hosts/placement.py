"""The execution options, and the resources that they give each trial of a cluster."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

from orchestrator.hosts.machine import how_to_install, is_on
from search_spaces.errors import InputError, suggest

SIMULATE = "ICL_SWEEP_SIMULATE"
RESOURCES = {"cpu": "CPU", "gpu": "GPU", "tpu": "TPU"}  # the last that a cluster has is its default
HEADROOM = 2  # a cluster of unknown size is planned for as this many times what is up

# Ray tells libtpu the layout of these many chips. Any other share must be a whole host.
_CHIPS_WITHIN_A_HOST = (1, 2)


@dataclass(frozen=True)
class Execution:
    """Where and how runs train. None of it changes which runs they are."""

    address: str | None = None
    device: str | None = None
    runs_per_trial: int | None = None
    max_concurrent: int | None = None
    devices_per_run: int = 1
    dashboard: bool = True
    simulate: bool = False  # reserve accelerators, but compute on CPUs
    plain_kernels: bool = False

    @classmethod
    def of_options(
        cls,
        *,
        local: bool,
        address: str | None,
        device: str | None,
        devices_per_run: int,
        runs_per_trial: int | None,
        max_concurrent: int | None,
        no_dashboard: bool,
        plain_kernels: bool,
    ) -> Self:
        """With the environment's defaults. Refuses options that no sweep could run under."""
        counts = {
            "--devices-per-run": devices_per_run,
            "--runs-per-trial": runs_per_trial,
            "--max-concurrent": max_concurrent,
        }
        for flag, count in counts.items():
            if count is not None and not (isinstance(count, Integral) and count >= 1):
                raise InputError(f"{flag} {count}: should be a whole number from 1 up.")
        device = device and device.lower()
        if device is not None and device not in RESOURCES:
            hint = "Did you mean gpu?" if device == "cuda" else suggest(device, RESOURCES)
            raise InputError(f"--device: {device} is unknown. {hint}")
        if local and address is not None:
            raise InputError(
                "--address: --local trains in this process and joins no cluster. Leave one out."
            )
        if local and max_concurrent not in (None, 1):
            raise InputError(
                f"--max-concurrent {max_concurrent}: --local trains one group of runs after "
                "another, in this process. Leave one out."
            )
        if address is None and not local:
            address = os.environ.get("RAY_ADDRESS") or None
        if address is not None and not re.fullmatch(r"auto|[^/\s]+:\d+", address):
            raise InputError(
                f"--address (or RAY_ADDRESS) {address}: give auto or the head's HOST:PORT, such as "
                "10.0.0.2:6379, on a machine of the cluster."
            )
        return cls(
            address,
            device,
            runs_per_trial,
            max_concurrent,
            devices_per_run,
            dashboard=wants_dashboard(no_dashboard),
            simulate=os.environ.get(SIMULATE) == "1",
            plain_kernels=plain_kernels,
        )

    def check_batch_sizes(self, sizes: Iterable[int]) -> None:
        for size in sorted(set(sizes)):
            if size % self.devices_per_run:
                raise InputError(
                    f"--devices-per-run {self.devices_per_run}: does not divide batch_size, which "
                    f"is {size}. Each device takes an equal share of the batch; change one of the "
                    "two."
                )


def wants_dashboard(no_dashboard: bool) -> bool:
    return not (no_dashboard or is_on("ICL_SWEEP_NO_DASHBOARD"))


@dataclass(frozen=True)
class Hosts:
    """Alike machines, which are up or which the autoscaler may start."""

    resources: Mapping[str, float]  # of each
    count: int = 1
    tpu_type: str | None = None
    hosts_per_slice: int = 1

    def devices(self, device: str) -> int:
        return int(self.resources.get(RESOURCES[device], 0))


@dataclass(frozen=True)
class Inventory:
    live: Sequence[Hosts]
    growth: Sequence[Hosts] = ()  # the autoscaler's workers at their most, with any that are up
    unsupported: Sequence[str] = ()  # devices that Ray counts here, but JAX has no plugin for
    hidden_growth: bool = False  # workers may come of which nothing is known, as under KubeRay


@dataclass(frozen=True)
class Placement:
    device: str
    resources: Mapping[str, float]  # what Tune reserves for a trial
    concurrent: int
    devices: int = 1  # per run, over all its hosts
    hosts: int = 1
    simulated: bool = False
    passed_over: str | None = None  # the device that would be the default if JAX could use it
    local: bool = False
    hidden_growth: bool = False
    open_ended: bool = False  # any number of trials may run, and `concurrent` only sizes the packs

    @property
    def devices_per_host(self) -> int:
        return self.devices // self.hosts

    def slots(self, machines: Sequence[Hosts]) -> int:
        """How many trials fit on these at once."""
        if self.hosts > 1:
            in_slices = (k.count for k in machines if _slice_resource(k) in self.resources)
            return sum(in_slices) // self.hosts
        share = int(self.resources[RESOURCES[self.device]])
        return sum(kind.count * (kind.devices(self.device) // share) for kind in machines)

    def sized_for(self, live: Sequence[Hosts]) -> Self:
        """An open-ended sweep makes packs for a larger cluster than it sees. Those that do not
        fit stay pending, which is what makes the autoscaler add workers."""
        if not self.open_ended:
            return self
        return replace(self, concurrent=HEADROOM * max(self.slots(live), 1))

    def __str__(self) -> str:
        parts = [f"{self.device} SIMULATED ON CPUS" if self.simulated else self.device]
        if self.devices > 1:
            kind = "virtual devices" if self.device == "cpu" else "devices"
            where = f" on {self.hosts} hosts" if self.hosts > 1 else ""
            parts.append(f"each run over {self.devices} {kind}{where}")
        trials = "one trial" if self.concurrent == 1 else f"up to {self.concurrent} trials"
        pace = (
            "on every worker that joins the cluster" if self.open_ended else f"{trials} at a time"
        )
        text = ", ".join([*parts, "in this process" if self.local else pace])
        return f"{text}. {_unsupported(self.passed_over)}" if self.passed_over else text


def place(execution: Execution, inventory: Inventory) -> Placement:
    """Refuses what the cluster can never provide, for which Tune would wait for ever."""
    unsupported = () if execution.simulate else inventory.unsupported
    known, hidden = [*inventory.live, *inventory.growth], inventory.hidden_growth
    if hidden:
        device = execution.device or _accelerator_among(known)
    else:
        device = _choose_device(execution.device, known, unsupported)
    wanted = execution.devices_per_run
    hosts = [kind for kind in known if kind.devices(device)]
    if hidden and not _needs_a_slices_shape(device, wanted):
        hosts.append(Hosts({RESOURCES[device]: wanted}))  # such a one may yet come
    resources, hosts_per_run = _reservation(device, wanted, hosts)
    placement = Placement(
        device,
        resources,
        concurrent=1,
        devices=wanted,
        hosts=hosts_per_run,
        simulated=execution.simulate and device != "cpu",
        passed_over=unsupported[-1] if unsupported and not execution.device else None,
        hidden_growth=hidden,
        open_ended=hidden and not execution.max_concurrent,
    )
    # Trials beyond those that fit now stay pending, so the autoscaler starts all hosts at once.
    capacity = max(placement.slots(inventory.live), placement.slots(inventory.growth), 1)
    concurrent = execution.max_concurrent or capacity
    if execution.address is None:  # a cluster may grow in ways that we cannot see; this cannot
        concurrent = min(concurrent, capacity)
    return replace(placement, concurrent=concurrent).sized_for(inventory.live)


def scout(execution: Execution, inventory: Inventory) -> Placement | None:
    """What to wait for before `place`, if only a live host can tell what a trial must reserve."""
    if (
        inventory.hidden_growth
        and _needs_a_slices_shape(execution.device, execution.devices_per_run)
        and not any(kind.devices("tpu") for kind in inventory.live)
    ):
        return place(replace(execution, devices_per_run=1), inventory)
    return None


def _needs_a_slices_shape(device: str | None, wanted: int) -> bool:
    return device == "tpu" and wanted not in _CHIPS_WITHIN_A_HOST


def _accelerator_among(hosts: Sequence[Hosts]) -> str:
    """CPUs are no default where accelerators may be one request away."""
    present = [device for device in RESOURCES if any(kind.devices(device) for kind in hosts)]
    if present in ([], ["cpu"]):
        raise InputError(
            "--device: the cluster has no GPU or TPU now, and what it may start cannot be seen "
            "from here, as under KubeRay. Give --device gpu or tpu to ask for one and wait, or "
            "--device cpu to train on CPUs."
        )
    return present[-1]


def _unsupported(device: str) -> str:
    return f"This machine has a {device} that JAX cannot use. {how_to_install(device)}."


def _choose_device(asked: str | None, hosts: Sequence[Hosts], unsupported: Sequence[str]) -> str:
    if asked and asked in unsupported:
        raise InputError(f"--device {asked}: {_unsupported(asked)} Or give --device cpu.")
    usable = (device for device in RESOURCES if device not in unsupported)
    present = [device for device in usable if any(kind.devices(device) for kind in hosts)]
    if not present:
        raise InputError(
            "--address: the cluster has no CPU, GPU or TPU for trials, and its autoscaler "
            "declares none. Start a worker, or give the worker type its `resources`."
        )
    if asked and asked not in present:
        raise InputError(
            f"--device {asked}: Ray has none and can start none. Give --device "
            f"{' or '.join(present)}, or the --address of a cluster that has one."
        )
    return asked or present[-1]


def _reservation(device: str, wanted: int, hosts: Sequence[Hosts]) -> tuple[dict[str, float], int]:
    """A trial's resources, and how many hosts share its runs."""
    most = max(kind.devices(device) for kind in hosts)
    if device == "cpu":
        return {"CPU": min(wanted, most)}, 1
    if device == "gpu":
        if wanted > most:
            raise InputError(
                f"--devices-per-run {wanted}: a run's GPUs must be on one host, and the largest "
                f"has {most}. Give {most} or fewer."
            )
        return {"GPU": wanted}, 1

    sizes = {kind.devices("tpu") * kind.hosts_per_slice: kind for kind in hosts}
    allowed = sorted({*sizes, *(chips for chips in _CHIPS_WITHIN_A_HOST if chips <= most)})
    if wanted not in allowed:
        raise InputError(
            f"--devices-per-run {wanted}: a run takes one chip, two, or a whole slice. "
            f"On this cluster, give {' or '.join(map(str, allowed))}."
        )
    if wanted > most:  # the slice's first host stands for all of it
        return {_slice_resource(sizes[wanted]): 1}, sizes[wanted].hosts_per_slice
    return {"TPU": wanted}, 1


def _slice_resource(hosts: Hosts) -> str:
    return f"TPU-{hosts.tpu_type}-head"
