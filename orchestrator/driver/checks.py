"""All that is checked of a plan before the store is touched."""

from analysis.store.files import Store
from orchestrator.driver.decay import check_rates
from orchestrator.driver.held_runs import held_runs
from orchestrator.driver.own_models import check_own_models
from orchestrator.driver.own_tasks import check_own_probes, check_own_tasks
from orchestrator.driver.parent_checkpoints import check_weights_fit
from orchestrator.driver.planning import Plan
from orchestrator.driver.sizes import check_probe_sizes, check_size
from orchestrator.hosts.placement import Execution
from search_spaces.search.plan import extreme_runs, make_run


def check_plan(plan: Plan, store: Store, execution: Execution) -> None:
    with plan.code.importable():
        _check(plan, store, execution)


def _check(plan: Plan, store: Store, execution: Execution) -> None:
    execution.check_batch_sizes(run.settings.batch_size for run in plan.runs)
    check_own_tasks(plan)
    check_own_models(plan)
    check_own_probes(plan)
    held = {row["run_id"]: row for row in held_runs(store, plan.stored)}
    check_rates(plan, held)
    new = [run for run in plan.runs if run.run_id not in held]
    if not new:
        return
    sized = [run.settings for run in new] + extreme_runs(plan.sweep)
    on_cluster = execution.address is not None
    for run in {(each.problem, each.model, each.batch_size): each for each in sized}.values():
        check_size(run, plan.data, on_cluster, execution.devices_per_run, plan.sweep.file)
    check_probe_sizes(plan, sized, on_cluster, execution.devices_per_run)
    fingerprint = plan.manifest.data_fingerprint
    check_weights_fit(
        [make_run(plan.sweep, run, None, fingerprint) for run in sized],
        plan.data,
        plan.parent_stores,
    )
