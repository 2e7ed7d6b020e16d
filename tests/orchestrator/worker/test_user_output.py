"""A user's prints and breakpoints under Ray."""

import contextlib
import pdb
import sys

import jax
import pytest

from orchestrator.hosts.placement import Execution
from orchestrator.supervision.restarts import ray_executor
from orchestrator.worker.user_output import FirstPrints, intercepted
from search_spaces.errors import SweepError
from tests.commands import run
from tests.orchestrator.worker.test_local import MODEL, SWEEP
from trainers.models import transformer


def test_each_print_is_taken_whole_and_a_librarys_warning_is_left(capsys):
    with intercepted(printed := []):
        print("two\nlines", 2)
        print("mine", file=sys.stderr)
        jax.debug.print("{}", 3)
        exec(compile("print('theirs', file=sys.stderr)", jax.__file__, "exec"))
        print("unended", end="")
        kept = sys.stdout
    kept.write("later")
    assert printed == ["two\nlines 2", "mine", "3", "unended"]
    assert tuple(capsys.readouterr()) == ("later", "theirs\n")


def test_only_the_first_of_equal_prints_is_shown():
    prints = FirstPrints()
    assert [prints.among(each) for each in ("aba", "bc")] == [["a", "b"], ["c"]]


def test_the_checks_prints_are_shown_if_no_worker_gets_to_print_them():
    shown = []
    with contextlib.suppress(ValueError), ray_executor(Execution(), shown.append):
        print("shape")
        print("shape")
        raise ValueError
    assert shown == ["shape"]


@pytest.mark.parametrize(
    "stop",
    [
        lambda: breakpoint(),
        lambda: jax.jit(lambda: jax.debug.callback(lambda: breakpoint()))(),
        lambda: pdb.Pdb().set_trace(),
    ],
)
def test_a_debugger_ends_the_sweep_even_where_errors_are_tried_again(stop):
    message = r"test_user_output.py, line \d+: .*--local"
    with pytest.raises(SweepError, match=message), intercepted([]), contextlib.suppress(Exception):
        stop()


def test_a_breakpoint_in_a_built_in_model_is_named_and_not_the_script_that_was_started():
    edited = compile("\nbreakpoint()", transformer.__file__, "exec")
    with pytest.raises(SweepError, match=r"^transformer\.py, line 2: "), intercepted([]):
        exec(edited)


@pytest.mark.slow
def test_a_breakpoint_on_a_worker_names_its_line_and_the_way_out(tmp_path):
    (tmp_path / "sweep.yaml").write_text(SWEEP)
    (tmp_path / "mine.py").write_text(MODEL.format('learns and (print("before"), breakpoint())'))
    output = run("sweep.yaml", cwd=tmp_path, expect=1)
    assert "before\nError: mine.py, line 10: a breakpoint needs the terminal" in output
    assert "trying again" not in output
