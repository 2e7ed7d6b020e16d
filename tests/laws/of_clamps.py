"""Laws of runs that train with a clamp."""

import pytest

import orchestrator
from tests.laws.experiments import STEPS
from tests.laws.of_interventions import Trained, assert_same_weights
from tests.laws.of_stores import ROUNDING

# Without momentum, a weight stands still exactly where its gradient is zero.
SETTINGS = {"optimizer.name": "sgd", "optimizer.b1": 0, "eval_steps": list(range(STEPS))}
TRANSFORMER = {"model.arch": "transformer", "model.heads": 2, "model.attention_only": True}
_MODULE = "def sharper(x, seen):\n    return x**2\n"


def a_clamp_cuts_the_gradient_in_its_range_alone(lab, route, to, span):
    """Before it the run is one without a clamp, and after it a stage without one."""
    (lab.folder / "my_clamps.py").write_text(_MODULE)
    entry = {"clamp": "layer0.pattern", "to": to, "from": span.start, "until": span.stop}
    usual = SETTINGS | TRANSFORMER
    run, plain = Trained(lab, usual | {"interventions": [entry]}, route), Trained(lab, usual)
    weights = [run.weights(step) for step in range(STEPS + 1)]
    for step in range(STEPS):
        before, after = weights[step : step + 2]
        still = (before["layer0.query.kernel"] == after["layer0.query.kernel"]).all()
        assert still == (step in span), step
        assert (before["head.kernel"] != after["head.kernel"]).any()
    assert_same_weights(lab, weights[span.start], plain.weights(span.start))

    whole = Trained(lab, usual | {"interventions": [entry]})
    assert_same_weights(lab, weights[STEPS], whole.weights(STEPS))
    start = {"start.store": whole.out.name, "start.step": span.stop, "start.run": whole.run_id}
    assert_same_weights(lab, weights[STEPS], Trained(lab, usual | start).weights(STEPS))
    _scores_say_how_they_were_taken(lab, run, span)


def _scores_say_how_they_were_taken(lab, run, span):
    """And are those of the loaded model, each way."""
    score = run.reading.results.manifest.sweep.task.icl
    for step in (span.start, span.stop - 1, span.stop):
        store = (
            run.out
            if step == STEPS or (run.run_id, step, *score) in run.reading.scores
            else run.first
        )
        reading = lab.read(store)
        [run_id] = (key for key, each in reading.runs.items() if not each["seed"])
        row = reading.scores[run_id, step, score.probe, "loss"]
        with lab.process():
            model = orchestrator.load_model(store, run_id, step=step)
        usual, other = model.score(), model.with_clamps(step not in span).score()
        assert row["clamped"] == usual["clamped"] == (step in span) != other["clamped"]
        assert row["value"] != row["other_value"]
        stored = row["value"], row["other_value"]
        assert stored == pytest.approx((usual["loss"], other["loss"]), rel=ROUNDING * lab.packed)
    for row in run.reading.rows:
        if row["probe"] == "train":
            assert row["clamped"] == (row["step"] - 1 in span)
