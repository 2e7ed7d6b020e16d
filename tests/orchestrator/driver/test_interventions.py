"""What is refused of `interventions` before anything trains."""

import pytest

from orchestrator.driver.interventions import check_interventions
from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep
from search_spaces.search.plan import Run, plan_runs
from search_spaces.settings.start import Parent
from trainers.tasks import data_class

SMALL = ["steps=10", "model.depth=3", "model.width=8", "model.heads=2"]


def check(entries, *sets, parent=None):
    sweep = load_sweep("{name: x}", sets=[*SMALL, f"interventions={entries}", *sets])
    [run] = plan_runs(sweep, [], "")
    data = data_class(sweep.task_name).open(sweep.source)
    check_interventions([Run("", None, run.settings, parent)], sweep, 10, data)


@pytest.mark.parametrize("entry", ["{freeze: layer3.*}", "{reset: head, every: 2}"])
def test_a_pattern_that_matches_nothing_is_told_the_names(entry):
    with pytest.raises(
        InputError, match=r"no weight.* head\.kernel.* layer0\.key\.bias.* layer2\."
    ):
        check(f"[{{freeze: layer2.*}}, {entry}]")


@pytest.mark.parametrize(
    "entry", ["{freeze: head.*, from: 10}", "{reset: head.*, every: 10}", "{reset: head.*}"]
)
def test_a_range_that_is_never_reached_is_told_the_steps(entry):
    with pytest.raises(InputError, match=r"never reached.* 0 to 9"):
        check(entry)


def test_a_stage_may_have_an_entry_that_is_over_only_if_its_parent_had_it():
    entries, parent = '[{"freeze": "head.*", "until": 4}]', Parent(run_id="a", step=4, digest="")
    check(entries, parent=parent.model_copy(update={"interventions": entries}))
    with pytest.raises(InputError, match=r"never reached.* 4 to 9"):
        check(entries, parent=parent)
