"""Storing what the report says of the data itself: a few real sequences, and the baselines."""

from analysis.store.layout import BASELINES_SCHEMA, SAMPLES, SAMPLES_SCHEMA, baselines_file
from analysis.store.lock import Writer
from orchestrator.errors import storage_errors
from orchestrator.worker.job import Job
from search_spaces.search.plan import Run
from search_spaces.settings.task_description import TRAIN
from trainers.pack import first_training_batch
from trainers.problem import Problem


def describe_problem(job: Job, run: Run, problem: Problem) -> None:
    """Whichever worker comes first stores them, so that no run has scores before they are there."""

    def is_due(owner: Run, name: str) -> bool:
        with storage_errors(job.store):
            return owner.settings.problem == run.settings.problem and job.store.read(name) is None

    if job.samples_from and is_due(job.samples_from, SAMPLES):
        store_samples(job.writer, job.samples_from, problem)
    for owner in job.baselines_from:
        if is_due(owner, baselines_file(owner.run_id)):
            store_baselines(job.writer, owner, problem)


def store_samples(writer: Writer, run: Run, problem: Problem) -> None:
    shown = {TRAIN: first_training_batch(run.settings, problem)}
    shown |= {name: probe.sequences for name, probe in problem.probes.items()}
    rows = [
        {"run_id": run.run_id, "probe": probe, **row}
        for probe, sequences in shown.items()
        for row in problem.task.examples(probe, sequences)
    ]
    with storage_errors(writer.store):
        writer.write_rows(SAMPLES, rows, SAMPLES_SCHEMA)


def store_baselines(writer: Writer, run: Run, problem: Problem) -> None:
    rows = [{"run_id": run.run_id, **row._asdict()} for row in problem.baselines()]
    with storage_errors(writer.store):
        writer.write_rows(baselines_file(run.run_id), rows, BASELINES_SCHEMA)
