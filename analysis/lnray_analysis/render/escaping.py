"""Make users' names safe for LaTeX, Markdown and file names, so that they stay text."""

import re
import unicodedata
from functools import cache, lru_cache
from itertools import groupby

from lnray_output.text import printable

_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: "{" + sign + "}" for sign in "[]*`"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "±": r"$\pm$",
    "−": "$-$",
    "–": "--",
    "…": r"\ldots{}",
    "·": r"$\cdot$",
    **{"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}"},
    **{"ł": r"\l{}", "Ł": r"\L{}", "ı": r"\i{}", "µ": r"$\mu$"},
    **{"×": r"$\times$", "≤": r"$\le$", "≥": r"$\ge$", "≈": r"$\approx$", "→": r"$\to$", "∞": r"$\infty$"},
    **{"—": "---", "‘": "{`}", "’": "'", "“": "``", "”": "''", "°": r"$^\circ$", "²": "$^2$", "³": "$^3$"},
}
# LaTeX's mathematics has the Greek alphabet, but for the letters that look Latin.
_GREEK = {
    **{letter: "\\" + unicodedata.name(letter).split()[-1].lower() for letter in "αβγδζηθικμνξπρστυχψω"},
    **{letter: "\\" + unicodedata.name(letter).split()[-1].title() for letter in "ΓΔΘΞΠΣΥΦΨΩ"},
    **{letter: rf"\mathrm{{{latin}}}" for letter, latin in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)},
    **{"ε": r"\varepsilon", "λ": r"\lambda", "Λ": r"\Lambda", "ο": "o", "ς": r"\varsigma", "φ": r"\varphi"},
    **{"ϵ": r"\epsilon", "ϕ": r"\phi"},
}
_GREEK_ACCENTS = {"\u0301": r"\acute", "\u0308": r"\ddot"}
# The accents of LaTeX's default font encoding. Each is shown on a letter, as in the ğ that \u{g} gives.
_ACCENT_EXAMPLES = {
    **{"à": "`", "á": "'", "â": "^", "ã": "~", "ā": "=", "ğ": "u", "ż": ".", "ä": '"'},
    **{"å": "r", "ő": "H", "č": "v", "ạ": "d", "ș": "textcommabelow", "ç": "c"},
}
_ACCENTS = {unicodedata.normalize("NFD", example)[1]: command for example, command in _ACCENT_EXAMPLES.items()}


@lru_cache(maxsize=2**15)  # a large table has the same few thousand texts over and over
def latex(text: str) -> str:
    """Return `text` as LaTeX that compiles without any package, Greek too.

    Other scripts, such as Chinese, need a document with a font for them. In any other they appear as code points.
    """
    pieces = []
    characters = unicodedata.normalize("NFC", _one_line(text))
    for needs_font, run in groupby(characters, key=lambda character: _latex_character(character) is None):
        if needs_font:
            pieces.append(_with_font_or_as_code_points("".join(run)))
        else:
            pieces += [_latex_character(character) or "" for character in run]
    return "".join(pieces)


def markdown(text: str) -> str:
    """Put a backslash before each sign that Markdown would obey. An underscore inside a word is safe without one."""
    return re.sub(r"[\\`*\[\]<>|$~#&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


def file_stem(text: str) -> str:
    """Return a short name that every file system takes. Different texts may share one."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "-", ascii_text.lower())[:70].strip("-")


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _with_font_or_as_code_points(text: str) -> str:
    """Return LaTeX that shows `text` itself if the document loads fontspec, and otherwise its code points."""
    code_points = "".join(f"{{[}}U+{ord(character):04X}{{]}}" for character in text)
    return rf"\ifdefined\setmainfont{{{text}}}\else{{}}{code_points}\fi{{}}"


@cache
def _latex_character(character: str) -> str | None:
    """Return the LaTeX for one character, or None if LaTeX's default fonts can't show it."""
    if character in _LATEX:
        return _LATEX[character]
    if " " <= character <= "~":
        return character
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter in _GREEK and set(accents) <= set(_GREEK_ACCENTS):
        formula = _GREEK[letter]
        for accent in reversed(accents):
            formula = f"{_GREEK_ACCENTS[accent]}{{{formula}}}"
        return f"${formula}$"
    if letter.isascii() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return None
