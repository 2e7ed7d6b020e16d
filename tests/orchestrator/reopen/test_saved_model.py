"""`model.save`, and the example that loads what it writes into PyTorch."""

import copy
import dataclasses
import json
import os
import subprocess

import jax
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save

from orchestrator import InputError, load_model
from orchestrator.reopen.saved_model import CONSTANTS
from tests.orchestrator.in_process import work
from tests.orchestrator.reopen.random_models import FEW_SHOT, SMALL, random_model
from tests.shared_files import ROOT
from tests.trainers.models import own_attention
from tests.trainers.tasks.every_task import write_sweep
from trainers.models import layers, network, transformer

OWN = f"model.arch={own_attention.__name__}:Attention"
CLAMPED = "interventions=[{clamp: layer0.pattern, heads: [1], to: previous_token}]"
needs_torch = pytest.mark.skipif(
    "TORCH_PYTHON" not in os.environ, reason="needs TORCH_PYTHON, which `make test-slow` gives"
)


def saved(model, folder):
    model.save(folder)
    return load_file(folder / "model.safetensors"), json.loads((folder / "config.json").read_text())


@pytest.mark.parametrize(
    ("sets", "task"), [([], "few_shot"), (["model.arch=lstm"], "markov"), ([OWN], "regression")]
)
def test_the_files_hold_every_weight_and_the_shapes_of_a_call(tmp_path, sets, task):
    model = random_model(*sets, task=task)
    weights, config = saved(model, tmp_path / "new/folder")
    jax.tree.map(np.testing.assert_array_equal, weights, model.weights)
    inputs = jax.eval_shape(model._probes.task.blank_inputs)
    assert [tuple(each["shape"]) for each in config["inputs"]] == [x.shape[1:] for x in inputs]
    assert config["settings"]["task.name"] == task
    assert ("data.classes" in config["settings"]) == (task == "few_shot")
    assert (config["edited"], config["clamps"], config["input_transform"]) == (False, [], [])


def test_the_constants_are_those_of_the_models():
    assert CONSTANTS["sinusoid_base"] == network._POSITION_BASE
    assert CONSTANTS["rotary_base"] == transformer._ROTARY_BASE
    assert CONSTANTS["layer_norm_epsilon"] == layers.layer_norm("any").epsilon


@pytest.mark.slow
def test_a_changed_model_is_saved_as_it_is_or_not_at_all(out, tmp_path):
    model, folder = load_model(out, "05a8"), tmp_path / "saved"
    edited = copy.copy(model)
    edited.params = jax.tree.map(lambda x: np.asfortranarray(2 * x), model.params)
    weights, config = saved(edited, folder)
    np.testing.assert_array_equal(weights["head.kernel"], 2 * model.weights["head.kernel"])
    assert (config["run_id"], config["step"], config["edited"]) == ("05a840f7661f4f21", 40, True)

    clamped = random_model(CLAMPED)
    entry = {"clamp": "layer0.pattern", "heads": [1], "to": "previous_token"}
    assert saved(clamped, folder)[1]["clamps"] == [entry]
    assert saved(clamped.with_clamps(False), folder)[1]["clamps"] == []
    for changed in model.ablate([(0, 1)]), model.clamp("layer0.mlp", to=lambda x, seen: x):
        with pytest.raises(InputError, match="the files cannot hold"):
            changed.save(tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_folder_that_is_in_other_use_is_refused(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="to something else"):
        random_model().save(tmp_path)
    with pytest.raises(InputError, match="cannot save there"):
        random_model().save(tmp_path / name)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [(name, "{}")]


def with_own_config(model, more):
    """The same model, of a subclass of its task that adds `more` as the docs say."""
    task, model = copy.copy(model._program.task), copy.copy(model)
    own = type("Own", (type(task),), {"saved_config": lambda self: more})
    object.__setattr__(task, "__class__", own)
    model._program = dataclasses.replace(model._program, task=task)
    return model


def test_a_subclass_adds_to_the_config_of_the_task_that_it_extends(tmp_path):
    usual = saved(random_model(), tmp_path)[1]
    config = saved(with_own_config(random_model(), {"units": np.arange(2)}), tmp_path)[1]
    assert config == usual | {"units": [0, 1]}


@pytest.mark.parametrize("key", ["step", "settings", "format", "units"])
def test_what_a_task_cannot_add_to_the_config_is_refused(tmp_path, key):
    more = {key: {1, 2} if key == "units" else 1}
    with pytest.raises(InputError, match=f"saved_config: .*{key}"):
        with_own_config(random_model(), more).save(tmp_path)
    assert not list(tmp_path.iterdir())


def trained(folder, name, **settings):
    """A run of two steps."""
    sweep = SMALL | FEW_SHOT | {"steps": 2, "eval_every": 2, "data.holdout_classes": 4} | settings
    (folder / f"{name}.yaml").write_text(json.dumps(sweep))
    work(folder / f"{name}.yaml", folder / name)
    return load_model(folder / name)


def staged_on_vectors(folder):
    """A model whose whitening is that of its parent's data, with the raw vectors of its own."""
    random, labels = np.random.RandomState(0), np.arange(50).repeat(6)
    for name, scale in {"first": 1, "second": 3}.items():
        raw = np.float32(random.normal(scale, scale, (300, 7)))
        np.savez(folder / f"{name}.npz", features=raw, labels=labels)
    trained(folder, "parent", **{"data.source": "first.npz"})
    stage = {"data.source": "second.npz", "start": {"store": str(folder / "parent")}, "steps": 4}
    return trained(folder, "stage", **stage), raw


def on_images(folder):
    raw = np.random.RandomState(0).randint(256, size=(72, 105, 105, 3), dtype=np.uint8)
    for index, image in enumerate(raw):
        (folder / f"images/{index // 6:02}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"images/{index // 6:02}/{index:02}.png")
    return trained(folder, "pictures", **{"data.source": "images", "data.classes": 8}), raw / 255


def rows_shown(model, prepared):
    """Which of the source's items each item of the ICL probe is."""
    gaps = np.abs(model.probe()[0][:, :, None] - prepared).max(axis=-1)
    assert gaps.min(axis=-1).max() < 1e-4
    return gaps.argmin(axis=-1)


@pytest.mark.slow
def test_a_stage_is_saved_with_its_parents_whitening_and_its_own_classes(tmp_path):
    model, raw = staged_on_vectors(tmp_path)
    config = saved(model, tmp_path / "saved")[1]
    [step] = config["input_transform"]
    assert np.mean(step["mean"]) == pytest.approx(1, abs=0.2)
    rows = rows_shown(model, (raw - step["mean"]) @ np.array(step["matrix"]))
    assert set(rows.ravel() // 6) <= set(config["classes"]["held_out"]["source_class"])


@pytest.mark.slow
def test_an_own_task_is_saved_with_its_code_and_its_options(tmp_path):
    work(write_sweep("own", tmp_path), tmp_path / "out", "steps=2")
    config = saved(model := load_model(tmp_path / "out"), tmp_path / "saved")[1]
    assert config["code"] == {"my_tasks.py": (tmp_path / "my_tasks.py").read_text()}
    assert any(key.startswith("task.options.") for key in config["settings"])
    assert tuple(config["outputs"]["shape"]) == model(*model.probe()).shape[1:]


IN_TORCH = """
import sys
from pathlib import Path
from safetensors.torch import load_file, save_file
from torch_transformer import load

for folder in map(Path, sys.argv[1:]):
    try:
        model = load(folder)
    except (NotImplementedError, ValueError) as error:
        (folder / "refused").write_text(str(error))
        continue
    given = load_file(folder / "inputs")
    found = {"prepared": model.prepare(given.pop("raw"))} if "raw" in given else {}
    found["outputs"] = model(*(given[name] for name in sorted(given))).contiguous()
    save_file(found, folder / "outputs")
"""


def in_torch(*folders):
    command = [os.environ["TORCH_PYTHON"], "-B", "-c", IN_TORCH, *folders]
    env = os.environ | {"PYTHONPATH": str(ROOT / "examples/to_pytorch")}
    subprocess.run(command, env=env, cwd=folders[0], check=True)


@pytest.mark.slow
@needs_torch
def test_pytorch_gives_the_same_logits(tmp_path):
    recall = "task.options.vocabulary=16", "task.options.length=14", "task.options.pairs=3"
    small_and_tied = "model.tie_labels=true", "model.embedding_std=0.1"
    random = [
        random_model(),
        random_model("model.positions=rotary", "model.tie_labels=true", "data.novel_labels=4"),
        random_model("model.positions=learned", "model.attention_only=true", "model.depth=1"),
        random_model("model.positions=none", "model.dropout=0.5", task="regression"),
        random_model(task="markov"),
        random_model(*recall, "model.tie_labels=true", task="recall"),
        random_model(*recall, *small_and_tied, task="recall"),
        random_model(*small_and_tied),
    ]
    cases = [*((model, None) for model in random), staged_on_vectors(tmp_path), on_images(tmp_path)]
    folders = [tmp_path / f"saved{place}" for place in range(len(cases))]
    probes = [
        model.probe("icl_novel" if model.settings["data.novel_labels"] else None)
        for model, _ in cases
    ]
    for (model, raw), folder, inputs in zip(cases, folders, probes, strict=True):
        model.save(folder)
        given = {str(place): np.array(each, order="C") for place, each in enumerate(inputs)}
        (folder / "inputs").write_bytes(save(given | ({} if raw is None else {"raw": raw})))
    in_torch(*folders)
    for (model, raw), folder, inputs in zip(cases, folders, probes, strict=True):
        theirs = load_file(folder / "outputs")
        np.testing.assert_allclose(theirs["outputs"], model(*inputs), rtol=1e-5, atol=2e-5)
        if raw is not None:
            rows_shown(model, theirs["prepared"])


@pytest.mark.slow
@needs_torch
def test_the_example_refuses_what_it_does_not_implement(tmp_path):
    refused = {
        "model.arch=lstm": "model.arch=lstm",
        OWN: OWN,
        "data.label_tokens=2": "data.label_tokens=2",
        "precision=bfloat16": "precision=bfloat16",
        CLAMPED: "the clamp on layer0.pattern",
        "seed=1": "model.window=3",
        "seed=2": "not those of config.json",
        "seed=3": "the ResNet",
    }
    folders = [tmp_path / str(place) for place in range(len(refused))]
    for setting, folder in zip(refused, folders, strict=True):
        config = saved(random_model(setting), folder)[1]
        if setting == "seed=1":
            config["settings"]["model.window"] = 3
        elif setting == "seed=2":
            config["weights_sha256"] = "0"
        elif setting == "seed=3":
            config["inputs"][0]["shape"] = [5, 28, 28, 1]
        (folder / "config.json").write_text(json.dumps(config))
    in_torch(*folders)
    for message, folder in zip(refused.values(), folders, strict=True):
        assert message in (folder / "refused").read_text()
