"""What arrives from a notebook computes what was given, or it is refused with the cause."""

import importlib
import linecache
import sys
import textwrap
import types

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from search_spaces.errors import InputError
from search_spaces.user_code.importing import UserCode
from search_spaces.user_code.inline import InlineCode

HELPERS = """
GAIN, TABLE, _REMEMBERED = 2.0, {"shift": 1.0}, {}

def scaled(x):
    _REMEMBERED[len(_REMEMBERED)] = None
    return GAIN * x + TABLE["shift"]

def set_gain(gain):
    global GAIN
    GAIN = gain

class Block:
    def __call__(self, x):
        return self.mix(x)

    def mix(self, x):
        return scaled(x)
"""
FIRST_CELLS = """
import dataclasses, functools
import flax.linen as nn
import jax, jax.numpy as jnp, numpy as np
import notebook_helpers as helpers

SLOPE, OFFSETS, POWER = 0.5, [1.0], 2
---
@jax.custom_vjp
def gate(x):
    return jnp.round(x)

def forward(x): return gate(x), x

gate.defvjp(forward, lambda x, g: (g * x,))

@jax.custom_jvp
def soft(x):
    return jnp.tanh(x)

@soft.defjvp
def soft_rule(xs, ts):
    return soft(xs[0]), 3 * ts[0]

def shift(x, by=SLOPE):
    return x + by + sum(OFFSETS)

def last(x):
    return x
---
class Base(nn.Module):
    factor: float = POWER

    def activate(self, x):
        return jax.nn.softplus(x) * self.factor
---
class Net(Base):
    LEAK = SLOPE

    @nn.compact
    def __call__(self, x):
        x = self.activate(gate(x) + soft(x)) + self.LEAK * x
        return last(shift(x) * SLOPE + helpers.Block()(x))
"""
# Later cells that have to arrive.
CARRIED = {
    "nothing": "pass",
    "a call": "Net().apply({}, jnp.ones(3))",
    "defvjp": "def back(x, g):\n    return (g * SLOPE,)\ngate.defvjp(forward, back)",
    "defjvp": "soft.defjvp(lambda xs, ts: (soft(xs[0]), -ts[0]))",
    "defjvps": "soft.defjvps(lambda t, y, x: t * y)",
    "a method": "def cube(self, x):\n    return x**3\nNet.activate = cube",
    "a base's method": "Base.activate = lambda self, x: -x",
    "a static method": "setattr(Net, 'activate', staticmethod(jnp.sin))",
    "a whole call": "@nn.compact\ndef call(self, x):\n    return soft(x)\nNet.__call__ = call",
    "a class's constant": "for leak in (1.0, 4.0):\n    Net.LEAK = leak",
    "a global": "SLOPE = 3.0",
    "a mutated global": "OFFSETS.append(5.0)",
    "a function again": "def shift(x):\n    return 7 * x",
    "a function under an if": "if SLOPE:\n    def last(x):\n        return x * x",
    "another name": "def double(x):\n    return 2 * x\nlast = double",
    "two lambdas": "other, last = lambda x: x - 1, lambda x: 1 - x",
    "a partial": "last = functools.partial(jnp.multiply, 3.0)",
    "jit": "@jax.jit\ndef last(x):\n    return x * SLOPE\nlast(1.0)",
    "a bare decorator": (
        "def twice(f):\n    def both(x):\n        return f(f(x))\n    return both\n"
        "@twice\ndef last(x):\n    return x * x"
    ),
    "a function's attribute": "def last(x):\n    return x * last.by\nlast.by = 9.0",
    "a dataclass": (
        "@dataclasses.dataclass\nclass Config:\n    by: float = 1.0\nCONFIG = Config()\n"
        "CONFIG.by = 6.0\ndef last(x):\n    return x * CONFIG.by"
    ),
    "a class without methods": "class Net(Base):\n    pass\nNet.__call__ = lambda self, x: soft(x)",
}
# And those that cannot, with what the refusal names.
REFUSED = {
    "a field's default": ("POWER = 5", "Net"),
    "a base again": ("class Base(nn.Module):\n    factor: float = 1.0", "Net"),
    "a wrapper": ("last = jax.jit(last)", "last"),
    "a closure": ("last = (lambda by: lambda x: by * x)(3.0)", "last"),
    "an array": ("TABLE = np.ones(3)\nlast = lambda x: x * TABLE", "TABLE"),
    "globals()": ("def last(x):\n    return x * globals().get('SLOPE', 1)", "globals"),
    "a file's global": ("helpers.GAIN = 5.0", "notebook_helpers.GAIN"),
    "a file's table": ("helpers.TABLE['shift'] = 5.0", "notebook_helpers.TABLE"),
    "a file's setter": ("helpers.set_gain(5.0)", "notebook_helpers.GAIN"),
    "a file's method": ("helpers.Block.mix = lambda self, x: x", "notebook_helpers.Block.mix"),
    "a library's function": ("jax.nn.softplus = lambda x: x", "jax.nn.softplus"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    (folder / "notebook_helpers.py").write_text(HELPERS)
    return folder


@pytest.fixture(scope="module")
def send(folder):
    """Runs the cells as IPython does. Gives what the class computes there, and in a worker."""

    def run(*later, pick=lambda cells: cells["Net"], observe=values_and_gradients):
        main, cells = types.ModuleType("__main__"), [*FIRST_CELLS.split("---"), *later]
        main.In = cells
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "__main__", main)
            patch.setattr(sys, "path", [str(folder), *sys.path])
            patch.setattr(jax.nn, "softplus", jax.nn.softplus)
            # Asking a new process whether it is installed would take most of the time.
            patch.setattr("subprocess.run", lambda *_, **__: types.SimpleNamespace(stdout=""))
            sys.modules.pop("notebook_helpers", None)
            for number, cell in enumerate(cells):
                name = f"/cells/{number}.py"
                patch.setitem(linecache.cache, name, (0, None, cell.splitlines(True), name))
                exec(compile(cell, name, "exec"), vars(main))
            code = InlineCode()
            module, name = code.name(own := pick(vars(main))).split(":")
            expected = observe(own)
        del sys.modules["notebook_helpers"]
        with UserCode(code.code.local).importable():
            return expected, observe(getattr(importlib.import_module(module), name))

    return run


def values_and_gradients(net):
    values, pull_back = jax.vjp(lambda x: net().apply({}, x), np.float32([-1.3, 0.2, 2.6]))
    return np.stack([values, *pull_back(np.ones(3, np.float32))]).tolist()


def cases(changes, *quick):
    slow = pytest.mark.slow
    return [each if each in quick else pytest.param(each, marks=slow) for each in changes]


@pytest.mark.parametrize("change", cases(CARRIED, "defvjp", "a method", "a mutated global"))
def test_a_later_cell_arrives(change, send):
    given, arrived = send(CARRIED[change])
    assert arrived == given
    assert (given == send()[0]) == (change in ("nothing", "a call"))


@pytest.mark.parametrize("change", cases(REFUSED, "a field's default", "a file's global"))
def test_what_cannot_arrive_is_refused_by_name(change, send):
    cell, cause = REFUSED[change]
    with pytest.raises(InputError, match=f"^Net: .*`{cause}"):
        send(cell)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.lists(st.sampled_from([*CARRIED, *REFUSED]), min_size=2, max_size=5))
def test_any_history_arrives_or_is_refused(send, changes):
    try:
        given, arrived = send(*(CARRIED.get(each) or REFUSED[each][0] for each in changes))
    except InputError:
        assert not REFUSED.keys().isdisjoint(changes)
    else:
        assert arrived == given


def test_a_submodule_that_a_cell_imported_is_imported_there_too(send, folder):
    (folder / "notebook_package").mkdir()
    (folder / "notebook_package/__init__.py").touch()
    (folder / "notebook_package/parts.py").write_text("def double(x):\n    return 2 * x")
    cell = "class Uses:\n    def of(x):\n        return notebook_package.parts.double(x)"
    of_cell = {"pick": lambda cells: cells["Uses"], "observe": lambda own: own.of(3)}
    assert send("import notebook_package.parts", cell, **of_cell) == (6, 6)


def test_a_files_class_is_taken_as_the_file_now_is_unless_a_cell_changed_it(send, folder):
    of_file = {"pick": lambda cells: cells["helpers"].Block, "observe": lambda own: own()(1.0)}
    with pytest.raises(InputError, match=r"`notebook_helpers\.Block\.mix` was changed"):
        send(REFUSED["a file's method"][0], **of_file)
    edit = "open(helpers.__file__, 'a').write('GAIN = 4.0')"
    try:
        assert send("helpers.Block()(1.0)", edit, **of_file) == (3.0, 5.0)
    finally:
        (folder / "notebook_helpers.py").write_text(HELPERS)


@pytest.mark.slow
@pytest.mark.parametrize("wrapper", ["nn.jit", "nn.remat"])
def test_what_flax_remembers_of_a_call_is_no_change(wrapper, send):
    cell = f"""
    class Net(nn.Module):
        start: object = nn.initializers.normal(SLOPE)
        table = jnp.arange(3.0)

        @{wrapper}
        def __call__(self, x):
            return soft(x) * self.table * self.size

        @property
        def size(self):
            return POWER

    Net().apply({{}}, jnp.ones(3))
    """
    given, arrived = send(textwrap.dedent(cell))
    assert arrived == given
