"""A swept setting that a module reads to no effect never passes for a comparison."""

import pytest

from orchestrator.driver.idle_settings import check_idle_settings
from search_spaces.errors import InputError
from tests.laws.planned import ARCH, Folder

MODULE = """
import flax.linen as nn
import jax

class Other(nn.Module):
    def mix(self, x):
        return x * self.lent

class Net(nn.Module):
    depth: int = 1
    value: float = 0.1
    lent: float = 1.0
    is_local: bool = False
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x, train):
        x = Other.mix(self, x * self.param("gain", lambda _: 1.0))
        return {}
"""
VALUE, LOCAL = "model.options.value", "model.options.is_local"
SWEEP = {ARCH: "mine:Net", "task.name": "regression", "grid": {VALUE: [0.25, 0.5]}}
IN_A_BRANCH = "x * self.value * self.depth if self.is_local else x"
slow = pytest.mark.slow


@pytest.fixture
def cautions(tmp_path):
    def of(expression, document=SWEEP, *sets, is_stored=False):
        folder = Folder(tmp_path)
        (tmp_path / "mine.py").write_text(MODULE.format(expression))
        if is_stored:
            folder.keep(folder.plan(document))
        check_idle_settings(plan := folder.plan(document, *sets))
        return " ".join(plan.cautions)

    return of


@slow
@pytest.mark.parametrize(
    "expression",
    [IN_A_BRANCH, "nn.Dropout(self.value, deterministic=True)(x)", "[x * self.value, x][1]"],
)
def test_it_is_refused(expression, cautions):
    with pytest.raises(InputError, match="value: changes nothing that mine:Net computes"):
        cautions(expression)


@slow
@pytest.mark.parametrize(
    ("expression", "more"),
    [
        ("x * self.param('w', lambda _: self.value)", {}),
        ("nn.Dropout(self.value, deterministic=not train)(x)", {}),
        ("jax.lax.stop_gradient(x) if self.value > 0.3 else x", {}),
        ("x * self.value if x.shape[1] > 100 else x", {}),
        ("x * self.value if x.dtype != 'float32' else x", {"precision": "bfloat16"}),
        (IN_A_BRANCH, {"grid": {VALUE: [0.25, 0.5], LOCAL: [False, True]}}),
        ("x", {"grid": {"model.options.lent": [1, 2]}}),
    ],
)
def test_any_effect_is_enough(expression, more, cautions):
    assert cautions(expression, SWEEP | more) == ""


@slow
@pytest.mark.parametrize(
    ("grid", "sets", "is_stored"),
    [
        ({VALUE: [0.25, 0.5]}, [], True),
        ({VALUE: [0.25, 0.5], LOCAL: [False, True]}, [f"{LOCAL}=false"], False),
        ({ARCH: ["gru", "mine:Net"], "model.depth": [1, 2]}, [], False),
    ],
)
def test_a_store_a_part_and_a_mixed_grid_get_a_warning(grid, sets, is_stored, cautions):
    document = {key: value for key, value in SWEEP.items() if key not in grid} | {"grid": grid}
    found = cautions(IN_A_BRANCH, document, *sets, is_stored=is_stored)
    assert "changes nothing that mine:Net computes" in found


def test_a_field_with_the_name_of_a_setting_that_does_not_fill_it_is_warned_of(cautions):
    document = SWEEP | {"grid": {"model.dropout": [0, 0.1]}}
    assert "model.dropout is not passed to the field `dropout`" in cautions("x", document)
    assert cautions("x", document | {"model.options.dropout": 0.1}) == ""
