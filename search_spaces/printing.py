"""Text from a user, a store or a server, made safe to print."""

import re

from search_spaces.addresses import without_keys

# All control characters but tab and newline, and the marks that reverse the order of text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """What a terminal would obey is spelled out, as `\\x1b`, and addresses lose their keys."""
    shown = without_keys(str(text).replace("\r\n", "\n"))
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), shown)


def one_line(text: str) -> str:
    """With a space for each character that has no glyph."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
