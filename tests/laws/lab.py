"""A user's folder, and the real commands run in it, in this process."""

import contextlib
import copy
import io
import itertools
import os
import shutil
from pathlib import Path
from unittest import mock

import yaml

import analysis
import orchestrator
from analysis.store.lock import Writer
from orchestrator import evaluate, launch
from orchestrator.worker.trial import Trainer
from tests.laws.reading import SHOTS, Reading

CLEAR_ERRORS = orchestrator.InputError, orchestrator.SweepError


class Killed(BaseException):
    pass


class Lab:
    def __init__(self, folder, experiment):
        self.folder, self.experiment = folder, experiment
        self.out = folder / "out"
        self.lost = set()  # the kinds of file that it has ever lost
        self.packed = False  # which changes rounding
        self.later_probes = set()
        self.edited = set()  # the modules whose present text no command was given
        folder.mkdir(parents=True)
        experiment.write(folder)
        if steps := experiment.parent_steps:
            self.run_alone("parent", {"steps": steps, "seeds": 2})

    def new_folder(self):
        return self.folder / f"new{len(list(self.folder.iterdir()))}"

    def copy(self):
        """The same lab with a copy of its store."""
        other = copy.deepcopy(self)
        other.out = Path(shutil.copytree(self.out, self.new_folder()))
        return other

    def run(self, sets=(), file="sweep.yaml", **options):
        """`run_sweep`, on the lab's sweep and store unless the options say otherwise."""
        file = None if "from_store" in options else file
        usual = {"overrides": dict(sets), "out": str(self.out), "accept_code": bool(self.edited)}
        with self.process():
            orchestrator.run_sweep(file, local=True, **usual | options)

    def train(self, sets=(), **options):
        """On the lab's store, which takes up any edits."""
        self.run(sets, **options)
        self.edited -= set(self.experiment.modules)

    def run_alone(self, name, settings):
        """A sweep without grid or search, into a store of its own."""
        file = self.folder / f"{name}.yaml"
        file.write_text(yaml.safe_dump(self.experiment.settings | settings))
        self.run(file=file.name, out=name)
        return self.read(self.folder / name)

    def evaluate(self, probe):
        options = {"shots": ["1"]} if probe == SHOTS else {"probe": [probe]}
        with self.process():
            evaluate.evaluate(str(self.out), **options)
        self.later_probes.add(probe)
        self.edited.discard(f"{probe.partition(':')[0]}.py")

    def write_files(self):
        """The text of the files that `--write-files` gives, by name."""
        folder = self.new_folder()
        self.run(from_store=str(self.out), write_files=str(folder), out=None, accept_code=False)
        return {file.name: file.read_text() for file in folder.glob("*.*")}

    def read(self, out=None):
        return Reading(analysis.load(out or self.out), "stretches" in self.lost)

    def lose(self, file):
        (self.out / file).unlink()
        self.lost.add(file.parts[0])

    def files(self):
        found = (file for file in self.out.rglob("*") if file.is_file())
        return sorted(file.relative_to(self.out) for file in found if file.name[0] != ".")

    def unless_damaged(self):
        """Only then may a command end in a clear error."""
        return contextlib.suppress(*CLEAR_ERRORS * bool(self.lost))

    @contextlib.contextmanager
    def killed_after(self, writes):
        """From then on nothing reaches the store, so no clean-up does."""
        count = itertools.count()

        def mortal(method):
            def call(*arguments):
                if next(count) >= writes:
                    raise Killed
                return method(*arguments)

            return call

        methods = {
            name: mortal(getattr(Writer, name)) for name in ("write", "write_table", "delete")
        }
        with mock.patch.multiple(Writer, **methods), contextlib.suppress(Killed):
            yield

    @contextlib.contextmanager
    def process(self):
        """As a new one in the lab's folder."""
        usual = Trainer.assign

        def assign(trainer, pack, then=None):
            self.packed |= len(pack) > 1
            usual(trainer, pack, then)

        with contextlib.ExitStack() as stack:
            for each in (
                contextlib.chdir(self.folder),
                contextlib.redirect_stdout(io.StringIO()),
                mock.patch.dict(os.environ),
                mock.patch.object(Trainer, "assign", assign),
                mock.patch.object(launch, "load"),  # the laws read the store when they choose
                mock.patch.object(evaluate, "exit_statuses", contextlib.nullcontext),
                mock.patch("analysis.report.pages.write_report", return_value=[]),
            ):
                stack.enter_context(each)
            yield
