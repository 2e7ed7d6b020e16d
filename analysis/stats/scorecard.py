"""What the stores of a scorecard say of each architecture on each test."""

import math
import os
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from analysis.stats.comparisons import compare
from analysis.stats.confirmation import is_complete
from analysis.stats.emergence import emergence
from analysis.stats.evidence import shared_limits
from analysis.stats.levels import Levels
from analysis.stats.scored_runs import Cell, ScoredRun, cells_of
from analysis.stats.standings import LEVEL_WITHIN, SIZES_WITHIN, Standing, sizes_differ, standing
from analysis.stats.wording import cell_name, counted, metric_name, predictor_name, value_name
from analysis.store.files import Store
from analysis.store.results import Results, load
from analysis.store.scorecard import CARD, Card, each_test, read_card
from analysis.store.status import Status, has_ended
from search_spaces.errors import InputError
from search_spaces.settings.claims import Claim
from search_spaces.settings.run import ARCH
from search_spaces.settings.sweep import Sweep
from search_spaces.tasks.scorecard import TESTS


@dataclass(frozen=True)
class Entry:
    """One architecture on one test. Without a score, `cause` says why."""

    arch: str
    cause: str = ""
    failed: bool = False  # then waiting will not bring a score
    parameters: int | None = None
    width: int | None = None
    score: float | None = None  # the mean over the fresh seeds of its picked draw
    low: float | None = None  # the score's 95% interval
    high: float | None = None
    beats_chance: bool = False
    steps: int | None = None
    draws: int | None = None
    seeds: int | None = None
    learning_rate: float | None = None
    diverged: int = 0  # of those seeds, each of which counts as chance
    emerged: int = 0  # of those seeds
    onset_step: float | None = None  # the median of those that emerged
    runs: tuple[str, ...] = ()  # behind the score, each as RUN_ID@STEP
    notes: tuple[str, ...] = ()
    standing: Standing | None = None  # the newcomer's, against this baseline


@dataclass(frozen=True)
class TestScores:
    __test__ = False  # not one of pytest's

    name: str
    title: str
    question: str = ""
    metric: str = ""
    higher_is_better: bool = True
    chance: float = math.nan  # the best that takes none of the learning that is tested
    chance_is: str = ""  # the predictor that scores it, if one does
    best: float = math.nan
    best_is: str = ""  # likewise
    newcomer: Entry | None = None
    baselines: Sequence[Entry] = ()
    warnings: Sequence[str] = ()
    results: Results | None = field(default=None, repr=False)  # None until it has begun

    @property
    def margin(self) -> float:
        """Within which two scores are level."""
        return LEVEL_WITHIN * abs(self.best - self.chance)

    @property
    def entries(self) -> list[Entry]:
        return [*filter(None, [self.newcomer]), *self.baselines]


@dataclass(frozen=True, repr=False)
class Scorecard:
    location: str
    card: Card
    tests: Sequence[TestScores]

    @property
    def baselines(self) -> list[str]:
        return list(dict.fromkeys(each.arch for test in self.tests for each in test.baselines))

    @property
    def sweeps(self) -> list[Sweep]:
        return [test.results.manifest.sweep for test in self.tests if test.results]

    @property
    def failures(self) -> list[str]:
        """A line for each architecture that has failed on a test."""
        return [
            f"{test.title}, {self.name_of(each.arch)}: {each.cause}"
            for test in self.tests
            for each in test.entries
            if each.failed
        ]

    @property
    def warnings(self) -> list[str]:
        """What keeps the tests from being about one model, on equal terms."""
        texts: dict[str, set[str]] = {}
        accepted = set[str]()
        for results in filter(None, (test.results for test in self.tests)):
            accepted.update(*results.manifest.replaced)
            for name, text in results.manifest.sources.items():
                texts.setdefault(name, set()).add(text)
        edited = [name for name, found in texts.items() if len(found) > 1]
        versions = [f"The tests trained different versions of {name}." for name in edited]
        return [*not_taken_warnings(self.card), *versions] + [
            f"{name} was edited after runs had begun (--accept-code). If that changed a result, "
            "these scores are not of one model."
            for name in sorted(accepted.difference(edited))
        ]

    def name_of(self, arch: str) -> str:
        """A class goes without its module, unless it would then pass for a baseline."""
        short = value_name(ARCH, arch).rpartition(":")[2]
        taken = {value_name(ARCH, each).lower() for each in self.baselines if each != arch}
        return arch if short.lower() in taken else short

    def __repr__(self) -> str:
        return f"<Scorecard of {self.card.newcomer or 'the baselines'} in {self.location}>"


def not_taken_warnings(card: Card) -> list[str]:
    return [
        f"{key} was set for the baselines' layers only. Those of {card.newcomer} do not take it."
        for key in card.not_taken
    ]


def load_scorecard(out: str | os.PathLike[str]) -> Scorecard:
    """Read the folder or URI that `icl-sweep scorecard` wrote. It may still be running."""
    folder = Store.at(out)
    if (card := read_card(folder)) is None:
        raise InputError(f"{folder.location}: no {CARD} here. Give the --out of a scorecard.")
    begun = (test for test in each_test(folder) if test.store.read_manifest())
    return scorecard_of(card, {test.name: load(test.store.location) for test in begun}, folder)


def scorecard_of(card: Card, begun: Mapping[str, Results], folder: Store) -> Scorecard:
    tests = [_test_scores(name, card, begun.get(name)) for name in TESTS]
    return Scorecard(folder.location, card, tests)


def _test_scores(name: str, card: Card, results: Results | None) -> TestScores:
    failure = card.failures.get(name, "")
    absent = Entry(card.newcomer or "", failure or "It has not begun.", failed=bool(failure))
    if results is None or not cells_of(results):
        return TestScores(name, TESTS[name], newcomer=absent if card.newcomer else None)
    sweep = results.manifest.sweep
    if sweep.varied_keys != [ARCH] or not sweep.claims:
        raise InputError(
            f"{results.location}: a scorecard's test has to vary {ARCH} and nothing else, and to "
            "keep its claim. Move this store out of the scorecard's folder."
        )
    task, claim = sweep.task, sweep.claims[0]
    cells = {cell.settings[ARCH]: cell for cell in cells_of(results)}
    levels = cells_of(results)[0].runs[0].levels(claim.of.score)
    scores = TestScores(
        name,
        TESTS[name],
        sweep.description,
        metric_name(task, claim.of.metric),
        task.metrics[claim.of.metric].better == "higher",
        levels.constant,
        predictor_name(task, levels.set_by or ""),
        levels.goal,
        predictor_name(task, _best_predictor(levels)),
        results=results,
    )
    entries = {arch: _entry(sweep, claim, cell) for arch, cell in cells.items()}
    unused = _unused_steps(sweep, entries.values())
    if card.newcomer is None:
        return replace(scores, baselines=list(entries.values()), warnings=unused)

    ours = entries.pop(card.newcomer, absent)
    if failure and ours.score is None:
        ours = replace(ours, cause=failure, failed=True)
    elif failure:
        ours = replace(ours, notes=(*ours.notes, f"it could not be trained further: {failure}"))
    for arch in entries if ours.score is not None else ():
        found = standing(sweep, claim.of, cells[ours.arch], cells[arch], scores.margin)
        entries[arch] = replace(entries[arch], standing=found)
    baselines = list(entries.values())
    warnings = _unfair(ours, baselines, [run for cell in cells.values() for run in cell.all_runs])
    return replace(scores, newcomer=ours, baselines=baselines, warnings=unused + warnings)


def _best_predictor(levels: Levels) -> str:
    return next((name for name, value in levels.predictors.items() if value == levels.goal), "")


def _entry(sweep: Sweep, claim: Claim, cell: Cell) -> Entry:
    """`claim` is that it beats chance. Only a pick that has all its fresh seeds is scored."""
    first, runs = cell.runs[0].row, cell.all_runs
    entry = Entry(first[ARCH], parameters=first["n_params"], width=first["model.width"])
    if not is_complete(sweep, [cell]):
        errors = [run.row["error"] or "" for run in runs if run.row["status"] == Status.FAILED]
        if errors:
            return replace(entry, cause=errors[0].strip().rpartition("\n")[2], failed=True)
        left = sum(not has_ended(run.row) for run in runs)
        waits = f"{counted(left, 'run')} to go" if left else "its fresh seeds are still to train"
        return replace(entry, cause=f"It is not finished: {waits}.")

    found = compare(claim, sweep, [cell], "", 1)
    if found.value is None or found.reference is None or not found.confirmed:
        return replace(entry, cause=_why_unscored(cell, found.notes))
    fresh = [run for run in cell.confirming if run.row["run_id"] in found.run_ids]
    onsets = [
        emergence(sweep.task, run, until=found.steps or 0, score=claim.of.score).onset_step
        for run in fresh
    ]
    emerged = [step for step in onsets if step is not None]
    prefix = f"{cell_name(sweep.task, cell.settings)}: "
    return replace(
        entry,
        score=found.value,
        low=None if found.low is None else found.reference + found.low,
        high=None if found.high is None else found.reference + found.high,
        beats_chance=found.outcome == "supported",
        steps=found.steps,
        draws=found.draws,
        seeds=found.seeds,
        learning_rate=fresh[0].row["optimizer.max_lr"],
        diverged=sum(run.diverged for run in fresh),
        emerged=len(emerged),
        onset_step=statistics.median(emerged) if emerged else None,
        runs=found.runs,
        notes=(*_lost_draws(cell), *(note.removeprefix(prefix) for note in found.caveats)),
    )


def _why_unscored(cell: Cell, notes: Sequence[str]) -> str:
    if all(run.diverged for run in cell.runs):
        return "It diverged at every learning rate."
    if cell.confirming and all(run.diverged for run in cell.confirming):
        return "Its best learning rate diverged on every fresh seed."
    return " ".join(notes) or "It has no fresh seeds."


def _lost_draws(cell: Cell) -> list[str]:
    count = sum(run.diverged for run in cell.runs)
    return [f"{count} of the search's {counted(len(cell.runs), 'run')} diverged."] * bool(count)


def _unused_steps(sweep: Sweep, entries: Iterable[Entry]) -> list[str]:
    """As after one command that raised the steps and another that raised only the draws."""
    steps = sweep.schedule.steps
    if (most := max((each.steps for each in entries if each.steps), default=steps)) >= steps:
        return []
    return [
        f"Not every run has trained to step {steps:,}, so the scores are of step {most:,}. For the "
        f"later ones, give steps={steps} and the other raised settings in one command."
    ]


def _unfair(ours: Entry, baselines: Sequence[Entry], runs: Sequence[ScoredRun]) -> list[str]:
    """How the newcomer and a baseline were not given the same, as their comparison says."""
    found = []
    for each in baselines:
        if sizes_differ(ours.parameters, each.parameters):
            found.append(
                f"The newcomer has {ours.parameters:,} parameters and "
                f"{value_name(ARCH, each.arch)} {each.parameters:,}, which differ by more than "
                f"{SIZES_WITHIN:.0%}."
            )
        if not (compared := each.standing and each.standing.comparison):
            continue
        if (ours.steps, ours.draws) != (each.steps, each.draws):
            found.append(f"They trained unequally, so are compared on {compared.basis}.")
        found += shared_limits([run for run in runs if run.row["run_id"] in compared.run_ids])
    return list(dict.fromkeys(found))
