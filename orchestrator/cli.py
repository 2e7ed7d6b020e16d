"""The `icl-sweep` console script."""

import typer

from analysis.cli import report
from orchestrator.drop import drop
from orchestrator.evaluate import evaluate
from orchestrator.scorecard import scorecard
from orchestrator.status import status
from orchestrator.sweep import run
from orchestrator.terminal.commands import make_app


def every_command() -> typer.Typer:
    app = make_app("Sweeps that compare in-context with in-weights learning.")
    for command in (run, scorecard, status, evaluate, drop, report):
        app.command()(command)
    return app


def main() -> None:
    every_command()()
