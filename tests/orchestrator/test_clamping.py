"""A clamp in a sweep: its function is a user's code, and `evaluate` scores both ways."""

import json

import pytest

import analysis
from analysis.store.files import Store
from orchestrator import InputError, load_model
from orchestrator.reopen.added_scores import Variations, add_probes, add_variations
from tests.orchestrator.in_process import agenda_for, agenda_from, carry_out, work
from tests.orchestrator.reopen.random_models import FEW_SHOT, SMALL


def write(folder, returned="x", **entry):
    (folder / "mine.py").write_text(f"def held(x, seen):\n    return {returned}\n")
    clamp = {"clamp": "layer0.pattern", "to": "mine:held"} | entry
    settings = {"steps": 2, "model.depth": 1, "interventions": [clamp]}
    (folder / "sweep.yaml").write_text(json.dumps(SMALL | FEW_SHOT | settings))
    return folder / "sweep.yaml"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"clamp": "layer1.pattern"}, r"sweep.yaml: interventions: .*no activation.*N from 0 to 0"),
        ({"from": 2, "to": 0}, "is never reached"),
        ({"to": "mine:hold"}, "mine has no function called hold. Did you mean held"),
        ({"to": "yours:held"}, "found no yours.py"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_stored(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        agenda_for(write(tmp_path, **entry), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_its_function_is_stored_compared_and_run_from_the_store(tmp_path):
    out, uniform = tmp_path / "out", "x * 0 + 0.125"
    work(write(tmp_path, uniform), out)
    with pytest.raises(InputError, match=r"mine.py has changed"):
        work(file := write(tmp_path, "x * 0"), out)
    work(file, tmp_path / "edited")
    (tmp_path / "mine.py").unlink()
    carry_out(agenda_from(out, tmp_path / "again"))
    first, edited, again = (analysis.load(tmp_path / each) for each in ("out", "edited", "again"))
    assert first.metrics["value"] == again.metrics["value"] != edited.metrics["value"]

    add_probes(Store.at(out), ["flip", "heads"], None, pytest.fail)
    add_variations(Store.at(out), Variations(shots=[1]), None, pytest.fail)
    assert analysis.load(out).heads["previous_token"].to_pylist() == [0.125] * 2
    for way in (True, False):
        results, model = analysis.load(out).with_clamps(way), load_model(out).with_clamps(way)
        rows = results.metrics.to_pylist()
        stored = {row["metric"]: row["value"] for row in rows if row["probe"] == "flip"}
        assert stored | {"clamped": way} == model.score("flip")
        stored = {row["metric"]: row["value"] for row in results.shots.to_pylist()}
        assert stored | {"clamped": way} == model.score(shots=1)
        assert (
            results.heads["induction"].to_pylist() == model.score("heads")["induction"][0].tolist()
        )
        assert results.heads["clamped"].to_pylist() == [way] * 2
