import pytest

from search_spaces.errors import InputError
from search_spaces.files.loading import built_in_sweeps, load_sweep
from search_spaces.settings.growth import forbidden_changes, grow
from search_spaces.settings.sweep import SCALES, Sweep

HEAD = """
grid: {model.arch: [transformer, lstm]}
search: {space: {optimizer.max_lr: {log_uniform: [1e-4, 1e-2]}}}
scales: {smoke: {grid: {model.arch: [transformer]}}}
"""


@pytest.fixture
def load(tmp_path):
    def load(claims, **options):
        path = tmp_path / "mine.yaml"
        path.write_text(f"{HEAD}claims: {claims}")
        return load_sweep(str(path), **options)

    return load


@pytest.mark.parametrize("data", ["gaussian", "omniglot"])
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("name", built_in_sweeps())
def test_built_in_claims_name_cells_of_their_grid_and_survive_storage(name, scale, data):
    sweep = load_sweep(name, scale, data if load_sweep(name).task.reads_data else None)
    assert sweep.claims or sweep.threshold_key
    offered = sweep.grid | {"condition": list(sweep.conditions)}
    for claim in sweep.claims:
        for side in filter(None, [claim.of, claim.against]):
            assert all(set(values) <= set(offered[key]) for key, values in side.where.items())
    assert Sweep.model_validate_json(sweep.model_dump_json()) == sweep


@pytest.mark.parametrize(
    ("of", "above", "scores"),
    [
        ("{}", "{model.arch: lstm}", 2 * [("icl_holdout", "choice_accuracy", "peak")]),
        ("{probe: iwl}", "{model.arch: lstm}", 2 * [("iwl", "full_accuracy", "final")]),
        (
            "{probe: icl_train}",
            "{probe: icl_holdout}",
            [
                ("icl_train", "choice_accuracy", "final"),
                ("icl_holdout", "choice_accuracy", "final"),
            ],
        ),
        (
            "{metric: context_rate}",
            "{at: final}",
            [("icl_holdout", "context_rate", "peak"), ("icl_holdout", "context_rate", "final")],
        ),
    ],
)
def test_the_second_side_inherits_what_it_does_not_change(load, of, above, scores):
    [claim] = load(f"[{{says: x, of: {of}, above: {above}}}]").claims
    assert [(side.probe, side.metric, side.at) for side in (claim.of, claim.against)] == scores


def test_words_may_be_capitalised(load):
    typed = load("[{says: x, of: {model.arch: LSTM, probe: IWL, at: Final}, above: Chance}]")
    clean = load("[{says: x, of: {model.arch: lstm, probe: iwl, at: final}, above: chance}]")
    assert typed.claims == clean.claims


@pytest.mark.parametrize(
    ("claims", "message"),
    [
        ("yes please", "should be a list"),
        ("[words]", "should hold the keys"),
        ("[{above: chance}]", "says: is missing"),
        ("[{says: x}]", "exactly one of above"),
        ("[{says: x, above: chance, below: chance}]", "exactly one of above"),
        ("[{says: x, abov: chance}]", "abov: unknown key. Did you mean above"),
        ("[{says: x, probe: iwl, above: chance}]", "Put it inside `of`"),
        ("[{says: x, near: chance}]", "margin: `near` needs one"),
        ("[{says: x, near: chance, margin: 5}]", "margin: 5 should be less than 1"),
        ("[{says: x, above: 0.5}]", "above: should be chance, or pairs"),
        ("[{says: x, above: {}}]", "is the same as `of`"),
        ("[{says: x, of: {arch: lstm}, above: chance}]", "Did you mean model.arch"),
        ("[{says: x, of: {model.arch: []}, above: chance}]", "the list is empty"),
        ("[{says: x, of: {model.depth: deep}, above: chance}]", "model.depth: deep should be"),
        ("[{says: x, of: {model.arch: rnn}, above: chance}]", "no run has rnn. Add it"),
        ("[{says: x, of: {optimizer.max_lr: 1e-3}, above: chance}]", "drawn by the search"),
        ("[{says: x, of: {seed: 0}, above: chance}]", "about all seeds"),
        ("[{says: x, of: {probe: icl_holdot}, above: chance}]", "Did you mean icl_holdout"),
        ("[{says: x, of: {metric: los}, above: chance}]", "metric: los is unknown"),
        ("[{says: x, of: {probe: iwl, metric: choice_accuracy}, above: chance}]", "has no choice"),
    ],
)
def test_bad_claims_name_the_file_the_key_and_the_fix(load, claims, message):
    with pytest.raises(InputError, match=rf"mine\.yaml: claims.*{message}"):
        load(claims)


@pytest.mark.parametrize("options", [{"sets": ["model.arch=transformer"]}, {"scale": "smoke"}])
def test_narrowing_the_grid_keeps_a_claim_about_the_rest(load, options):
    sweep = load("[{says: x, of: {model.arch: lstm}, above: chance}]", **options)
    assert sweep.grid["model.arch"] == ["transformer"]
    assert sweep.claims[0].of.where == {"model.arch": ["lstm"]}


def test_claims_cannot_come_from_the_command_line(load):
    with pytest.raises(InputError, match="stated in the sweep file"):
        load("[]", sets=["claims=[]"])


def test_a_stored_sweep_takes_new_claims(load):
    stored, asked = load("[]"), load("[{says: x, above: chance}]")
    assert forbidden_changes(stored, asked) == []
    assert grow(stored, asked).claims == asked.claims != []
