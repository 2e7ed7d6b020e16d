import dataclasses

import pytest

from analysis.store import lock
from analysis.store.files import Store
from orchestrator.driver.estimate import Timing, finishing_times
from orchestrator.driver.packing import make_packs, pack_size, shape_of
from orchestrator.hosts.node_checks import check_node, installed_code
from orchestrator.hosts.placement import Execution, Hosts, Inventory, place
from orchestrator.worker.job import Assignment
from search_spaces.errors import InputError, SweepError
from search_spaces.files.loading import load_sweep
from search_spaces.search.draws import draw
from search_spaces.search.plan import Run, plan_runs
from search_spaces.settings.run import RunSettings
from search_spaces.settings.schedule import Schedule
from search_spaces.settings.start import Parent

LAPTOP = Inventory([Hosts({"CPU": 8})])
GPU_BOX = Inventory([Hosts({"CPU": 32, "GPU": 4})])
NO_PLUGIN = dataclasses.replace(GPU_BOX, unsupported=["gpu"])
SLICES = Inventory([Hosts({})], [Hosts({"TPU": 4}, 4, "v4-16", hosts_per_slice=2)])


@pytest.mark.parametrize(
    ("inventory", "options", "resources", "concurrent"),
    [
        (LAPTOP, {}, {"CPU": 1}, 8),
        (LAPTOP, {"max_concurrent": 99}, {"CPU": 1}, 8),
        (GPU_BOX, {}, {"GPU": 1}, 4),
        (GPU_BOX, {"device": "cpu"}, {"CPU": 1}, 32),
        (GPU_BOX, {"devices_per_run": 2}, {"GPU": 2}, 2),
        (NO_PLUGIN, {}, {"CPU": 1}, 32),
        (NO_PLUGIN, {"simulate": True}, {"GPU": 1}, 4),
        (SLICES, {}, {"TPU": 1}, 16),
        (SLICES, {"devices_per_run": 8}, {"TPU-v4-16-head": 1}, 2),
    ],
)
def test_what_a_trial_reserves(inventory, options, resources, concurrent):
    placement = place(Execution(**options), inventory)
    assert (placement.resources, placement.concurrent) == (resources, concurrent)


@pytest.mark.parametrize(
    ("inventory", "options", "message"),
    [
        (LAPTOP, {"device": "tpu"}, "Ray has none and can start none"),
        (GPU_BOX, {"devices_per_run": 8}, "the largest has 4"),
        (NO_PLUGIN, {"device": "gpu"}, r"a gpu that JAX cannot use.*\[cuda\]"),
        (SLICES, {"devices_per_run": 16}, "give 1 or 2 or 8"),
        (Inventory([Hosts({})]), {}, "no CPU, GPU or TPU"),
    ],
)
def test_what_can_never_be_provided_is_refused(inventory, options, message):
    with pytest.raises(InputError, match=message):
        place(Execution(**options), inventory)


def test_a_node_needs_the_same_code_and_the_same_store(tmp_path):
    store, code = Store.at(tmp_path / "shared"), installed_code()
    with lock.hold(store) as token:
        check_node(store, token, code)
        with pytest.raises(SweepError, match=r"runs other code .* jax \S+, not 0\.1"):
            check_node(store, token, {**code, "jax": "0.1"})
        with pytest.raises(SweepError, match="does not see what this command wrote"):
            check_node(dataclasses.replace(store, location=str(tmp_path)), token, code)


@pytest.fixture(scope="module")
def packs():
    sweep = load_sweep("arch_compare")
    runs = plan_runs(sweep, draw(sweep), "gaussian")
    reached = dict.fromkeys((run.run_id for run in runs), 0)
    rows = {run.run_id: run.settings.dotted() | {"last_step": 0} for run in runs}
    assignments = [Assignment(run, 100) for run in runs]
    return lambda size, slots: (make_packs(sweep, assignments, rows, size, slots), reached)


@pytest.mark.parametrize(
    ("device", "slots", "sizes"),
    [("cpu", 2, {1}), ("gpu", 1, {15}), ("gpu", 8, {7, 8}), ("tpu", 32, {3})],
)
def test_packs_fill_the_devices(packs, device, slots, sizes):
    made, _ = packs(pack_size(None, device, 90, slots), slots)
    assert set(map(len, made)) == sizes
    assert all(len({run.settings.model for run, _ in pack}) == 1 for pack in made)


def test_on_two_cores_the_shallow_models_train_first(packs):
    made, _ = packs(1, 2)
    assert [pack[0].run.settings.model.depth for pack in made] == [2] * 45 + [12] * 45


def test_the_estimate_counts_one_compilation_per_shape_and_worker(packs):
    made, reached = packs(1, 3)
    timings = {(shape_of(pack[0].run.settings), (0,)): Timing(1000, 1, 10) for pack in made}
    assert (
        finishing_times(made, reached, timings, Schedule(eval_every=50), slots=3)
        == [6 * 1000 + 30 * 120] * 3
    )


@pytest.mark.parametrize(
    ("listed", "parent_step", "reached", "scored"),
    [
        ([10, 50, 100], None, 0, [10, 50, 100]),
        ([0, 10], None, 0, [0, 10, 50, 100]),
        ([10, 70], None, 10, [50, 70, 100]),
        ([10], 30, 30, [30, 50, 100]),
        ([10], 30, 50, [100]),
    ],
)
def test_the_estimate_counts_each_scored_step_once(listed, parent_step, reached, scored):
    parent = parent_step and Parent(run_id="parent", step=parent_step, digest="0" * 64)
    run, schedule = (
        Run("run", None, RunSettings(), parent),
        Schedule(eval_every=50, eval_steps=listed),
    )
    timings = {(shape_of(run.settings), (0,)): Timing(compiling=0, step=0, evaluation=1)}
    ends = finishing_times([[Assignment(run, 100)]], {"run": reached}, timings, schedule, slots=1)
    assert ends == [len(scored)]
