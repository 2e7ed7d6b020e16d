"""`python -m analysis OUT...`"""

import sys

import typer

from analysis.cli import report

if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # for ASCII terminals
    typer.run(report)
