import pytest

from search_spaces.files.loading import Repeat, built_in_sweeps, load_sweep
from search_spaces.files.writing import as_file, pins


def described(sweep):
    return sweep.model_dump(exclude={"file", "folder", "overrides", "claims"})


@pytest.mark.parametrize("name", built_in_sweeps())
@pytest.mark.parametrize("scale", ["laptop", "paper"])
def test_a_written_sweep_reads_back_as_it_was(name, scale, tmp_path):
    sweep = load_sweep(name, scale, sets=['description="1.000: \\"so\\" # é"'])
    (file := tmp_path / "sweep.yaml").write_text(as_file(sweep, file.name), encoding="utf-8")
    again = load_sweep(str(file), scale)
    assert described(again) == described(sweep)
    assert [claim.says for claim in again.claims] == [claim.says for claim in sweep.claims]
    assert Repeat(sweep, "a store", None, []).resolve() == sweep


def test_pins_go_in_the_command_and_claims_keep_to_what_is_left(tmp_path):
    sweep = load_sweep("arch_compare", sets=["optimizer.max_lr=1e-3", "model.arch=transformer"])
    (file := tmp_path / "sweep.yaml").write_text(text := as_file(sweep, file.name))
    again = load_sweep(str(file), sets=pins(sweep))
    assert text.partition("\n")[0].endswith("--scale laptop --set optimizer.max_lr=0.001")
    assert described(again) == described(sweep)
    assert again.claims == sweep.claims[:1]


def test_a_claim_about_a_default_value_that_was_left_out_is_dropped():
    text = as_file(load_sweep("arch_compare", sets=["model.arch=lstm"]), "sweep.yaml")
    assert "Recurrent models stay" in text
    assert "Transformers learn" not in text


@pytest.mark.parametrize(
    ("name", "given", "says"),
    [
        (
            "arch_weights",
            "model.arch=[transformer, lstm]",
            "Recurrent models learn in weights (without model.arch=[rnn])",
        ),
        (
            "zipf",
            "data.zipf=1",
            "Rare classes stay at chance in weights, at every exponent (only data.zipf=[1])",
        ),
        (
            "arch_weights",
            "search.space.optimizer.max_lr={uniform: [0.1, 0.2]}",
            "Transformers learn in weights (only optimizer.max_lr={uniform: [0.1, 0.2]})",
        ),
    ],
)
def test_a_claim_that_was_narrowed_says_so_in_its_own_words(name, given, says, tmp_path):
    (file := tmp_path / "sweep.yaml").write_text(as_file(load_sweep(name, sets=[given]), file.name))
    assert says in [claim.says for claim in load_sweep(str(file)).claims]
