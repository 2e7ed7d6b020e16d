"""Other tools' syntax is recognised, and a single key is answered with our form of it."""

import pytest

from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep

WANDB = """
program: train.py
method: bayes
run_cap: 20
metric: {name: icl, goal: maximize}
parameters:
  learning_rate: {distribution: log_uniform_values, min: 1e-4, max: 0.1}
"""
HYDRA = """
defaults: [_self_, {override hydra/sweeper: optuna}]
hydra:
  sweeper:
    n_trials: 20
    params:
      optimizer.lr: tag(log, interval(0.0001, 0.1))
"""


def load(folder, text):
    (folder / "sweep.yaml").write_text(text)
    return load_sweep(str(folder / "sweep.yaml"))


@pytest.mark.parametrize(("text", "tool"), [(WANDB, "Weights & Biases"), (HYDRA, "Hydra")])
def test_a_whole_file_is_refused_in_one_sentence(tmp_path, text, tool):
    with pytest.raises(
        InputError, match=f"is in {tool}'s? syntax; .*`grid`.*docs/reference/sweep-files.md shows.$"
    ):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("model: {depth: {values: [2, 4]}}", "`grid.model.depth: [2, 4]`"),
        ("grid: {model.depth: {values: [2, 4]}}", "`grid.model.depth: [2, 4]`"),
        ("model.arch: lstm,rnn", "--set 'model.arch=[lstm, rnn]'"),
        ("model.depth: choice(2, 4)", "--set 'model.depth=[2, 4]'"),
        ("model.depth: range(2, 6, 2)", "`grid.model.depth: [2, 4]`"),
        ("optimizer.max_lr: tag(log, interval(0.001, 0.1))", "{log_uniform: [0.001, 0.1]}`"),
        (
            "optimizer.max_lr: {distribution: log_uniform_values, min: 0.001, max: 0.1}",
            "`search.space.optimizer.max_lr: {log_uniform: [0.001, 0.1]}`",
        ),
        ("search.space.data.zipf: {min: 0, max: 2}", "`search.space.data.zipf: {uniform: [0, 2]}`"),
    ],
)
def test_one_setting_in_their_syntax(tmp_path, text, answer):
    with pytest.raises(InputError) as refusal:
        load(tmp_path, text)
    assert answer in str(refusal.value)
