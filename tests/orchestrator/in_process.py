"""An agenda and the local executor, with no report, and a driver that a test can have die."""

import dataclasses

from analysis.store import lock
from analysis.store.files import Store
from analysis.store.lock import Writer
from orchestrator.driver.agenda import Agenda
from orchestrator.driver.checks import check_plan
from orchestrator.driver.original import Original
from orchestrator.driver.planning import make_plan
from orchestrator.hosts.placement import Execution
from orchestrator.worker.job import TrialReport, Work
from orchestrator.worker.local import local_executor
from search_spaces.files.loading import read_sweep


def agenda_for(file, out, *sets):
    store = Store.at(out)
    plan = make_plan(read_sweep(str(file), sets=sets), store)
    check_plan(plan, store, Execution())
    return Agenda(plan, store)


def agenda_from(location, out, *sets):
    original, draft = Original.open(str(location), None, sets)
    store = Store.at(out)
    return Agenda(make_plan(draft, store, original=original), store)


def work(file, out, *sets, **options):
    return carry_out(agenda_for(file, out, *sets), **options)


def carry_out(agenda, packs=None, heard=True):
    """Unless `heard`, the driver dies after this many packs, and before any report."""
    jobs = []

    def next_job(placement):
        if jobs and not heard:
            return None
        agenda.update(writer)
        jobs.append(job := agenda.next_job(writer, placement, executor.execution))
        return job and dataclasses.replace(job, packs=job.packs[:packs])

    def on_event(event):
        if isinstance(event, TrialReport):
            assert event.fatal is None
            for run in event.runs if heard else ():
                agenda.ledger.record(run)

    with lock.hold(agenda.store) as token, local_executor(Execution(device="cpu")) as executor:
        writer = Writer(agenda.store, token)
        executor.train(Work("", 0, next_job, on_event, lambda: None))
    return agenda
