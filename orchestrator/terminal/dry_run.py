"""Printing what a sweep would do."""

from collections.abc import Sequence

from rich.console import Console

from analysis.store.layout import RunRow
from analysis.store.status import awaits_training
from orchestrator.driver.agenda import Agenda
from orchestrator.driver.estimate import Estimate
from orchestrator.terminal.text import cell_label, confirmation_plan, duration, field, numbers_table
from search_spaces.settings.sweep import as_typed


def print_plan(agenda: Agenda, warnings: Sequence[str], console: Console) -> None:
    plan, store = agenda.plan, agenda.store
    sweep, to_train = plan.sweep, list(filter(awaits_training, agenda.rows))
    schedule = sweep.schedule
    steps_left = sum(row["steps"] - row["last_step"] for row in to_train)
    swept = [*sweep.grid, *(sweep.search.space if sweep.search else ())]
    fixed = [
        f"{key}={','.join(map(as_typed, sweep.values_of(key)))}"
        for key in sweep.setting_keys()
        if key not in swept
    ]

    say = console.print
    say(field("Sweep", sweep.caption()))
    say(field("Runs", f"{len(agenda.runs):,}, of which {len(to_train):,} to train"))
    say(field("Steps", f"{schedule.steps:,} a run; {steps_left:,} to train in all"))
    say(
        field(
            "Probes", f"{schedule.eval_sequences:,} sequences every {schedule.eval_every:,} steps"
        )
    )
    say(field("Results", store.location))
    if data := plan.data.summary(sweep):
        say(field("Data", data))
    if sweep.start:
        steps = ", ".join(f"{step:,}" for step in sorted({run.first_step for run in plan.runs}))
        say(field("Start", f"from step {steps} of {sweep.start.store}"))
    if agenda.undrawn:
        say(field("Search", f"adaptive; it will add up to {agenda.undrawn:,} runs as it goes"))
    if agenda.to_confirm:
        say(field("Then", confirmation_plan(sweep, agenda.to_confirm)))
    say(field("Settings", " ".join(fixed)))
    for warning in warnings:
        say(field("Warning", warning))

    cells: dict[str, list[RunRow]] = {}
    for row in agenda.rows:
        cells.setdefault(cell_label(sweep, row), []).append(row)
    table = numbers_table([""], ["runs", "parameters"])
    for label, rows in cells.items():
        low, high = min(row["n_params"] for row in rows), max(row["n_params"] for row in rows)
        table.add_row(label, str(len(rows)), f"{low:,}" + (f" to {high:,}" if high > low else ""))
    say("", table, sep="\n")

    if search := sweep.search:
        table = numbers_table(["draw"], list(search.space))
        for index, values in enumerate(plan.manifest.draws[: search.draws]):
            pinned = values | search.pinned
            table.add_row(str(index), *(as_typed(pinned[key]) for key in search.space))
        say("", table, sep="\n")


def print_estimate(agenda: Agenda, estimate: Estimate | None, console: Console) -> None:
    console.print("", *_estimate_lines(agenda, estimate), sep="\n")


def _estimate_lines(agenda: Agenda, estimate: Estimate | None) -> list[str]:
    if estimate is None and agenda.undrawn:
        return [field("Estimate", "not known until the search has drawn its next runs")]
    if estimate is None:
        return [field("Estimate", "nothing is left to train")]
    seconds, slots, device, hours = estimate
    return [
        field("Estimate", f"{duration(seconds)} with {slots} trial(s) at a time"),
        field("", f"{hours:,.2f} {device} hours, timed on this machine; no run ending early"),
        *[field("", "That includes the fresh seeds.")] * bool(agenda.to_confirm),
    ]
