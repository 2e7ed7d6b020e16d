"""All that is checked of a plan before the store is touched: own code, rates and memory."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from analysis.store.files import Store
from analysis.store.layout import RunRow
from analysis.store.status import has_trained, is_cut_short
from orchestrator.driver import own_code
from orchestrator.driver.idle_settings import check_idle_settings
from orchestrator.driver.interventions import check_clamps_of, check_interventions
from orchestrator.driver.ledger import held_runs, parameter_count
from orchestrator.driver.parents import check_weights_fit
from orchestrator.driver.planning import Plan
from orchestrator.driver.widths import is_near
from orchestrator.hosts.placement import Execution
from search_spaces.errors import InputError, suggest
from search_spaces.search.plan import Run, extreme_runs, make_run
from search_spaces.settings.constraints import DECAY
from search_spaces.settings.interventions import clamps_of
from search_spaces.settings.run import MODEL_OPTIONS, RunSettings, is_custom, is_model_option
from search_spaces.settings.segments import settings_after_sets
from search_spaces.settings.sweep import as_typed
from search_spaces.settings.task_description import OF_HEADS
from search_spaces.user_code import own_probes
from search_spaces.user_code.finding import files_used
from trainers.task_data import TaskData
from trainers.tasks import task_of

if TYPE_CHECKING:
    from trainers.checks.probe_memory import MemoryLimit

# A cluster's machines are not known before they start. Each device holds a run's whole state.
LARGEST_DEVICE_BYTES = 200 * 10**9
_BYTES_PER_WEIGHT = 12  # itself, its gradient, and at least one moment


def check_plan(plan: Plan, store: Store, execution: Execution) -> None:
    execution.check_batch_sizes(run.settings.batch_size for run in plan.runs)
    _check_own_tasks(plan)
    _check_own_models(plan)
    _check_own_training(plan)
    _check_own_probes(plan)
    held = {row["run_id"]: row for row in held_runs(store, plan.stored)}
    _check_edit_keeps_sizes(plan, held, store)
    _check_rates(plan, held)
    check_clamps_of(plan, held)
    _check_randomness(plan)
    check_idle_settings(plan)

    def is_new(run: Run) -> bool:
        """One that is to be copied has passed these checks, and needs no memory here."""
        copied = (source.has_trained(run, plan.sweep.schedule.steps) for source in plan.reuse)
        return run.run_id not in held and not any(copied)

    if new := [run.settings for run in plan.runs if is_new(run)]:
        with plan.code.importable():
            _check_new_runs(plan, new, execution)


def _check_new_runs(plan: Plan, new: list[RunSettings], execution: Execution) -> None:
    sized = new + extreme_runs(plan.sweep)
    on_cluster = execution.address is not None
    for run in {(each.problem, each.model, each.batch_size): each for each in sized}.values():
        check_size(run, plan.data, on_cluster, execution.devices_per_run, plan.sweep.file)
    check_probe_sizes(plan, sized, on_cluster, execution.devices_per_run)
    fingerprint = plan.manifest.data_fingerprint
    runs = [make_run(plan.sweep, run, None, fingerprint) for run in sized]
    check_weights_fit(runs, plan.data, plan.parent_stores)
    check_interventions(runs, plan.sweep, plan.manifest.sweep.schedule.steps, plan.data)


def _check_own_tasks(plan: Plan) -> None:
    if is_custom(plan.sweep.task_name):
        with own_code.running(plan.code, plan.sweep.file):
            from trainers.checks.task import check_task

            for run in plan.runs:
                task_of(run.settings, plan.data)  # which may refuse its options
            if plan.data.fingerprint:  # a dry run may not have the data
                for settings in _first_and_last(plan):
                    check_task(task_of(settings, plan.data.for_training([settings])))


def _check_own_training(plan: Plan) -> None:
    """With each model, since a regulariser reads it by name. After the checks of both by
    themselves, which say more."""
    if is_custom(plan.sweep.task_name) and plan.data.fingerprint:
        with own_code.running(plan.code, plan.sweep.file):
            from trainers.checks.task import check_training

            kinds: dict[object, RunSettings] = {}
            every = (each.settings for each in plan.runs)
            for run in (run for each in every for run in settings_after_sets(each) or [each]):
                model = run.model
                kinds[model.arch, model.depth, model.attention_only, run.data.loss] = run
            data = plan.data.for_training(kinds.values())
            for run in kinds.values():
                check_training(task_of(run, data), run)


def _check_own_probes(plan: Plan) -> None:
    schedule = plan.sweep.schedule
    if (names := own_probes.by_name(schedule.probes)) and plan.data.fingerprint:  # it is here
        with own_code.running(plan.code, plan.sweep.file):
            from trainers.checks.task import check_own_probe

            for run in _first_and_last(plan):
                task = task_of(run, plan.data.for_training([run]))
                for name in names:
                    check_own_probe(task, name, run, schedule)


def _check_randomness(plan: Plan) -> None:
    """Of each model and clamp, and of the first and last problem."""
    if not (plan.code.files and plan.data.fingerprint):  # a dry run may not have the data
        return
    from trainers.checks.elsewhere import may_differ

    if not may_differ(plan.code):
        return
    runs = [run.settings for run in plan.runs]
    own = (run for run in runs if is_custom(run.model.arch) or clamps_of(run.interventions))
    kinds = {(run.model, tuple(clamps_of(run.interventions))): run for run in own}
    if is_custom(plan.sweep.task_name) or own_probes.by_name(plan.sweep.schedule.probes):
        problems = {run.problem for run in kinds.values()}
        runs = [*kinds.values(), *(r for r in _first_and_last(plan) if r.problem not in problems)]
    else:
        runs = list(kinds.values())
    with own_code.running(plan.code, plan.sweep.file):
        from trainers.checks.randomness import check_randomness

        data = plan.data.for_training(runs)
        check_randomness(plan.code, runs, lambda run: task_of(run, data), plan.sweep.schedule)


def _first_and_last(plan: Plan) -> list[RunSettings]:
    """A check compiles, which is too slow for each of many problems."""
    problems = list({run.settings.problem: run.settings for run in plan.runs}.values())
    return problems[:: max(1, len(problems) - 1)]


def _check_own_models(plan: Plan) -> None:
    own = [run.settings for run in plan.runs if is_custom(run.settings.model.arch)]
    if not own:
        return

    from trainers.checks.architecture import check_architecture
    from trainers.models import custom

    known = plan.stored.sweep if plan.stored else plan.sweep if plan.selection else None
    with own_code.running(plan.code, plan.sweep.file):
        shapes = {(run.model, task_of(run, plan.data).token_count, run.precision) for run in own}
        fields = {
            name for model, *_ in shapes for name in custom.fields_of(custom.resolve(model.arch))
        }
        if not plan.sweep.is_part_by("model.arch"):  # else the options' owner may be left out
            _check_model_options(list(filter(is_model_option, plan.sweep.setting_keys())), fields)
        for model, time, precision in sorted(shapes, key=str):
            try:
                module = custom.build(model)
            except TypeError as error:
                raise InputError(f"{model.arch}: {error}. Give it under model.options.") from None
            with own_code.watching_reads(model.arch, plan.code, known):
                check_architecture(
                    module,
                    width=model.width,
                    time=time,
                    precision=precision,
                    warn=plan.cautions.append,
                )


def _check_model_options(keys: list[str], fields: set[str]) -> None:
    for key in keys:
        if (name := key.removeprefix(MODEL_OPTIONS)) not in fields:
            hint = suggest(name, fields) if fields else "Declare it in the class."
            raise InputError(f"{key}: no architecture of this sweep has such a field. {hint}")


def _check_edit_keeps_sizes(plan: Plan, held: Mapping[str, RunRow], store: Store) -> None:
    """An edit is accepted on the user's word that it changes no result. Another count of
    parameters disproves that, and would mix two models in one cell. An earlier command may have
    accepted the edit without running this module."""
    stored = plan.stored
    if not (stored and (stored.replaced or own_code.has_changed(stored.sources, plan.code))):
        return
    architectures = plan.sweep.values_of("model.arch")
    with own_code.running(plan.code, plan.sweep.file):
        for row in held.values():
            run, before = plan.manifest.run_of(row).settings, row["n_params"]
            arch, target = run.model.arch, run.model.parameters
            # Another cell's module may share the edited file, or may have been taken out of it.
            is_reached = files_used([arch], plan.code.files) or not is_custom(arch)
            if before is None or not (is_reached and (is_custom(arch) or is_custom(run.task.name))):
                continue
            try:
                now = parameter_count(run, plan.data)
            except InputError:
                if arch in architectures:
                    raise
                continue
            is_off = target is not None and not is_near(now, target)
            if now != before and (has_trained(row) or is_off):
                raise InputError(
                    f"--accept-code: the edit takes {arch} from {before:,} parameters to {now:,}, "
                    f"so it is not the model of the runs in {store.location}. Give a new folder "
                    "with --out. --reuse copies the runs that do not use the edited file."
                )


def _check_rates(plan: Plan, held: Mapping[str, RunRow]) -> None:
    """Refuses steps that could move no weight, since a cosine schedule has reached zero."""
    sweep, search = plan.sweep, plan.sweep.search
    # An adaptive search may yet draw any value of its range.
    span = search.space.get(DECAY) if search and search.adaptive else None
    lowest = round(span.low) if search and span and DECAY not in search.pinned else None
    for run in (run for run in plan.runs if run.run_id not in held):
        end = _end_of_decay(run.settings)
        if end is not None and _rate_is_zero(end := min(end, lowest or end), run.first_step):
            key = f"search.space.{DECAY}" if search and DECAY in search.space else DECAY
            raise InputError(
                f"{sweep.file}: {key}: the learning rate is zero from step {end:,}, and this "
                f"run's first update is step {run.first_step + 1:,}, so no weight would move. "
                "Raise it: like `steps`, it includes the steps of the earlier sweep in "
                "start.store."
            )
    if not plan.stored or sweep.schedule.steps <= plan.stored.sweep.schedule.steps:
        return
    extended = [
        (_end_of_decay(run.settings), row["last_step"])
        for run in plan.runs
        if (row := held.get(run.run_id)) and not is_cut_short(row)
    ]
    # While some can go on, the others keep pace, as they do in a sweep that is run at once.
    if extended and all(end is not None and _rate_is_zero(end, at) for end, at in extended):
        end = max(end or 0 for end, _ in extended)
        raise InputError(
            f"{sweep.file}: steps: the learning rate is zero from step {end:,} ({DECAY}), so "
            "further steps would move no weight. To go on with another schedule, name this folder "
            "in start.store and give a new one with --out."
        )


def _end_of_decay(run: RunSettings) -> int | None:
    """A `set` may put it off, or choose a schedule that has none."""
    ends = [settings.optimizer.decay_steps for settings in settings_after_sets(run) or [run]]
    return None if None in ends else max(filter(None, ends))


def _rate_is_zero(decay_steps: int, step: int) -> bool:
    return step + 1 >= decay_steps


def check_size(run: RunSettings, data: TaskData, on_cluster: bool, devices: int, file: str) -> None:
    """Counts only what a run must hold, so one that passes may still run out of memory."""
    from trainers.checks.probe_memory import format_bytes

    model, weights = run.model, parameter_count(run, data)
    values = run.batch_size * task_of(run, data).token_count * model.width * model.depth
    needs = {
        f"its {weights:,} weights and their optimizer": _BYTES_PER_WEIGHT * weights,
        "the activations of a batch": 2 * values // devices,  # in the narrowest precision
        "its data": data.bytes_on_device(run),
    }
    limit, where = _memory_limit(on_cluster)
    if sum(needs.values()) <= limit:
        return
    largest = max(needs, key=needs.__getitem__)
    keys = [["model.width", "model.depth"], ["batch_size", "model.depth"], data.size_settings]
    settings = run.dotted()
    named = (f"{key}={as_typed(settings[key])}" for key in keys[list(needs).index(largest)])
    raise InputError(
        f"{file}: {' with '.join(named)}: a run needs at least {format_bytes(sum(needs.values()))} "
        f"of memory, {format_bytes(needs[largest])} of it for {largest}, and {where} "
        f"{format_bytes(limit)}. Make it smaller."
    )


def check_probe_sizes(plan: Plan, runs: list[RunSettings], on_cluster: bool, devices: int) -> None:
    from trainers.checks.probe_memory import check_probes
    from trainers.problem import scored_probes

    if not plan.data.fingerprint:  # a dry run may not have the data
        return
    schedule, limit = plan.sweep.schedule, _memory_limit(on_cluster)
    names = [*scored_probes(plan.sweep.task, schedule), *OF_HEADS.intersection(schedule.probes)]
    shared = limit._replace(size=limit.size * devices) if on_cluster else limit
    with own_code.running(plan.code, plan.sweep.file):
        check_probes(runs, plan.data, schedule, names, shared)


def _memory_limit(on_cluster: bool) -> "MemoryLimit":
    from trainers.checks.probe_memory import MemoryLimit

    here = MemoryLimit.of_host()
    if on_cluster:
        return MemoryLimit(
            max(here.size, LARGEST_DEVICE_BYTES), "the limit for a cluster's device is"
        )
    return here
