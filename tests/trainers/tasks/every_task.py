"""A small sweep file for each kind of task."""

import shutil

import yaml

from search_spaces.files.loading import load_sweep
from search_spaces.search.plan import plan_runs
from search_spaces.user_code.finding import find_code
from tests.shared_files import ROOT
from trainers.tasks import data_class, task_of

TASKS = {
    "few_shot": {"data": {"classes": 40}},
    "spelled": {"data": {"classes": 40, "label_tokens": 2, "novel_labels": 4}},
    "regression": {"task": {"name": "regression", "options": {"dimensions": 3, "context": 5}}},
    "markov": {"task": {"name": "markov", "options": {"states": 3, "length": 9}}},
    "recall": {"task": {"name": "recall", "options": {"vocabulary": 16, "length": 14, "pairs": 3}}},
    "own": {"task": {"name": "my_tasks:Recall"}},
}
SMALL = {
    "name": "small",
    "steps": 20,
    "eval_every": 10,
    "eval_sequences": 16,
    "checkpoint_every": 10,
    "batch_size": 8,
    "model": {"arch": "rnn", "depth": 1, "width": 8},
    "optimizer": {"warmup_steps": 5},
}


def write_sweep(name, folder):
    shutil.copy(ROOT / "examples/own_task/my_tasks.py", folder)
    file = folder / "small.yaml"
    file.write_text(yaml.safe_dump(SMALL | TASKS[name]))
    return file


def small_task(name, folder):
    sweep = load_sweep(str(write_sweep(name, folder)))
    [run] = plan_runs(sweep, [], "")
    with find_code(sweep, []).importable():
        return task_of(run.settings, data_class(sweep.task_name).open(sweep.source))
