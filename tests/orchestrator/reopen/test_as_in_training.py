"""A score that is added later, against the one that training stores when it is asked to."""

import shutil

import pyarrow.parquet as pq
import pytest
import yaml

from analysis.store.files import Store
from orchestrator import load_model
from orchestrator.reopen.added_scores import Variations, add_probes, add_variations
from tests.laws.experiments import Experiment
from tests.orchestrator.in_process import work
from trainers import numerics
from trainers.step import score_batch

# Two problems and two seeds, all of one shape. The laws compile the same probes.
SWEEP = Experiment("gaussian").settings | {
    "steps": 4,
    "eval_every": 2,
    "keep_checkpoints": [2],
    "seeds": 2,
    "grid": {"data.p_bursty": [0.9, 0.5]},
    "model.arch": "transformer",
    "model.heads": 2,
}
CHECKPOINTS = 8


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    file = tmp_path_factory.mktemp("sweep") / "later.yaml"
    file.write_text(yaml.safe_dump(SWEEP))

    def into_a_new_store(*sets):
        work(file, out := tmp_path_factory.mktemp("store"), *sets)
        return out

    return into_a_new_store


@pytest.fixture(scope="module")
def trained(train):
    return train()


@pytest.fixture
def out(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "out")


def rows(folder, columns=None, **having):
    """As text, in which NaN equals NaN and no digit is lost."""
    found = pq.read_table(folder, columns=columns).to_pylist()
    return sorted(repr(row) for row in found if having.items() <= row.items())


def test_probes_heads_and_ablations_are_the_same_bit_for_bit(train, out, monkeypatch):
    asked = train("probes=[flip, ablations]")
    compiled, jit = [], numerics.jit

    def counting(function, **options):
        compiled.append(getattr(function, "func", None))
        return jit(function, **options)

    monkeypatch.setattr(numerics, "jit", counting)
    added = add_probes(Store.at(out), ["flip", "heads", "ablations"], None, pytest.fail)

    assert added == 3 * CHECKPOINTS
    assert compiled.count(score_batch) == 1
    assert rows(out / "metrics") == rows(asked / "metrics")
    assert rows(out / "heads") == rows(asked / "heads")
    assert len(rows(out / "heads")) == 2 * CHECKPOINTS
    heads = pq.read_table(out / "heads")
    empty = {name for name in heads.column_names if heads[name].null_count}
    assert all(name == "clamped" or name.startswith("other_") for name in empty)  # of clamps alone
    ours, theirs = (pq.read_table(each / "baselines").drop("run_id") for each in (out, asked))
    assert sorted(map(repr, ours.to_pylist())) == sorted(map(repr, theirs.to_pylist()))


def test_other_shots_are_the_same_bit_for_bit(train, out):
    asked = train("eval_shots=1")

    assert add_variations(Store.at(out), Variations(shots=[1]), None, pytest.fail) == CHECKPOINTS

    columns = ["run_id", "step", "probe", "metric", "value", "n", "chance", "error", "units"]
    in_training = rows(asked / "metrics", columns, probe="icl_holdout")
    assert rows(out / "shots", columns) == in_training
    assert in_training != rows(out / "metrics", columns, probe="icl_holdout")
    first = pq.read_table(out / "shots").to_pylist()[0]
    model = load_model(out, first["run_id"], step=first["step"])
    assert model.score(shots=1)[first["metric"]] == first["value"]
