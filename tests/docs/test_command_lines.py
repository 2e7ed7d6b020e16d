"""The real parser accepts every command line of the manual, whether or not a test runs it."""

import itertools
import re
import shlex

import pytest
import typer

from orchestrator.cli import every_command
from tests.docs.pages import EVERY_PAGE, blocks_of, name_of, tokens_of

COMMANDS = typer.main.get_command(every_command()).commands
_CALL = re.compile(
    r"(?:(?<![\w-])(?<!cd )(?<!cd ~/)icl-sweep +(?P<command>[a-z]+)"
    rf"|-m (?:orchestrator\.(?P<module>sweep|{'|'.join(COMMANDS)})|analysis)(?![\w.]))(?P<rest>.*)"
)


def calls_in(text):
    """Each command's name, and the words that it is given."""
    for call in _CALL.finditer(text.replace("\\\n", " ")):
        name = call["command"] or {"sweep": "run", None: "report"}.get(*[call["module"]] * 2)
        words = shlex.shlex(call["rest"], posix=True, punctuation_chars=True)
        words.whitespace_split = True
        yield name, list(itertools.takewhile(lambda word: word.strip("&|;<>()"), words))


def refusals(page):
    for block in blocks_of(page):
        lines = re.sub(r"(?m)^\s*#.*", "", block.text) if block.language == "sh" else ""
        for name, words in calls_in(lines):
            try:
                COMMANDS[name].make_context(name, [word for word in words if word != "--help"])
            except (KeyError, typer.TyperException) as error:
                yield f"{name}: {error}"
    # In a sentence, a command may lack its arguments, or have placeholders for them.
    for token in tokens_of(page):
        for name, words in calls_in(token.content if token.type == "code_inline" else ""):
            if name not in COMMANDS:
                yield name
                continue
            known = {"--help", *(flag for each in COMMANDS[name].params for flag in each.opts)}
            flags = (word.partition("=")[0] for word in words if word.startswith("--"))
            yield from (f"{name} {flag}" for flag in flags if flag not in known)


@pytest.mark.parametrize("page", EVERY_PAGE, ids=name_of)
def test_every_command_line_parses(page):
    assert list(refusals(page)) == []


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("```sh\nA=1 icl-sweep run zipf \\\n  --set 'a=[1, 2]' | tee --append log # it's\n```", 0),
        ("`icl-sweep run --confirm N`", 0),
        ("```sh\nicl-sweep run zipf \\\n  --confirm many\n```", 1),
        ("```sh\n.venv/bin/icl-sweep train zipf\n```", 1),
        ("```sh\npython -m analysis out --export word\n```", 1),
        ("`python -m orchestrator.status --follow`", 1),
    ],
)
def test_a_wrong_command_option_or_value_is_found(text, count, tmp_path):
    (tmp_path / "a.md").write_text(text)
    assert len(list(refusals(tmp_path / "a.md"))) == count
