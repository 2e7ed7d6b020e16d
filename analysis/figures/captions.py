"""Sentences that the captions of several figures share."""

from analysis.figures.drawing.canvas import CHANCE, CONSTANT, DIVERGED, INTERVENTION
from analysis.figures.drawing.plot import Plot
from analysis.stats.following import CLEARLY_FURTHER, no_predictor
from analysis.stats.scored_runs import all_runs, cells_of, once_per_results
from analysis.stats.wording import listed, metric_name, predictor_name, setting_name
from analysis.store.results import Results
from search_spaces.settings.run import is_problem_setting
from search_spaces.settings.task_description import Score, TaskDescription

BAND = "the band is ± one standard deviation"
BAR = "the bar is ± one standard deviation"
HALFWAY = "halfway from chance to the best possible score"


def plotted(task: TaskDescription, score: Score, when: str = "during training") -> str:
    better = task.metrics[score.metric].better
    return f"The {metric_name(task, score.metric)} {when}; {better} is better."


def has_seeds(*sweeps: Results) -> bool:
    return any(len(cell.draws) > 1 for each in sweeps for cell in cells_of(each))


def stands_for(mark: str, spread: str, *sweeps: Results) -> str:
    """Which runs are behind a line or a point that stands for a whole cell."""
    for sweep in (each.manifest.sweep for each in sweeps):
        if sweep.threshold_key:
            name = setting_name(sweep.task, sweep.threshold_key)
            return f"A {mark} of a boundary search is the mean of runs that differ in {name}."
    text = f"Each {mark} is one run."
    if has_seeds(*sweeps):
        text = f"Each {mark} is a mean over seeds, and {spread}."
    if any(each.manifest.sweep.picks_draws for each in sweeps):
        text += " Of the hyperparameters that the search tried, only the best draw is shown."
    return text


def following(task: TaskDescription, probe: str) -> str:
    return (
        f"A model follows a predictor if every other is at least {CLEARLY_FURTHER} times as far "
        "away, and it has gained at least half as much over chance as that predictor. So it "
        f"follows {no_predictor(task, probe)} if it is near chance, or about as far from one as "
        "from another, as it must be where two of them nearly agree."
    )


def keys_of(plot: Plot) -> set[str]:
    return {entry["legendgroup"] for entry in plot.legend_entries if "legendgroup" in entry}


def marks(results: Results, plot: Plot) -> str:
    """What the reference lines and marks mean, of those that the figure has."""
    sweep, keys = results.manifest.sweep, keys_of(plot)
    predictors = [name for name in sweep.task.predictors.values() if name in keys]
    drawn = [setting_name(sweep.task, k) for k in sweep.searched_keys if is_problem_setting(k)]
    verb = "are" if len(predictors) > 1 else "is"
    sentences = {
        "Chance is the score of a blind guess.": CHANCE in keys,
        "The best constant answer is the most that one fixed prediction scores.": CONSTANT in keys,
        f"For reference, {listed(predictors)} {verb} scored on the same sequences.": predictors,
        **{
            f"For {kind.upper()}, the score of {name} counts as chance too.": name in keys
            for kind, names in counting_as_chance(results).items()
            for name in names
        },
        f"Where such a level depends on {listed(drawn)}, it is the median over the runs.": (
            drawn and (predictors or CHANCE in keys)
        ),
        "A cross marks a run that diverged, which counts as chance from then on.": DIVERGED in keys,
        "Ticks along the top mark the steps at which an intervention changes something.": (
            INTERVENTION in keys or any(key.startswith("reset every") for key in keys)
        ),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


@once_per_results
def counting_as_chance(results: Results) -> dict[str, list[str]]:
    """For each kind of learning, the names of the predictors that do without it."""
    task, found = results.manifest.sweep.task, {}
    for kind, score in task.learning.items():
        predictors = {run.levels(score).set_by for run in all_runs(results)}
        found[kind] = sorted(predictor_name(task, each) for each in predictors if each)
    return found
