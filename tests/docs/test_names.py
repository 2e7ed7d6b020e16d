"""Every Python name that the docs, notebooks and examples show can be imported."""

import json
import pkgutil
import re
import typing

import orchestrator
from tests.shared_files import ROOT

PAGES = ("README.md", "docs/**/*.md", "published/*.md", "analysis/*.ipynb", "examples/*/*.py")
PACKAGE = "(?:analysis|benchmarks|orchestrator|published|search_spaces|trainers)"
# The docs show these without their package.
BARE = {
    "InputError": "orchestrator",
    "Results": "analysis",
    "SweepError": "orchestrator",
    "figures": "analysis",
    "load_model": "orchestrator",
    "run_sweep": "orchestrator",
}


def text_of(path):
    if path.suffix != ".ipynb":
        return path.read_text()
    return "\n".join("".join(cell["source"]) for cell in json.loads(path.read_text())["cells"])


def names_in(text):
    for module, imported in re.findall(rf"from ({PACKAGE}[\w.]*) import (\([^)]*|[\w, ]+)", text):
        yield from (f"{module}.{name}" for name in re.findall(r"(\w+)(?: as \w+)?", imported))
    for dotted in re.findall(rf"(?<![\w./-]){PACKAGE}(?:\.\w+)+", text):
        if not dotted.endswith((".md", ".py")):
            yield dotted
    for name, package in BARE.items():
        for shown in re.findall(rf"(?<![\w./-]){name}\b(?:\.\w+)*", text):
            yield f"{package}.{shown}"
    # A table whose first heading is a prefix lists its calls in that column.
    for rows in re.findall(r"^\| `figures\.` \|.*\n((?:\|.*\n)+)", text, re.MULTILINE):
        calls = " ".join(row.split("|")[1] for row in rows.splitlines())
        yield from (f"analysis.figures.{name}" for name in re.findall(r"`(\w+)\(", calls))
    model = typing.get_type_hints(orchestrator.load_model)["return"]
    for method in re.findall(r"\bmodel\.(\w+)\(", text):
        yield f"{model.__module__}.{model.__name__}.{method}"


def shown_names(root):
    """Each with a file that shows it."""
    paths = (path for pattern in PAGES for path in root.glob(pattern))
    return {name: path.name for path in paths for name in names_in(text_of(path))}


def imports(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def test_every_documented_name_imports():
    shown = shown_names(ROOT)
    one_of_each_form = {
        "trainers.ProbeDescription",
        "orchestrator.evaluate",
        "orchestrator.SweepError",
        "analysis.figures.final_distances",
    }
    assert one_of_each_form <= shown.keys()
    assert any(name.endswith(".attention_figure") for name in shown)
    assert {name: page for name, page in shown.items() if not imports(name)} == {}


def test_every_documented_path_exists():
    texts = [text_of(path) for pattern in PAGES for path in ROOT.glob(pattern)]
    source = "(?:analysis|orchestrator|search_spaces|tests|trainers)"
    shown = {path for text in texts for path in re.findall(rf"`({source}/[\w./]*)`", text)}
    assert "trainers/step.py" in shown
    assert {path for path in shown if not (ROOT / path).exists()} == set()
