"""Reading YAML within limits, with numbers spelled the way researchers write them."""

import itertools
import re
from typing import Any

import yaml

from search_spaces.errors import InputError
from search_spaces.settings.fields import UnclearNumber, is_unclear
from search_spaces.settings.sweep import CONDITION, CONDITIONS

MAX_BYTES = 64 * 1024
MAX_NESTING = 32
MAX_VALUES = 100_000

_TAG = "tag:yaml.org,2002:"
_DIGITS = r"[0-9][0-9_]*"
# Where YAML needs spaces, and text that is copied from a web page may have no-break ones.
_SPACING = re.compile(r"(?:^|[:,-])[ \xa0]+|(?<=\S)[ \xa0]+(?=#|\r|$)", re.MULTILINE)
_FIXES = {
    "alias": "If it is text that begins with *, put it in quotes.",
    "'\\t'": "Indent with spaces, not tabs.",
    "'`'": "Leave out Markdown's backticks.",
}


class _Loader(yaml.SafeLoader):
    """YAML 1.1 reads 1e-5 as text, 010 as eight, 1:30 as ninety and 2022-05-01 as a date."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise _too_deep()
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


_Loader.yaml_implicit_resolvers = {
    first: [pair for pair in pairs if pair[0].removeprefix(_TAG) in ("bool", "null", "merge")]
    for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _kind, _pattern in {
    "int": rf"[-+]?{_DIGITS}$",
    "float": rf"[-+]?({_DIGITS}\.?[0-9_]*|\.{_DIGITS})([eE][-+]?[0-9]+)?$",
}.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(_pattern), list("-+.0123456789"))
_Loader.add_constructor(_TAG + "int", lambda _, node: int(str(node.value).replace("_", "")))
_Loader.add_constructor(_TAG + "float", lambda _, node: _read_float(str(node.value)))


def _read_float(text: str) -> float | UnclearNumber:
    return UnclearNumber(text) if is_unclear(text) else float(text.replace("_", ""))


def parse_yaml(text: bytes | str, origin: str, key: str = "") -> Any:
    """The document in `text`, or the value of `key`. `origin` names it in errors."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{origin}: larger than the limit of {MAX_BYTES // 1024} KiB. Shorten it.")
    try:
        loader = _Loader(text)
        loader.buffer = _SPACING.sub(lambda found: found[0].replace("\xa0", " "), loader.buffer)
        root = loader.get_single_node()
        if root is None:
            return None
        _check_expansion(root)
        return loader.construct_document(_with_names_as_text(root, key))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        fix = next(
            (fix for found, fix in _FIXES.items() if found in problem), "Fix the YAML there."
        )
        raise InputError(f"{origin}{line}: {problem}. {fix}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{origin}: not text ({error.reason}). Save it as UTF-8.") from None
    except (ValueError, LookupError, AttributeError) as error:  # also a tag that does not fit
        raise InputError(f"{origin}: {error}") from None


def _with_names_as_text(node: yaml.Node, key: str) -> yaml.Node:
    """Keys, and the names under `condition`, stay as they were typed: `0.10`, `off` or `null`."""
    if isinstance(node, yaml.MappingNode):
        pairs = []
        for name, value in node.value:
            # An option, or a condition itself, may be called `condition`.
            inner = "" if key.endswith(("options", CONDITIONS)) else str(name.value)
            pairs.append((_as_text(name), _with_names_as_text(value, inner)))
        return yaml.MappingNode(node.tag, pairs, node.start_mark, node.end_mark)
    if isinstance(node, yaml.SequenceNode):
        items = [_with_names_as_text(item, key) for item in node.value]
        return yaml.SequenceNode(node.tag, items, node.start_mark, node.end_mark)
    return _as_text(node) if key == CONDITION else node


def _as_text(node: yaml.Node) -> yaml.Node:
    if not isinstance(node, yaml.ScalarNode) or node.tag == _TAG + "merge":
        return node
    return yaml.ScalarNode(_TAG + "str", node.value, node.start_mark, node.end_mark)


def _too_deep() -> InputError:
    return InputError(f"nested deeper than the limit of {MAX_NESTING} levels. Flatten it.")


def _check_expansion(root: yaml.Node) -> None:
    """Walk the document as its aliases expand, before anything is built from it."""
    pending = [(root, 1)]
    visited = 0
    while pending:
        node, depth = pending.pop()
        visited += 1
        if depth > MAX_NESTING:
            raise _too_deep()
        if visited + len(pending) > MAX_VALUES:
            raise InputError(
                f"aliases expand beyond the limit of {MAX_VALUES:,} values. Use fewer."
            )
        if isinstance(node, yaml.MappingNode):
            _check_unique_keys(node)
            pending += [(child, depth + 1) for pair in node.value for child in pair]
        elif isinstance(node, yaml.SequenceNode):
            _check_commas(node)
            pending += [(child, depth + 1) for child in node.value]


def _check_commas(items: yaml.SequenceNode) -> None:
    """[100,200] is two numbers, but the last comma of [100, 12,800] may group thousands."""
    pairs = list(itertools.pairwise(items.value))
    tight = [(a, b) for a, b in pairs if b.start_mark.index == a.end_mark.index + 1]
    for first, second in tight:
        typed = f"{first.value},{second.value}"
        if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", typed) and (
            len(tight) < len(pairs) or second.value.startswith("0")
        ):
            raise InputError(
                f"{typed} could be one number or two. Write {typed.replace(',', '')}, "
                f"or {typed.replace(',', ', ')}."
            )


def _check_unique_keys(mapping: yaml.MappingNode) -> None:
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode):
            line = key.start_mark.line + 1
            if key.value in lines:
                raise InputError(
                    f"{key.value} is given twice, on lines {lines[key.value]} and {line}. Keep one."
                )
            lines[key.value] = line
