"""Sweeps in other tools' syntax are answered with the same sweep in ours."""

import pytest

from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep
from search_spaces.settings.sweep import Range

WANDB = """
program: train.py
method: bayes
run_cap: 20
metric: {name: icl, goal: maximize}
parameters:
  learning_rate: {distribution: log_uniform_values, min: 1e-4, max: 0.1}
  p_bursty: {min: 0.5, max: 1}
  model:
    parameters:
      depth: {values: [2, 4]}
  batch_size: {value: 16}
  epochs: {value: 3}
  weight_decay: {distribution: log_uniform, min: -9, max: -2}
"""
HYDRA = """
defaults: [_self_, {override hydra/sweeper: optuna}]
hydra:
  sweeper:
    n_trials: 20
    params:
      optimizer.lr: tag(log, interval(0.0001, 0.1))
      +data.p_bursty: interval(0.5, 1)
      model.depth: range(2, 6, 2)
      batch_size: 16
      epochs: 3,5
      weight_decay: glob(*)
"""


def load(folder, text):
    (folder / "sweep.yaml").write_text(text)
    return load_sweep(str(folder / "sweep.yaml"))


@pytest.mark.parametrize(("text", "tool"), [(WANDB, "Weights & Biases"), (HYDRA, "Hydra")])
def test_the_answer_is_a_sweep_file_that_means_the_same(tmp_path, text, tool):
    with pytest.raises(InputError, match=f"is in {tool}'s? syntax") as refusal:
        load(tmp_path, text)
    ours = str(refusal.value).partition("\n\n")[2]

    sweep = load(tmp_path, ours)

    assert (sweep.grid, sweep.fixed["batch_size"]) == ({"model.depth": [2, 4]}, 16)
    assert (sweep.search.draws, sweep.search.adaptive) == (20, text is WANDB)
    assert sweep.search.space == {
        "optimizer.max_lr": Range(kind="log_uniform", low=1e-4, high=0.1),
        "data.p_bursty": Range(kind="uniform", low=0.5, high=1),
    }
    assert "# epochs: we have no such setting" in ours
    assert "# weight_decay: we have no such distribution" in ours


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("model: {depth: {values: [2, 4]}}", "`grid.model.depth: [2, 4]`"),
        ("grid: {model.depth: {values: [2, 4]}}", "`grid.model.depth: [2, 4]`"),
        ("model.arch: lstm,rnn", "--set 'model.arch=[lstm, rnn]'"),
        ("model.depth: choice(2, 4)", "--set 'model.depth=[2, 4]'"),
        ("search.space.data.zipf: {min: 0, max: 2}", "`search.space.data.zipf: {uniform: [0, 2]}`"),
    ],
)
def test_one_setting_in_their_syntax(tmp_path, text, answer):
    with pytest.raises(InputError) as refusal:
        load(tmp_path, text)
    assert answer in str(refusal.value)
