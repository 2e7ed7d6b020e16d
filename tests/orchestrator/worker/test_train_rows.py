"""A `train` row covers the batches since the last evaluation, and no others."""

import pyarrow.parquet as pq
import pytest

from search_spaces.files.loading import load_sweep
from search_spaces.search.draws import draw
from search_spaces.search.plan import plan_runs
from search_spaces.settings.schedule import Schedule
from tests.commands import metrics, write_tiny
from tests.orchestrator.worker.test_trial import train
from trainers.pack import Pack

FURTHER = "eval_steps=[0, 3, 25, 26, 33]"
SPANS = [(0, 3), (3, 20), (20, 25), (25, 26), (26, 33), (33, 40), (40, 44)]


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    file = write_tiny(tmp_path_factory.mktemp("sweep"))

    def plan(*sets):
        sweep = load_sweep(str(file), sets=sets)
        return sweep.schedule, plan_runs(sweep, draw(sweep), "gaussian")[:1]

    return plan


@pytest.fixture(scope="module")
def expected(plan, tmp_path_factory):
    """Each row's loss and number of sequences, from a run that is scored at every step."""
    out = tmp_path_factory.mktemp("every")
    train(out, *plan("steps=44", "eval_every=1"))
    losses = [value for key, value in sorted(metrics(out).items()) if key[2:] == ("train", "loss")]
    return {
        end: (pytest.approx(sum(losses[begin:end]) / (end - begin), rel=1e-4), 32 * (end - begin))
        for begin, end in SPANS
    }


def train_rows(out, run):
    rows = pq.read_table(out / f"metrics/{run.run_id}.parquet").to_pylist()
    own = (row for row in rows if (row["probe"], row["metric"]) == ("train", "loss"))
    return {row["step"]: (row["value"], row["n"]) for row in own}


@pytest.mark.parametrize("ends", [[44], [2, 25, 28, 35, 44]])
def test_a_row_covers_the_steps_since_the_one_before(ends, expected, plan, tmp_path):
    for steps in ends:
        train(tmp_path, *plan(FURTHER, f"steps={steps}"))
    assert train_rows(tmp_path, *plan()[1]) == expected


def test_each_run_of_a_pack_has_its_own_spans(expected, plan, tmp_path):
    schedule, runs = plan(FURTHER, "steps=44")
    train(tmp_path, *plan(FURTHER, "steps=28"))
    train(tmp_path, schedule, [*plan("seed=1")[1], *runs, *plan("seed=2")[1]], packed=True)
    assert train_rows(tmp_path, *runs) == expected


@pytest.mark.parametrize("end", [26, 28])
def test_sums_of_format_2_lose_the_steps_of_earlier_rows(
    end, expected, plan, tmp_path, monkeypatch
):
    restart = Pack.restart_train_sums
    with monkeypatch.context() as patch:  # which began its sums on the cadence alone
        patch.setattr(Schedule, "last_due", Schedule.last_multiple)
        patch.setattr(
            Pack, "restart_train_sums", lambda pack, of: pack.steps[0] % 20 or restart(pack, of)
        )
        train(tmp_path, *plan(FURTHER, f"steps={end}"))
    assert train_rows(tmp_path, *plan()[1])[26][1] == 6 * 32

    train(tmp_path, *plan(FURTHER, "steps=44"))

    rows = train_rows(tmp_path, *plan()[1])
    assert [rows[step] for step in (33, 40, 44)] == [expected[step] for step in (33, 40, 44)]
