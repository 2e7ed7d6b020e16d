import pytest

from analysis.report.latex import Entry, Table, number, render
from tests.analysis.report.typeset import needs_latex, squeezed, typeset

NAMES = [
    r"a_b 5% \input{x} & #1 $x^2$ ~ {c <d> |e| \\",
    "[1cm] first",
    "*starred",
    "\"so\" 'so' ``so'' !` ?` a--b a---b ,,c <<d>>",
    "one\n\ntwo\tthree",
    "αβλΓ naïve Ångström façade Straße ø š – — “so” ≤ ±",
    "^^5cinput",
    "my_models.attention_variants:AVeryLongNameOfAClassWithNoPlaceToBreakItAtAll",
]


def pages_of(table, folder, **paper):
    (folder / "table.tex").write_text(render(table), encoding="utf-8")
    return typeset(folder / "table.tex", **paper)


@needs_latex
def test_names_stay_text_in_every_place_of_a_table(tmp_path):
    tables = [
        Table(
            name, name, [name, "B"], [[name], [name, ""], ["", Entry(name, name, [name])]], [name]
        )
        for name in NAMES
    ]
    (tmp_path / "all.tex").write_text("\\clearpage\n".join(map(render, tables)), encoding="utf-8")
    for name, page in zip(NAMES, typeset(tmp_path / "all.tex"), strict=True):
        # The default encoding puts an accent on a dotless i.
        assert squeezed(page).replace("\u0131\u0308", "ï").count(squeezed(name)) == 8, page


@needs_latex
def test_a_letter_without_a_glyph_is_named_until_the_paper_supplies_one(tmp_path):
    table = Table("t", "Of 中", ["A", "B"], [["ж\x00", "1"]])
    [page] = pages_of(table, tmp_path)
    assert "Of [U+4E2D]" in page
    assert "[U+0436] 1" in page
    own = r"\DeclareUnicodeCharacter{0436}{zh}\DeclareUnicodeCharacter{4E2D}{zhong}"
    [page] = pages_of(table, tmp_path, preamble=own + r"\newcommand{\unicodeletter}[2]{#2}")
    assert "Of zhong A B zh 1" in page


@needs_latex
@pytest.mark.parametrize(
    ("options", "columns"),
    [("", 1), ("12pt", 4), pytest.param("twocolumn", 12, marks=pytest.mark.slow)],
)
def test_a_long_or_wide_table_loses_nothing_and_each_part_stands_alone(tmp_path, options, columns):
    score = Entry(number(-0.5, 3), "[−0.600, −0.400]")
    rows = [
        [Entry(f"row{place}: " + "some words " * (place % 7), notes=[f"Note{place // 9}."])]
        + [score] * columns
        for place in range(70)
    ]
    table = Table("t", "Provisional.", ["Name", *["Score"] * columns], [["Heading"], *rows])
    pages = pages_of(table, tmp_path, options=options)
    assert len(pages) > 1
    for place in range(70):
        [page] = [each for each in pages if f"row{place}:" in each]
        assert all(each in page for each in ("Provisional.", "Heading", f"Note{place // 9}."))
    assert " ".join(pages).count("−0.500") == 70 * columns


def test_a_row_that_does_not_fit_the_columns_is_refused():
    with pytest.raises(ValueError, match="does not fit"):
        render(Table("t", "", ["A", "B", "C"], [["a", "b"]]))
