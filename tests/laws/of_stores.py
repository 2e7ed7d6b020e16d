"""Laws of any store. `straight` is the reading of one that a single command made."""

import collections
import contextlib
import statistics

import orchestrator
from analysis.report.pages import write_report
from analysis.store.files import Store
from tests.laws.experiments import LATER, STEPS
from tests.laws.lab import CLEAR_ERRORS
from tests.laws.reading import SCORE, SHOTS, assert_same, differences

ROUNDING = 1e-4
LATER_NAMES = "flip", SHOTS, LATER.partition(":")[2]


def check_history(lab, events, straight, deep):
    """`straight` gives that reading, with these probes added at every step."""
    before = None
    for event in events:
        event.happen(lab)
        now = None
        with lab.unless_damaged():
            now = lab.read()
            the_store_carries_the_code_that_it_was_given(lab)
        if now:
            each_score_is_read_once(now)
            no_score_depends_on_the_history(lab, now, straight(lab.later_probes))
        if before and now and not event.forgets:
            scores_that_were_added_stay(before, now)
        before = now
    lab.train()
    for probe in sorted(lab.later_probes):
        lab.evaluate(probe)
    end = lab.read()
    the_store_carries_the_code_that_it_was_given(lab)
    if before:
        scores_that_were_added_stay(before, end)
    the_command_ends_any_history_in_the_same_store(lab, end, straight(lab.later_probes))
    no_verdict_rests_on_the_parents_weights(end)
    for run_id in sorted(end.runs)[:: 1 if deep else 4]:
        if "checkpoints" not in lab.lost or Store.at(lab.out).checkpoint_steps(run_id):
            a_loaded_model_scores_what_its_row_says(lab, end, run_id)
    if deep:
        write_report(Store.at(lab.out))


def each_score_is_read_once(reading):
    counts = collections.Counter(tuple(row[key] for key in SCORE) for row in reading.rows)
    assert not [key for key, count in counts.items() if count > 1]


def no_score_depends_on_the_history(lab, reading, straight):
    shared = reading.scores.keys() & straight.scores.keys()
    ours, theirs = ({key: each.scores[key] for key in shared} for each in (reading, straight))
    assert_same(ours, theirs, ROUNDING * lab.packed)


def scores_that_were_added_stay(before, after):
    """Their checkpoints may be gone, so nothing could bring them back."""
    assert not {key for key in before.scores if key[2] in LATER_NAMES} - after.scores.keys()


def the_store_carries_the_code_that_it_was_given(lab):
    used = lab.experiment.modules + ["my_later_probes.py"] * (LATER in lab.later_probes)
    used = set(used) - lab.edited
    written = lab.write_files() if used else {}
    given = {name: (lab.folder / name).read_text() for name in used}
    assert {name: written.get(name) for name in used} == given


def the_command_ends_any_history_in_the_same_store(lab, reading, straight):
    # A draw that is no longer picked keeps the runs that confirmed it.
    leftover = {key for key, run in reading.runs.items() if run["confirms"]} - straight.runs.keys()
    # A probe that is added later is scored wherever a checkpoint happens to be.
    store = Store.at(lab.out)
    last = {
        (key, run["last_step"]) for key, run in reading.runs.items() if store.checkpoint_steps(key)
    }

    def held(each):
        return {
            "runs": {key: run for key, run in each.runs.items() if key not in leftover},
            "scores": {
                key: row
                for key, row in each.scores.items()
                if key[0] not in leftover and (key[2] not in LATER_NAMES or key[:2] in last)
            },
            "baselines": each.baselines,
            "verdicts": each.verdicts,
            "summary": each.summary,
        }

    each_score_is_read_once(reading)
    assert_same(held(reading), held(straight), ROUNDING * lab.packed)


def no_verdict_rests_on_the_parents_weights(reading):
    for verdict in reading.verdicts.values():
        for comparison in verdict["comparisons"]:
            for pick in (*comparison["runs"], *comparison["reference_runs"]):
                run_id, step = pick.split("@")
                assert int(step) > (reading.runs[run_id]["start_step"] or -1)


def a_loaded_model_scores_what_its_row_says(lab, reading, run_id):
    run = reading.runs[run_id]
    if run["status"] == "diverged":  # and left no checkpoint where it ended
        return
    with lab.process():
        model = orchestrator.load_model(lab.out, run_id)
        assert model.step == run["last_step"]
        stored = reading.at(run_id, model.step, "icl_holdout")
        assert_same(model.score("icl_holdout"), stored, ROUNDING * lab.packed)


def a_lost_file_gives_the_same_answer_or_a_clear_error(lab, whole, file):
    """Both at once, and after the command that should mend it."""
    lab.lose(file)
    owner = file.parent.name if file.parts[0] == "checkpoints" else None
    with contextlib.suppress(*CLEAR_ERRORS):
        for says, verdict in lab.read().verdicts.items():
            withheld = verdict["provisional"] or verdict["outcome"] == "undecided"
            assert withheld or not differences(verdict, whole.verdicts[says]), says
        if owner:
            a_loaded_model_scores_what_its_row_says(lab, whole, owner)
    if file.name != "manifest.json":  # without which the folder is no store
        lab.run()
        the_command_ends_any_history_in_the_same_store(lab, lab.read(), whole)
        if owner:
            a_loaded_model_scores_what_its_row_says(lab, whole, owner)


def a_train_row_is_the_mean_since_the_previous_row(lab, eval_every, eval_steps, stop):
    """However the run was cut: it first ends at step `stop`."""
    start = {"start.store": "parent"} if lab.experiment.parent_steps else {}
    each_step = lab.run_alone("dense", start | {"eval_every": 1, "eval_steps": []})
    sparse = start | {"eval_every": eval_every, "eval_steps": eval_steps}
    [run_id] = each_step.runs
    for steps in (stop, STEPS):
        reading = lab.run_alone("sparse", sparse | {"steps": steps})
        previous = lab.experiment.parent_steps
        for step in sorted({key[1] for key in reading.scores if key[2] == "train"}):
            rows = [each_step.at(run_id, s, "train") for s in range(previous + 1, step + 1)]
            means = {name: statistics.fmean(row[name] for row in rows) for name in rows[0]}
            assert_same({step: reading.at(run_id, step, "train")}, {step: means}, ROUNDING)
            previous = step
        assert previous == steps
