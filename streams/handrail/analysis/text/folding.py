"""One spelling for characters that mean the same, and the way back to the original offsets."""

import re
import unicodedata
from bisect import bisect_right

ESCAPED_BREAK = "\x1e"
ESCAPED_QUOTE = "\x1f"
"""These stand for `\\n` and `\\"`, so that a JSON string stays whole until it is opened."""

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_LATEX_COMMA = "{,}"
_ESCAPES = {"n": ESCAPED_BREAK, "r": "", "t": " ", "/": "/", '"': ESCAPED_QUOTE}


def _plain_forms() -> dict[str, str]:
    forms = {}
    for code in (*range(0xC0, 0x250), *range(0x1E00, 0x1F00), *range(0xFF01, 0xFF5F)):
        first = unicodedata.normalize("NFKD", chr(code))[0]
        if first.isascii() and chr(code) not in "！？，":
            forms[chr(code)] = first
    for zero in (0x660, 0x6F0, 0x966, 0x9E6, 0xE50, *range(0x1D7CE, 0x1D800, 10)):
        forms |= {chr(zero + digit): str(digit) for digit in range(10)}
    unseen = (0xAD, 0xFEFF, *range(0x300, 0x370), *range(0x200B, 0x2010), *range(0x202A, 0x202F))
    forms |= dict.fromkeys(map(chr, (*unseen, *range(0x2060, 0x2070), *range(0xFE00, 0xFE10))), "")
    for plain, odd in {
        " ": "\xa0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u3000",
        "\n": "\x85\u2028\u2029",
        "-": "‐‑‒–−﹣",
        "'": "‘’‛′",
        "`": "“”„«»",
        "*": "•◦▪·",
    }.items():
        forms |= dict.fromkeys(odd, plain)
    forms |= dict(zip("×μº˚￥￡≈øØłŁđı²³，٫٬٪", "xµ°°¥£~oOlLdi23,.,%", strict=True))
    forms |= {"—": " - ", "…": "...", "≥": ">=", "≤": "<=", "→": " to ", "℃": "°C", "℉": "°F"}
    return forms | {"½": " 1/2", "¼": " 1/4", "¾": " 3/4", "⅓": " 1/3", "⅔": " 2/3", "ß": "ss"}


_PLAIN = _plain_forms()
_ODD = re.compile(
    rf"\{{,\}}|[\\⁰¹⁴-⁹⁻{''.join(_PLAIN)}]"
    r'(?:(?<=\\)\\{0,7}+(?:u[0-9a-fA-F]{4}|[nrt/"])?|(?<=10[⁰¹²³⁴-⁹⁻])[⁰¹²³⁴-⁹]{0,3})?'
)


class Folded:
    __slots__ = ("_origins", "_places", "text")

    def __init__(self, original: str) -> None:
        self._places = [0]
        self._origins = [0]
        """Where the texts fall out of step: a place in the folded one, and its origin."""
        is_plain = original.isascii() and "\\" not in original and _LATEX_COMMA not in original
        self.text = original if is_plain else self._folded(original)

    def origin(self, place: int) -> int:
        step = bisect_right(self._places, place) - 1
        origin = self._origins[step] + place - self._places[step]
        is_last = step + 1 == len(self._origins)
        return origin if is_last else min(origin, self._origins[step + 1] - 1)

    def _folded(self, original: str) -> str:
        pieces = []
        done = length = 0
        for odd in _ODD.finditer(original):
            start, end = odd.span()
            if odd[0][0] == "\\":
                plain = _unescaped(odd[0])
            elif odd[0] == _LATEX_COMMA:
                plain = ","
            elif original.endswith("10", 0, start) and odd[0][0] in "⁰¹²³⁴⁵⁶⁷⁸⁹⁻":
                plain = "^" + odd[0].translate(_SUPERSCRIPTS)
            else:
                plain = _PLAIN.get(odd[0], " ")
            pieces += [original[done:start], plain]
            length += start - done + len(plain)
            done = end
            if len(plain) != end - start:
                self._places.append(length)
                self._origins.append(done)
        return "".join(pieces) + original[done:]


def _unescaped(escape: str) -> str:
    code = escape.lstrip("\\")
    if len(code) > 1:
        character = chr(int(code[1:], 16))
        is_unsafe = character in "\"'\\\n" or "\ud800" <= character <= "\udfff"
        return " " if is_unsafe else _PLAIN.get(character, character)
    closes_string = code == '"' and len(escape) % 2 == 1
    return escape if not code or closes_string else _ESCAPES[code]


_MONTH_OF_MAY = re.compile(r"may(?:(?= +\d)|(?<=\d may)|(?<= (?:in|of) may))\b")
_LOWER = bytes(range(256)).lower()
_SPACED = bytes(code if code > 127 or chr(code).isalnum() else 32 for code in _LOWER)


def lowered(text: str) -> str:
    """The text with its ASCII letters in lower case, and so of the same length."""
    return text.encode(errors="surrogatepass").translate(_LOWER).decode(errors="surrogatepass")


def spaced(text: str) -> str:
    """Lower case with spaces for punctuation, of the same length.

    "Isn't" gives "is nt", and the month of May keeps its capital, to tell it from the verb.
    """
    encoded = text.replace("n't", " nt").encode(errors="surrogatepass")
    plain = encoded.translate(_SPACED).decode(errors="surrogatepass")
    return _MONTH_OF_MAY.sub("May", plain) if "May" in text else plain
