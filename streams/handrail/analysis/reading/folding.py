"""One spelling for characters that mean the same, and the way back to the original offsets.

Python versions know different editions of Unicode. So the tables here come from edition 3.2,
which every version carries, and everything after folding reads ASCII and a few signs.
"""

import re
from bisect import bisect_right
from unicodedata import ucd_3_2_0 as unicode

from handrail.analysis.lexicon.units import CURRENCY_SIGNS

_INVISIBLE = "\xad\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u206f\ufe00-\ufe0f\ufeff"
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_ODD = re.compile(
    r"\\u(?P<escape>[0-9a-fA-F]{4})"
    r"|(?<=10)(?P<power>⁻?[⁰¹²³⁴-⁹]{1,3})"
    r"|(?<=[0-9])(?P<group>[\xa0\u2009\u202f])(?=[0-9]{3}(?![0-9]))"
    rf"|(?P<invisible>[{_INVISIBLE}]+)"
    r"|[^\x00-\x7f]"
)
# Unknown to that edition, half of a surrogate pair, or a numeral that `int` and `isdigit` dispute.
_UNREAD = ("Cn", "Cs", "Nd", "No")
_SUSPECT = re.compile(r"[^\x00-\x5b\x5d-\x7f]")


def _plain_forms() -> dict[str, str]:
    forms = {}
    for code in (*range(0xC0, 0x250), *range(0x1E00, 0x1F00), *range(0xFF01, 0xFF5F)):
        first = unicode.normalize("NFKD", chr(code))[0]
        if first.isascii():
            forms[chr(code)] = first
    for zero in (0x660, 0x6F0, 0x966, 0x9E6, 0xE50, *range(0x1D7CE, 0x1D800, 10)):
        forms |= {chr(zero + digit): str(digit) for digit in range(10)}
    for plain, odd in {
        " ": "\xa0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u3000",
        "\n": "\x85\u2028\u2029",
        "-": "‐‑‒–−﹣",
        "'": "‘’‛′",
        '"': "“”„«»",
        "*": "•◦▪·",
    }.items():
        forms |= dict.fromkeys(odd, plain)
    forms |= dict(zip("×μº˚￥￡≈。øØłŁđı²³", "xµ°°¥£~.oOlLdi23", strict=True))
    forms |= {"—": " - ", "…": "...", "≥": ">=", "≤": "<=", "→": " to ", "℃": "°C", "℉": "°F"}
    forms |= {"½": " 1/2", "¼": " 1/4", "¾": " 3/4", "⅓": " 1/3", "⅔": " 2/3", "ß": "ss"}
    return forms | {chr(accent): "" for accent in range(0x300, 0x370)}


_PLAIN = _plain_forms()


class Folded:
    __slots__ = ("_origins", "_places", "text")

    def __init__(self, original: str) -> None:
        self._places = [0]
        self._origins = [0]
        """Where the texts fall out of step: a place in the folded one, and its origin."""
        self.text = original if original.isascii() and "\\u" not in original else self._of(original)

    def origin(self, place: int) -> int:
        step = bisect_right(self._places, place) - 1
        origin = self._origins[step] + place - self._places[step]
        is_last = step + 1 == len(self._origins)
        return origin if is_last else min(origin, self._origins[step + 1] - 1)

    def _of(self, original: str) -> str:
        pieces = []
        done = length = 0
        for suspect in _SUSPECT.finditer(original):
            start = suspect.start()
            if start < done or not (odd := _ODD.match(original, start)):
                continue
            plain = _plain(odd)
            pieces += [original[done:start], plain]
            length += start - done + len(plain)
            done = odd.end()
            if len(plain) != done - start:
                self._places.append(length)
                self._origins.append(done)
        return "".join(pieces) + original[done:]


def _plain(odd: re.Match[str]) -> str:
    match odd.lastgroup:
        case "escape":
            plain = _plain_character(chr(int(odd["escape"], 16)))
            # An escaped quotation mark must not end the JSON string that holds it.
            return "`" if plain in ('"', "\\") else plain
        case "power":
            return "^" + odd[0].translate(_SUPERSCRIPTS)
        case "group":
            return ","
        case "invisible":
            return ""
    return _plain_character(odd[0])


def _plain_character(character: str) -> str:
    if character in _PLAIN:
        return _PLAIN[character]
    if character.isascii() or character in CURRENCY_SIGNS:
        return character
    return "\ufffd" if unicode.category(character) in _UNREAD else character


def lowered(text: str) -> str:
    """The text with its ASCII letters in lower case, and so of the same length."""
    if text.isascii():
        return text.lower()
    return text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
