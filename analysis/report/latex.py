"""A table of plain text as a booktabs float that fits the width and the height of a page."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analysis.report.latex_text import UNKNOWN_LETTER, definitions, escape, pieces

PREAMBLE = r"\usepackage{booktabs,graphicx,tabularx}"

# Widths are estimates, in ems of the table's font. TeX measures the real ones.
_NARROWEST_PAGE = 40
_TEXT_COLUMN = 11  # the least that a column of long text is given
_GAP = 1  # between columns
_MOST_LINES = 46  # of one float. What is taller than a page would be cut off


class Entry(NamedTuple):
    """What stands in one place of a table. Every part is plain text, never LaTeX."""

    text: str
    below: str = ""  # a second line, such as an interval
    notes: Sequence[str] = ()  # printed under the table, and marked here by their numbers
    bold: bool = False


Row = Sequence[str | Entry]


class Table(NamedTuple):
    """A row with a single entry spans the table, and heads the rows that follow it."""

    name: str  # for `\ref{tab:NAME}`
    caption: str
    headings: Row
    rows: Sequence[Row]
    notes: Sequence[str] = ()  # on the whole table
    text_columns: int = 1  # so many at the left wrap their text. The rest are set flush right


def render(table: Table) -> str:
    """The text of a file to `\\input`. A long table goes on in further floats."""
    if wrong := [row for row in table.rows if len(row) not in (1, len(table.headings))]:
        raise ValueError(f"{wrong[0]} does not fit the columns {table.headings}.")
    widths = _column_widths(table)
    floats = (_float(part, widths, place) for place, part in enumerate(_parts(table, widths)))
    return "\n".join([f"% The preamble needs {PREAMBLE}", *floats, ""])


def number(value: float, places: int, *, signed: bool = False) -> str:
    """As text for an entry, with a true minus sign."""
    form = f"{'+' if signed else ''}{f'.{places}f' if abs(value) < 1e6 else '.2e'}"
    return format(value, form).replace("-", "−").replace("inf", "∞")


def _entries(row: Row) -> list[Entry]:
    return [Entry(each) if isinstance(each, str) else each for each in row]


def _spans(table: Table, row: Row) -> bool:
    return len(row) < len(table.headings)


def _marked_notes(table: Table) -> list[str]:
    entries = (each for row in [table.headings, *table.rows] for each in _entries(row))
    return list(dict.fromkeys(note for each in entries for note in each.notes))


def _ems(text: str) -> float:
    def width(letter: str) -> float:
        if not letter.isascii():
            return 4.8 if UNKNOWN_LETTER in escape(letter) else 0.85
        if letter in " .,:;()[]!|iljtfr-":
            return 0.36
        return 0.9 if letter.isupper() or letter in "mw%&#@+=<>" else 0.54

    return sum(map(width, text))


def _column_widths(table: Table) -> list[float]:
    """The least that each can do with."""
    rows = [_entries(row) for row in [table.headings, *table.rows] if not _spans(table, row)]
    widths = []
    for place, column in enumerate(zip(*rows, strict=True)):
        width = max(
            max(_ems(each.text) * (1.15 if each.bold else 1) + len(each.notes), _ems(each.below))
            for each in column
        )
        if place < table.text_columns:
            words = (word for each in column for word in f"{each.text} {each.below}".split())
            longest = max((_ems(piece) for word in words for piece in pieces(word)), default=0)
            width = max(min(width, _TEXT_COLUMN), 1.15 * longest + 1)
        widths.append(width)
    # The columns of text share their room equally.
    text = table.text_columns
    return [max(widths[:text])] * text + widths[text:]


def _total(widths: Sequence[float]) -> int:
    return math.ceil(sum(widths) + _GAP * (len(widths) - 1))


def _lines(table: Table, widths: Sequence[float]) -> float:
    """How tall it is at most, with its caption and notes."""

    def wrapped(text: str, width: float) -> int:
        return math.ceil(_ems(text) / (0.85 * width))

    whole, height = max(_total(widths), _NARROWEST_PAGE), 0.0
    text_width = widths[0] + (whole - _total(widths)) / table.text_columns
    for row in [table.headings, *table.rows]:
        room = [whole] if _spans(table, row) else [text_width] * table.text_columns
        lines = [1 + bool(each.below) for each in _entries(row)]
        lines += [
            wrapped(each.text, width) + wrapped(each.below, width)
            for each, width in zip(_entries(row), room, strict=False)
        ]
        height += max(lines) + 0.4 * (max(lines) > 1 or _spans(table, row))
    words = " ".join([table.caption, *table.notes, *_marked_notes(table)])
    return height * _NARROWEST_PAGE / whole + _ems(words) / _NARROWEST_PAGE


def _parts(table: Table, widths: Sequence[float]) -> Iterator[Table]:
    """Each stands by itself: it repeats the caption, the notes and the row that heads its first."""
    rows: list[Row] = []
    head: list[Row] = []
    for row in table.rows:
        filled = rows and not _spans(table, rows[-1])
        if filled and _lines(table._replace(rows=[*rows, row]), widths) > _MOST_LINES:
            yield table._replace(rows=rows)
            rows = [] if _spans(table, row) else [*head]
        head = [row] if _spans(table, row) else head
        rows.append(row)
    yield table._replace(rows=rows)


def _float(table: Table, widths: Sequence[float], part: int) -> str:
    marked, text = _marked_notes(table), table.text_columns
    caption = ("(Continued.) " if part else "") + table.caption
    label = re.sub(r"[^A-Za-z0-9]+", "-", table.name).strip("-") + (f"-{part + 1}" if part else "")
    columns = r">{\raggedright\arraybackslash}X" * text + "r" * (len(widths) - text)
    notes = [escape(note, breakable=True) for note in table.notes]
    notes += [
        rf"\textsuperscript{{({place})}}\,{escape(note, breakable=True)}"
        for place, note in enumerate(marked, start=1)
    ]
    body = [
        rf"\caption{{{escape(caption, breakable=True)}}}",
        rf"\label{{tab:{label}}}",
        r"\smallskip\footnotesize",
        rf"\setlength{{\tabcolsep}}{{{_GAP / 2}em}}",
        "% Where the line is narrower than this, the table is scaled down to it.",
        rf"\def\leastwidth{{{_total(widths)}em}}",
        r"\resizebox{\linewidth}{!}{%",
        r"\ifdim\leastwidth>\linewidth\setlength{\linewidth}{\leastwidth}\fi",
        r"\edef\tablewidth{\the\linewidth}%",
        rf"\begin{{tabularx}}{{\tablewidth}}{{@{{}}{columns}@{{}}}}",
        r"\toprule",
        _row(table, table.headings, marked),
        r"\midrule",
        *_body(table, marked),
        r"\bottomrule",
        r"\end{tabularx}}",
        *([r"\par\smallskip\raggedright", *notes] if notes else []),
    ]
    needed = definitions("\n".join(body))
    return "\n".join([r"\begin{table*}[tp]", r"\centering", *needed, *body, r"\end{table*}"])


def _body(table: Table, marked: Sequence[str]) -> Iterator[str]:
    for place, row in enumerate(table.rows):
        if place and _spans(table, row):
            yield r"\midrule"
        elif place and any(each.below for each in _entries(row)):
            yield r"\addlinespace[0.3em]"
        yield _row(table, row, marked)


def _row(table: Table, row: Row, marked: Sequence[str]) -> str:
    entries = [
        _entry(each, marked, wraps=place < table.text_columns)
        for place, each in enumerate(_entries(row))
    ]
    if _spans(table, row):
        column = r"@{}>{\raggedright\arraybackslash}p{\tablewidth}@{}"
        return rf"\multicolumn{{{len(table.headings)}}}{{{column}}}{{{entries[0]}}} \\"
    return " & ".join(entries) + r" \\"


def _entry(entry: Entry, marked: Sequence[str], *, wraps: bool) -> str:
    text, below = (escape(each, breakable=wraps) for each in (entry.text, entry.below))
    text = rf"\textbf{{{text}}}" if entry.bold else text
    if places := sorted({marked.index(note) + 1 for note in entry.notes}):
        marks = ",".join(map(str, places))
        # Set off, or a mark after a number would read as its power.
        text += rf"\allowbreak\,\textsuperscript{{({marks})}}"
    if not below:
        return text
    if wraps:
        return rf"\leavevmode {text}\newline {below}"
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{text}\\{below}\end{{tabular}}"
