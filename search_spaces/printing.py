"""Text from a user, a store or a server, made safe to print."""

import re

from search_spaces.addresses import without_keys

CONFIRM = "search.confirm="
# All control characters but tab and newline, and the marks that reverse the order of text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """What a terminal would obey is spelled out, as `\\x1b`, and addresses lose their keys."""
    shown = without_keys(str(text).replace("\r\n", "\n"))
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), shown)


def flag_in_words(flag: str) -> str:
    """As `--set` takes it, but for what `--confirm` sets, whose key nobody has typed."""
    if (count := flag.removeprefix(CONFIRM)) == flag:
        return flag
    return f"{'no' if count == '0' else count} fresh seed{'s' * (count != '1')} after the search"


def one_line(text: str) -> str:
    """With a space for each character that has no glyph."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
