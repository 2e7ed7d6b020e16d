"""`python -m published.add OUT NAME` copies a finished store to published/NAME."""

import sys

import typer

from analysis.store.files import Store
from analysis.store.published import publish
from published import FOLDER
from search_spaces.errors import InputError


def add(out: str, name: str) -> None:
    try:
        publish(Store.at(out), FOLDER / name)
    except InputError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    typer.run(add)
