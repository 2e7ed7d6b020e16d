"""A user's code that copies ours gets what ours gets."""

from tests.laws.experiments import LATER, STEPS
from tests.laws.reading import assert_same

_NUMBERS = "outcome", "value", "reference", "effect", "low", "high", "both_at"


def a_copied_probe_gets_the_same_scores_and_verdicts(lab, settings):
    """Two are scored in training. A third is scored afterwards, so no claim can name it."""
    second = lab.experiment.second_probe
    copies = {"same_icl": "icl_holdout", "same_iwl": second}
    metrics = ["loss"] + ["full_accuracy"] * lab.experiment.is_few_shot
    claims = [
        {
            "says": f"{probe} {metric}",
            "of": {"probe": probe, "metric": metric, "at": "final"},
            "above": "chance",
        }
        for probe in (*copies, *copies.values())
        for metric in metrics
    ]
    probes = [f"my_probes:{name}" for name in copies]
    lab.run_alone("out", settings | {"probes": probes, "claims": claims})
    lab.evaluate(LATER)
    reading = lab.read()
    for metric in metrics:
        for pair in copies.items():
            assert_same(*(_findings(reading.verdicts[f"{probe} {metric}"]) for probe in pair))
        for pair in (*copies.items(), (LATER.partition(":")[2], second)):
            for run_id in reading.runs:
                assert_same(*(_row(reading, run_id, probe, metric) for probe in pair))


def a_copied_task_and_architecture_get_the_same_scores_and_verdicts(copy, original):
    def held(reading):
        """Runs by their place in the sweep, since their ids differ."""
        keys = "seed", "draw", "task.options.pool", "optimizer.max_lr"
        places = {run_id: tuple(map(row.get, keys)) for run_id, row in reading.runs.items()}
        return {
            "scores": {(places[key[0]], *key[1:]): row for key, row in reading.scores.items()},
            "verdicts": {says: _findings(each) for says, each in reading.verdicts.items()},
        }

    assert_same(held(copy), held(original))


def _row(reading, run_id, probe, metric):
    row = reading.scores[run_id, STEPS, probe, metric]
    return {key: row[key] for key in ("value", "n", "chance", "error", "units", "by_position")}


def _findings(verdict):
    return [{key: each[key] for key in _NUMBERS} for each in verdict["comparisons"]]
