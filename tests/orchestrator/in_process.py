"""What a driver and one worker do, on a real store but without Ray."""

from functools import partial

from analysis.store import lock
from analysis.store.files import Store
from analysis.store.writer import Writer
from orchestrator.driver.agenda import Agenda
from orchestrator.driver.checks import check_plan
from orchestrator.driver.original import Original
from orchestrator.driver.planning import make_plan
from orchestrator.hosts.placement import Execution, Placement
from orchestrator.worker.trial import Trainer
from search_spaces.files.loading import load_sweep


def agenda_for(file, out, *sets):
    store = Store.at(out)
    load = partial(load_sweep, str(file), "laptop", None, sets)
    plan = make_plan(load(), store, reload=load)
    check_plan(plan, store, Execution())
    return Agenda(plan, store)


def agenda_from(location, out, *sets):
    original, sweep = Original.open(str(location), None, sets)
    store = Store.at(out)
    reload = partial(original.reload, None, sets)
    return Agenda(make_plan(sweep, store, original=original, reload=reload), store)


def work(file, out, *sets, **options):
    return carry_out(agenda_for(file, out, *sets), **options)


def carry_out(agenda, packs=None, heard=True):
    """Unless `heard`, the driver dies after this many packs, and before any report."""
    with lock.hold(agenda.store) as token:
        writer = Writer(agenda.store, token)
        agenda.update(writer)
        while job := agenda.next_job(writer, Placement("cpu", {}, 1), None):
            trainer = Trainer(job)
            for pack in job.packs[:packs]:
                trainer.assign(pack)
                while not (report := trainer.advance()).done:
                    pass
                assert report.fatal is None
                if heard:
                    agenda.ledger.record(*report.runs)
            if not heard:
                break
            agenda.update(writer)
    return agenda
