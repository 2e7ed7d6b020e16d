"""Tables in a paper, compiled by pdflatex and read back from the PDF."""

import re
import shutil
import subprocess
import unicodedata

import pytest

from analysis.report.latex import PREAMBLE

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="needs pdflatex and pdftotext on PATH",
)


def typeset(*files, options="", preamble=""):
    """Each page's text. Anything that sticks out of the page, or has no glyph, is a failure."""
    folder = files[0].parent
    inputs = "".join(rf"\input{{{each.name}}}" for each in files)
    (folder / "paper.tex").write_text(
        rf"\documentclass[{options}]{{article}}{PREAMBLE}{preamble}\pagestyle{{empty}}"
        rf"\begin{{document}}{inputs}\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape"]
    done = subprocess.run([*command, "paper.tex"], cwd=folder, capture_output=True, check=False)
    log = (folder / "paper.log").read_text(errors="replace")
    assert done.returncode == 0, log[-2000:]
    assert not re.findall(".*(?:Overfull|too large|too narrow|Missing character).*", log)
    text = subprocess.check_output(["pdftotext", "-raw", "paper.pdf", "-"], cwd=folder, text=True)
    return [" ".join(unicodedata.normalize("NFKC", page).split()) for page in text.split("\f")[:-1]]


def squeezed(text):
    """Where a line breaks, and so where a space is read, is up to TeX."""
    return "".join(text.split())
