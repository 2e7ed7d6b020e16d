"""From a CSV or Parquet file to a table. Nothing is guessed: other forms are told their cause."""

import csv
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from search_spaces.errors import InputError
from trainers.tasks.few_shot.sources.names import LABEL_WORDS, words
from trainers.tasks.few_shot.sources.notes import listed

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
NUMBER = r"^\s*[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*$"
HEADER = "The first line must name the columns: remove any title above it."


def load_table(path: Path) -> pa.Table:
    return _read_csv(path) if path.suffix.lower() in (".csv", ".tsv") else _read_parquet(path)


def _read_parquet(path: Path) -> pa.Table:
    try:
        return pq.read_table(path, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"is not a readable Parquet file ({error}). Save it again.") from None


def _read_csv(path: Path) -> pa.Table:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError('is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from None
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    text = re.sub(rf"\A([{separator} ]*\n)+", "", text)
    text += "\n" * (not text.endswith("\n"))
    _check_header(text[: text.find("\n")], separator)
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=2**23),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(strings_can_be_null=True),
        )
    except pa.ArrowInvalid as error:
        raise InputError(
            f"a row does not fit the first line ({str(error)[:100]}). {HEADER} Each row needs "
            "one value for each name, and numbers a decimal point, not a comma."
        ) from None


def _check_header(line: str, separator: str) -> None:
    used = max(_SEPARATORS, key=line.count)
    if line.count(used) > line.count(separator):
        # A spreadsheet in many languages has no other way to save a CSV.
        raise InputError(
            f"its columns are separated by {_SEPARATORS[used]}. Convert it with "
            f"pandas.read_csv(FILE, sep={used!r}).to_csv('new.csv', index=False). If its numbers "
            "are written as 0,5, also give read_csv decimal=','."
        )
    names = [name.strip() for name in next(csv.reader([line], delimiter=separator), [])]
    if sum(map(bool, names)) < max(2, len(names) / 2):
        raise InputError(
            f"begins with {line.strip(separator)[:40]!r}, not with the names of columns that "
            f"{_SEPARATORS[separator]} separate. {HEADER}"
        )
    numbers = [name for name in names if re.match(NUMBER, name)]
    # Columns may be named by numbers, as pandas does, but not without a named label.
    if numbers and not any(
        words(name) & LABEL_WORDS and not re.search(r"\d", name) for name in names
    ):
        raise InputError(
            f"has numbers in its first line ({listed(numbers)}), and no column named label. Add a "
            "first line that names the columns, or call the column of classes label."
        )
