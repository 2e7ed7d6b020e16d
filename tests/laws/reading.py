"""What a user reads from a store, in a form that can be compared."""

import dataclasses
import math
from functools import cached_property

import analysis
from search_spaces.settings.run import is_problem_setting

SHOTS = "shots"  # stands for a probe, in the rows of that table
_DEVICE_NOT_KNOWN = "It is not known whether the runs trained on the same kind of device."
SCORE = ("run_id", "step", "probe", "metric")


class Reading:
    def __init__(self, results, lost_stretches):
        """Nothing else records a run's device, so verdicts then say that it is not known."""
        self._expected_notes = [_DEVICE_NOT_KNOWN] * lost_stretches
        self.results = results
        self.runs = {row["run_id"]: row for row in results.runs.to_pylist()}
        self.rows = results.metrics.to_pylist()
        self.rows += [row | {"probe": SHOTS} for row in results.shots.to_pylist()]
        self.rows += [
            row | {"probe": "heads", "metric": (row["layer"], row["head"])}
            for row in results.heads.to_pylist()
        ]
        self.scores = dict(_split(row, SCORE) for row in self.rows)

    def at(self, run_id, step, probe):
        """Each metric's value."""
        place = run_id, step, probe
        return {key[3]: row["value"] for key, row in self.scores.items() if key[:3] == place}

    @cached_property
    def baselines(self):
        """By problem, since any of its runs may hold them."""
        found = {}
        for row in self.results.baselines.to_pylist():
            run = self.runs[row.pop("run_id")]
            problem = tuple(value for key, value in run.items() if is_problem_setting(key))
            key, rest = _split(row, ("baseline", "probe", "metric"))
            found[problem, *key] = rest
        return found

    @cached_property
    def verdicts(self):
        return {
            verdict.says: {
                "outcome": verdict.outcome,
                "provisional": verdict.provisional,
                "comparisons": list(map(self._comparison, verdict.comparisons)),
            }
            for verdict in analysis.verdicts(self.results)
        }

    @cached_property
    def summary(self):
        return analysis.condition_summary(self.results).to_pylist()

    def _comparison(self, comparison):
        fields = dataclasses.asdict(comparison)
        del fields["limits"]  # the kinds of the caveats, those that are expected too
        for key in ("notes", "caveats"):
            fields[key] = [note for note in fields[key] if note not in self._expected_notes]
        return fields


def _split(row, keys):
    return tuple(row[key] for key in keys), {k: v for k, v in row.items() if k not in keys}


def differences(one, other, rounding=0, place=()):
    """Where two nests of dicts, lists and values differ. NaN equals NaN."""
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        one, other = dict(enumerate(one)), dict(enumerate(other))
    if isinstance(one, dict) and isinstance(other, dict):
        return [
            each
            for key in one | other
            for each in differences(
                one.get(key, "absent"), other.get(key, "absent"), rounding, (*place, key)
            )
        ]
    if isinstance(one, float) and isinstance(other, float):
        close = math.isclose(one, other, rel_tol=rounding, abs_tol=rounding)
        return [] if close or (math.isnan(one) and math.isnan(other)) else [(place, one, other)]
    return [] if one == other else [(place, one, other)]


def assert_same(one, other, rounding=0):
    found = differences(one, other, rounding)
    assert not found, f"{len(found)} differences, first:\n" + "\n".join(map(str, found[:5]))
