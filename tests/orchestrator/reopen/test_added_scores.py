import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import analysis
from analysis import figures
from analysis.report.contents import Split, sections
from analysis.store.files import Store
from orchestrator import InputError, load_model
from orchestrator.reopen.added_scores import Variations, add_probes, add_variations
from tests.analysis.figures.drawn import panels, traces
from tests.commands import metrics, run


def evaluate(out, *probes, warn=pytest.fail):
    return add_probes(Store.at(out), probes, None, warn)


def test_each_checkpoint_is_scored_once(out):
    before = metrics(out)
    assert evaluate(out, "flip") == 2
    assert {key[1:3] for key in metrics(out).keys() - before} == {(40, "flip")}
    assert evaluate(out, "flip") == 0


def test_scoring_nothing_is_refused(out):
    for checkpoint in out.glob("checkpoints/*/*.ckpt"):
        checkpoint.write_bytes(b"torn")
    warnings = []
    with pytest.raises(InputError, match="flip: scored nothing"):
        evaluate(out, "flip", warn=warnings.append)
    assert ["damaged" in warning for warning in warnings] == [True, True]

    shutil.rmtree(out / "checkpoints")
    with pytest.raises(InputError, match="flip: scored nothing"):
        evaluate(out, "flip")


@pytest.mark.parametrize("probe", ["heads", "iwl"])
def test_a_probe_that_training_scored_is_refused(out, probe):
    with pytest.raises(InputError, match="is scored in training"):
        evaluate(out, probe)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "Say what to score"), (["--shots", "1,two"], "--shots: two should be a valid integer")],
)
def test_the_command_says_what_it_needs(out, arguments, message):
    assert message in run(out, *arguments, module="orchestrator.evaluate", expect=2)


def test_ablations_join_the_rows_of_heads_and_equal_a_model_without_each(out):
    before = pq.read_table(out / "heads").to_pylist()
    assert evaluate(out, "ablations") == 2
    assert evaluate(out, "ablations") == 0

    results, model = analysis.load(out), load_model(out, "05a8")
    rows = results.heads.to_pylist()
    assert [{key: row[key] for key in before[0]} for row in rows] == before
    assert {row["step"] for row in rows if row["icl_without"] is not None} == {40}
    last = [row for row in rows if row["run_id"].startswith("05a8") and row["step"] == 40]
    for row in last:
        without = model.ablate([(row["layer"], row["head"])])
        assert row["icl_without"] == without.score()["choice_accuracy"]
        assert row["iwl_without"] == without.score("iwl")["full_accuracy"]
    assert len({(row["icl_without"], row["iwl_without"]) for row in last}) > 1

    figure = figures.without_heads(results)
    assert panels(figure)[4].startswith("ICL without the head, layer 1")
    assert list(traces(figure, "head 1", panel=5)[0].y) == [last[3]["icl_without"]]


def test_shots_are_stored_once_and_drawn(out, tmp_path):
    def vary(**asked):
        return add_variations(Store.at(out), Variations(**asked), None, warnings.append)

    warnings, before = [], metrics(out)
    with pytest.raises(InputError, match="--shots 1,2,4,8"):
        figures.by_shots(analysis.load(out))
    with pytest.raises(InputError, match=r"scored nothing.* data\.labels=4 with eval_ways=5"):
        vary(ways=[5])
    assert vary(shots=[1, 4], ways=[2, 5]) == 4
    assert ["eval_ways=5" in warning for warning in warnings] == [True]
    assert vary(shots=[1, 4]) == 0
    mine, random = str(tmp_path / "mine.npy"), np.random.RandomState(0)
    np.save(mine, random.normal(size=(70, 2, 4)))
    assert vary(other_data=mine) == 2
    np.save(mine, random.normal(size=(70, 2, 4)))
    with pytest.raises(InputError, match="add --replace"):
        vary(other_data=mine)
    assert add_variations(Store.at(out), Variations(other_data=mine), None, print, True) == 2

    results = analysis.load(out)
    assert (metrics(out), results.shots.num_rows) == (before, 6 * 4)
    models = [load_model(out, {"seed": seed}) for seed in (0, 1)]
    one_shot = [model.score(shots=1)["loss"] for model in models]
    trained = [value for key, value in before.items() if key[1:] == (40, "icl_holdout", "loss")]
    [line] = traces(figures.by_shots(results, metric="loss"), "Transformer")
    assert list(line.y) == pytest.approx([np.mean(one_shot), np.mean(trained)])
    assert "on mine" in figures.by_shots(results, data="mine").layout.title.text
    assert "Other shots, ways and data" in [each.title for each in sections(results, Split())]
