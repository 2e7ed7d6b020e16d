"""Any text as LaTeX that prints it, under pdflatex and in whichever font encoding a paper has."""

import re
import unicodedata

from search_spaces.printing import one_line

# Stands for a letter that LaTeX's own fonts lack. A paper that has a font for it defines it anew.
UNKNOWN_LETTER = r"\unicodeletter"
_UNKNOWN_DEFINITION = rf"\providecommand{{{UNKNOWN_LETTER}}}[2]{{[U+#1]}}"
LONGEST_WORD = 20  # letters, beyond which a line may break anywhere


def _typewriter(slot: int) -> str:
    """The default encoding has these signs in this font alone."""
    return rf"{{\usefont{{OT1}}{{cmtt}}{{m}}{{n}}\symbol{{{slot}}}}}"


def _commands(letters: str, names: str, form: str) -> dict[str, str]:
    return {letter: form % name for letter, name in zip(letters, names.split(), strict=True)}


_SIGNS = {
    **{sign: f"\\{sign}" for sign in "_%&#{}"},
    **{sign: _typewriter(ord(sign)) for sign in '"$^~'},
    "'": _typewriter(13),
    "`": _typewriter(18),
    **_commands("\\<>|", "backslash less greater bar", r"\text%s{}"),
    **_commands("–—¡¿", "endash emdash exclamdown questiondown", r"\text%s{}"),
    **_commands("\u2018\u2019“”", "left right dblleft dblright", r"\textquote%s{}"),
    **_commands("ßæÆœŒøØłŁ\u0131", "ss ae AE oe OE o O l L i", r"\%s{}"),
    **_commands(
        "αβ\u03b3δεζηθ\u03b9κλμ\u03bdξπ\u03c1ςστ\u03c5φχψωϵϕϑΓΔΘΛΞΠΣ\u03a5ΦΨΩ",
        "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho "
        "varsigma sigma tau upsilon varphi chi psi omega epsilon phi vartheta "
        "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
        r"$\%s$",
    ),
    **_commands(
        "±×÷·≤≥≠≈∞→←↑↓\u2113†‡•",
        "pm times div cdot leq geq neq approx infty rightarrow leftarrow uparrow downarrow ell "
        "dagger ddagger bullet",
        r"$\%s$",
    ),
    **_commands("⁰¹²³⁴⁵⁶⁷⁸⁹", "0 1 2 3 4 5 6 7 8 9", "$^%s$"),
    **_commands("₀₁₂₃₄₅₆₇₈₉", "0 1 2 3 4 5 6 7 8 9", "$_%s$"),
    # TeX has no names for the Greek letters that look like Latin ones.
    **_commands(
        "\u0391\u0392\u0395\u0396\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a7\u03bf",
        "A B E Z H I K M N O P T X o",
        "%s",
    ),
    "−": "$-$",
    "°": r"$^\circ$",
}
_ACCENTS = _commands(
    "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
    "` ' ^ ~ = u . \" r H v d c",
    "\\%s",
)


def escape(text: str, *, breakable: bool = False) -> str:
    """On one line. If `breakable`, a long name may be split to fit a column."""
    words = one_line(unicodedata.normalize("NFC", text)).split()
    split = (pieces(word) if breakable else [word] for word in words)
    source = " ".join(r"\allowbreak{}".join(map(_escape_word, each)) for each in split)
    # Fonts join these pairs into other signs, and `\\` takes a leading [ or * for its own.
    return re.sub(r"^([\[*])", r"{\1}", re.sub(r"([-,])(?=\1)", r"\1{\\kern0pt}", source))


def pieces(word: str) -> list[str]:
    """The parts of a word between which a line may break."""
    if len(word) <= LONGEST_WORD:
        return [word]
    return re.findall(rf".{{1,{LONGEST_WORD}}}?(?:[_./:]|$)|.{{{LONGEST_WORD}}}", word)


def definitions(source: str) -> list[str]:
    """What has to precede escaped text, within the same environment."""
    needed = {
        # In the default encoding, `\_` draws a line that nobody can search for or copy.
        r"\_": rf"\protected\def\_{{{_typewriter(ord('_'))}}}",
        UNKNOWN_LETTER: _UNKNOWN_DEFINITION,
    }
    return [definition for command, definition in needed.items() if command in source]


def _escape_word(word: str) -> str:
    return "".join(map(_escape_letter, re.sub(r"(?<=\w)'(?=\w)", "\u2019", word)))


def _escape_letter(letter: str) -> str:
    if letter in _SIGNS or letter.isascii():
        return _SIGNS.get(letter, letter)
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if len(marks) == 1 and marks[0] in _ACCENTS:
        return f"{_ACCENTS[marks[0]]}{{{_escape_letter(base)}}}"
    if (plain := unicodedata.normalize("NFKC", letter)) != letter:
        return "".join(map(_escape_letter, plain))
    return f"{UNKNOWN_LETTER}{{{ord(letter):04X}}}{{{letter}}}"
