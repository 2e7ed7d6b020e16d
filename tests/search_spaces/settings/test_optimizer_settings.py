import pytest

from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep
from search_spaces.settings.run import RunSettings


def load(*sets):
    return load_sweep("burstiness", sets=["data.p_bursty=1", *(f"optimizer.{s}" for s in sets)])


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (["schedule=cosine"], "set optimizer.decay_steps to the step"),
        (["schedule=cosine", "decay_steps=500"], "the decay has to end after the warmup"),
        (["decay_steps=900"], "has no effect unless optimizer.schedule is cosine"),
        (["name=sgd", "b2=0.9"], "has no effect unless optimizer.name is adam"),
        (["b1=1"], "optimizer.b1"),
    ],
)
def test_settings_that_cannot_work_are_refused(sets, message):
    with pytest.raises(InputError, match=message):
        load(*sets)


def test_a_run_has_the_same_id_beside_others_that_read_more_settings():
    def ids(sweep):
        return {RunSettings.from_dotted(cell).run_id("data") for cell in sweep.cells()}

    mixed = ids(load("schedule=[inverse_root, cosine]", "decay_steps=[900, 1000]"))
    assert len(mixed) == 3
    assert ids(load()) < mixed
