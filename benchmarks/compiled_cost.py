"""What a step costs on an H100, counted in XLA's compiled program. It needs no GPU.

python -m benchmarks.compiled_cost [CASE...]

docs/reference/accelerators.md says what to install.
"""

import argparse
import dataclasses
import logging
import os
from collections import Counter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental.topologies import get_topology_desc

from benchmarks import timed_pack
from benchmarks.hlo_cost import Kernel, step_kernels
from benchmarks.training import PAPER
from search_spaces.settings.run import RunSettings
from trainers import kernels, numerics
from trainers.optimizer import Hyperparameters
from trainers.pack import runs_to_a_batch, training_loop
from trainers.step import Program, state_shapes
from trainers.tasks import task_of

DRAWS = 15
_H100 = {
    "cuda_compute_capability": "{major: 9 minor: 0 feature_extension: ACCELERATED_FEATURES}",
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 84_929_347_584,
    "memory_bandwidth": 3_352_320_000_000,
}
# Autotuning needs a GPU. The other two save time on machine code, which is not counted.
_WITHOUT_A_GPU = {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_disable_gpuasm_optimizations": True,
    "xla_backend_optimization_level": 0,
}
PARTS = {"stem": "Stem", "group0": "Group 1", "group": "Groups 2-4", "backbone": "Backbone"}


class Case(NamedTuple):
    settings: dict[str, Any] = {}  # noqa: RUF012
    kernels: str = kernels.ACCELERATOR
    runs: int = DRAWS
    repeatable: bool = True


CASES = {
    "float32": Case(),
    "unrepeatable": Case(repeatable=False),
    "bfloat16": Case({"precision": "bfloat16"}),
    "alone": Case(runs=1),
    "lstm": Case({"model.arch": "lstm"}),
    "rnn": Case({"model.arch": "rnn"}),
    "plain": Case(kernels=kernels.PLAIN),
}


def h100() -> jax.Device:
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    jax.config.update("jax_platforms", "cpu")
    logging.getLogger("jax._src.xla_bridge").disabled = True  # it would say that there is no GPU
    jax.devices()  # loads the plugins
    facts = " ".join(f"{name}: {value}" for name, value in _H100.items())
    card = f'gpu_device_info {{{facts}}} platform_name: "CUDA" dnn_version_info {{major: 9}}'
    device: jax.Device = get_topology_desc(
        "", "cuda", target_config=card, topology="1x1x1"
    ).devices[0]
    return device


@numerics.pinned()
def compile_step(case: Case, device: jax.Device) -> Any:
    run = RunSettings.from_dotted(PAPER.dotted() | case.settings)
    task = task_of(run, timed_pack.data_for(run, None))
    program = dataclasses.replace(Program.of(run, task), kernels=case.kernels)
    sharing, there = runs_to_a_batch([run] * case.runs), jax.sharding.SingleDeviceSharding(device)

    def shapes(tree: Any, *leading: int) -> Any:
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((*leading, *x.shape), x.dtype, sharding=there), tree
        )

    own = state_shapes(program, run), Hyperparameters.of(run)
    arguments = shapes(own, *[case.runs] * bool(sharing)) + shapes((task.arrays(), np.int32(1)))
    lowered = jax.jit(training_loop(program, sharing)).lower(*arguments)
    return lowered.compile(_WITHOUT_A_GPU | (numerics.GPU_OPTIONS if case.repeatable else {}))


def part_of(kernel: Kernel) -> str:
    return next((part for name, part in PARTS.items() if f"/{name}" in kernel.origin), "Rest")


def count(case: Case, device: jax.Device) -> dict[str, float]:
    compiled = compile_step(case, device)
    launched, moved = step_kernels(compiled.as_text()), Counter[str]()
    for kernel in launched:
        moved[part_of(kernel)] += kernel.bytes * kernel.launches
    sizes = {"GB": moved.total()} | {part: moved[part] for part in (*PARTS.values(), "Rest")}
    sizes["Temporary GB"] = compiled.memory_analysis().temp_size_in_bytes
    return {name: size / case.runs / 1e9 for name, size in sizes.items()} | {
        "Kernels": sum(each.launches for each in launched),
        "Grouped convolutions": sum(each.launches for each in launched if each.is_grouped),
        "Scatters": sum(each.launches for each in launched if each.scatters),
    }


def main(names: list[str]) -> None:
    print(f"JAX {jax.__version__}, the paper's 12 layers, packs of {DRAWS}.")
    print("Gigabytes are of one run's step, and counts are of the whole pack's.")
    device, found = h100(), dict[str, dict[str, float]]()
    for name in names:
        row = found[name] = count(CASES[name], device)
        if len(found) == 1:
            print("| Case |", " | ".join(row), "|\n|" + "---|" * (1 + len(row)))
        cells = (
            f"{value:,}" if isinstance(value, int) else f"{value:.2f}" for value in row.values()
        )
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    if {"float32", "unrepeatable"} <= found.keys():
        extra = found["float32"]["GB"] / found["unrepeatable"]["GB"] - 1
        print(f"Extra bytes under deterministic operations: {extra:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    given = parser.parse_args().cases or list(CASES)
    if unknown := set(given) - CASES.keys():
        parser.error(f"unknown case: {', '.join(unknown)}")
    main(given)
