"""What can befall a store.

An event has `happen`, and `drawn`: its strategy, or None where it cannot befall the experiment.
"""

import shutil
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import strategies as st

from tests.laws.copies import POOL_SEED
from tests.laws.experiments import LATER, MODULES, SEARCHES, STEPS, experiments
from tests.laws.lab import CLEAR_ERRORS
from tests.laws.reading import SHOTS

# Which of a store's files, or of a grid's values: taken modulo their number.
PLACES = st.integers(0, 11)


class Event:
    forgets = False  # whether scores may be gone afterwards

    @classmethod
    def drawn(cls, experiment, deep):
        return st.just(cls())


@dataclass(frozen=True)
class Train(Event):
    """The sweep's command, on the whole or on a part."""

    extents: dict
    only: float | None = None  # one value of the grid
    pack: int | None = None
    killed_after: int | None = None  # so many writes

    @classmethod
    def drawn(cls, experiment, deep, killed_after=None):
        least = {
            "steps": max(experiment.parent_steps, experiment.intervenes) + 1,
            "search.confirm": 0,
        }
        extents = {
            key: st.sampled_from(range(least.get(key, 1), most + 1))
            for key, most in experiment.extents.items()
        }
        if experiment.is_adaptive:  # it keeps the draws that it made on fewer steps
            extents["steps"] = st.just(STEPS)
        # Packs round otherwise, which would flip an accuracy, or grow in a run near divergence.
        packs = experiment.task in (("regression", "markov", "own") if deep else ("regression",))
        packs &= not (experiment.is_adaptive or (experiment.search and experiment.diverges))
        return st.builds(
            cls,
            st.fixed_dictionaries(extents),
            st.sampled_from([None, *experiment.axis[1]]),
            st.sampled_from([None, 2] if packs else [None]),
            st.none() if killed_after is None else killed_after,
        )

    def happen(self, lab):
        sets = self.extents | ({} if self.only is None else {lab.experiment.axis[0]: self.only})
        with lab.killed_after(np.inf if self.killed_after is None else self.killed_after):
            lab.train(sets, runs_per_trial=self.pack)


class Begin(Event):
    """With one seed, as users do."""

    @classmethod
    def drawn(cls, experiment, deep):
        trains = Train.drawn(experiment, deep)
        return trains.map(lambda each: replace(each, extents=each.extents | {"seeds": 1}))


class Kill(Event):
    @classmethod
    def drawn(cls, experiment, deep):
        return Train.drawn(experiment, deep, killed_after=st.sampled_from(range(1, 30)))


@dataclass(frozen=True)
class Repeat(Event):
    """`--from`, in place or into a store that the history then goes on with."""

    afresh: bool

    @property
    def forgets(self):
        return self.afresh

    @classmethod
    def drawn(cls, experiment, deep):
        return st.builds(cls, st.booleans())

    def happen(self, lab):
        out = lab.new_folder() if self.afresh else lab.out
        with lab.unless_damaged():
            lab.run(from_store=str(lab.out), out=str(out))
            lab.out = out
            lab.edited -= set(lab.experiment.modules)
            if self.afresh:
                lab.later_probes.clear()


@dataclass(frozen=True)
class GrowParent(Event):
    """The store that a stage starts from trains on."""

    @classmethod
    def drawn(cls, experiment, deep):
        return st.just(cls()) if experiment.parent_steps else None

    def happen(self, lab):
        steps = lab.experiment.parent_steps
        lab.run_alone("parent", {"steps": steps + 1, "seeds": 2, "keep_checkpoints": [steps]})


@dataclass(frozen=True)
class Evaluate(Event):
    probe: str

    @classmethod
    def drawn(cls, experiment, deep):
        of_few_shot = ["flip"] + [SHOTS] * deep
        return st.builds(cls, st.sampled_from([LATER] + of_few_shot * experiment.is_few_shot))

    def happen(self, lab):
        if _chosen(lab, "checkpoints", None):
            with lab.unless_damaged():
                lab.evaluate(self.probe)


@dataclass(frozen=True)
class Lose(Event):
    """A file, or with no `place` all of its kind."""

    kind: str
    place: int | None
    forgets = True

    @classmethod
    def drawn(cls, experiment, deep):
        kinds = ["checkpoints", "metrics", "baselines", "stretches", "runs.parquet"]
        kinds += ["starts"] * bool(experiment.parent_steps) + ["heads"] * experiment.heads
        return st.builds(cls, st.sampled_from(kinds), st.none() | PLACES)

    def happen(self, lab):
        for file in _chosen(lab, self.kind, self.place):
            lab.lose(file)


@dataclass(frozen=True)
class LeaveCopy(Event):
    """As a user, an editor or a tool that syncs folders does."""

    kind: str
    place: int
    name: str

    @classmethod
    def drawn(cls, experiment, deep):
        kinds = st.sampled_from(["metrics", "metrics", "baselines", "checkpoints"])
        names = ["{stem}.old{suffix}", "{stem} (1){suffix}", "{stem}-00001{suffix}"]
        return st.builds(cls, kinds, PLACES, st.sampled_from(names))

    def happen(self, lab):
        for file in _chosen(lab, self.kind, self.place):
            name = self.name.format(stem=file.stem, suffix=file.suffix)
            shutil.copy(lab.out / file, lab.out / file.with_name(name))


@dataclass(frozen=True)
class EditComments(Event):
    """In all of the user's modules. The next command accepts them."""

    def happen(self, lab):
        for name in MODULES:
            with (lab.folder / name).open("a") as file:
                file.write("# A comment.\n")
        lab.edited |= set(MODULES)


@dataclass(frozen=True)
class ChangeData(Event):
    """The file that the task reads is another during one command, which has to refuse it."""

    command: str

    @classmethod
    def drawn(cls, experiment, deep):
        if experiment.task not in ("own", "whitened"):
            return None
        return st.builds(cls, st.sampled_from(["run", "run --from", "evaluate"]))

    def happen(self, lab):
        files = {file: file.read_bytes() for file in map(lab.folder.joinpath, _DATA)}
        (lab.folder / POOL_SEED).write_text("1")
        np.save(lab.folder / "classes.npy", np.load(lab.folder / "classes.npy") + 1)
        command = {
            "run": lab.run,
            "run --from": lambda: lab.run({"steps": STEPS}, from_store=str(lab.out)),
            "evaluate": lambda: lab.evaluate(LATER),
        }[self.command]
        with pytest.raises(CLEAR_ERRORS):
            command()
        for file, data in files.items():
            file.write_bytes(data)


_DATA = POOL_SEED, "classes.npy"


def _chosen(lab, kind, place):
    files = [file for file in lab.files() if file.parts[0] == kind]
    return files if place is None or not files else [files[place % len(files)]]


class Theme(NamedTuple):
    """A history that keeps to a few kinds of event finds what needs several of them in a row."""

    kinds: tuple  # each happens once for each time that it is listed, in any order
    quick_task: str  # the one that `make test` takes
    fields: dict  # strategies for the experiment


_NO, _SEARCH = st.none(), st.sampled_from(list(SEARCHES))
THEMES = {
    "growth": Theme((Train, Kill, Repeat), "regression", {"search": _NO}),
    "search": Theme((Train, Kill, Lose, Repeat), "gaussian", {"search": _SEARCH}),
    "stage": Theme(
        (GrowParent, Lose, Repeat), "markov", {"search": _NO, "parent_steps": st.integers(1, 3)}
    ),
    "files": Theme((Evaluate, Lose, LeaveCopy, LeaveCopy), "whitened", {"search": _NO}),
    "own code": Theme(
        (Evaluate, EditComments, Repeat, ChangeData),
        "own",
        {"search": _NO, "own_probe": st.just(True)},
    ),
}
KINDS = list(dict.fromkeys(kind for theme in THEMES.values() for kind in theme.kinds))


@st.composite
def histories(draw, task, theme, deep):
    """An experiment and what befalls it, from the command that makes its store. In a `deep`
    history, events of any kind come between the theme's."""
    experiment = draw(experiments(task, deep, **theme.fields))
    others = draw(st.lists(st.sampled_from(KINDS), max_size=4)) if deep else []
    first = draw(st.sampled_from([Begin, Train, Kill])) if deep else Begin
    kinds = [first, *draw(st.permutations([*theme.kinds, *others]))]
    events = (kind.drawn(experiment, deep) for kind in kinds)
    return experiment, [draw(each) for each in events if each is not None]
