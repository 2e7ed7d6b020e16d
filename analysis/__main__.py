"""`python -m analysis OUT...`"""

import typer

from analysis.cli import report

if __name__ == "__main__":
    typer.run(report)
