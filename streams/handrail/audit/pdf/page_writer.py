"""Pages of text. Users' text stays text, and none of it is lost.

fpdf2 leaves out a character that its fonts lack, so each is given a font first, or else is written
as an escape. Lines are broken here, because fpdf2 shapes a whole line again for every character.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal, NamedTuple

from fpdf import FPDF

from handrail.audit.pdf.fonts import Fonts, code_points
from handrail.printable import printable

Colour = tuple[int, int, int]

INK, GREY, RULE = (24, 28, 33), (92, 100, 110), (200, 205, 212)
LEFT, TOP, WIDTH, BOTTOM = 20.0, 20.0, 170.0, 275.0
"""Millimetres on A4."""

_MM_PER_POINT = 25.4 / 72
_WORDS = re.compile(r"[^ ]+ *| +")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_LONGEST_WORD = 200
_HEADING_MM = 10
_OPENING_MM = 30


class TextStyle(NamedTuple):
    size: float = 9
    face: Literal["regular", "bold", "fixed"] = "regular"
    colour: Colour = INK

    @property
    def height(self) -> float:
        return 1.45 * self.size * _MM_PER_POINT


BODY, BOLD, FIXED, NOTE = (
    TextStyle(),
    TextStyle(face="bold"),
    TextStyle(7.5, "fixed"),
    TextStyle(8, colour=GREY),
)


class PageWriter:
    def __init__(self) -> None:
        self.pdf = pdf = FPDF(format="A4")
        self.y = TOP
        self.undrawn: set[str] = set()
        """The characters that no font could draw."""
        pdf.set_auto_page_break(False)
        pdf.c_margin = 0
        # Or "{nb}" in an agent's text would become the number of pages.
        pdf.alias_nb_pages("")
        self._fonts = Fonts()
        self._family = self._fonts.family()
        self._fallbacks = [self._family[0]] if self._family else []
        self._fallback_names = ["regular"]
        self._drawable: dict[str, str] = {}
        self._widths: dict[tuple[str, str], float] = {}
        for face, path in zip(("regular", "bold", "fixed"), self._family or (), strict=False):
            pdf.add_font(face, fname=path)
        pdf.add_page()

    def room(self, height: float) -> None:
        """Turn the page unless this much fits on it."""
        if self.y + height > BOTTOM:
            self.pdf.add_page()
            self.y = TOP

    def begin_item(self) -> None:
        """Keep an item's title on one page with its first lines."""
        self.room(_OPENING_MM)

    def heading(self, text: str) -> None:
        self.y += 6
        self.room(_HEADING_MM + _OPENING_MM)
        self.pdf.set_y(self.y)
        self.pdf.start_section(text)
        self.write(text, TextStyle(13, "bold"))
        self.rule()

    def rule(self) -> None:
        self.pdf.set_draw_color(RULE)
        self.pdf.set_line_width(0.2)
        self.pdf.line(LEFT, self.y + 1, LEFT + WIDTH, self.y + 1)
        self.y += 3

    def write(
        self, text: str, style: TextStyle = BODY, indent: float = 0, bar: Colour | None = None
    ) -> None:
        """Wrapped text. A `bar` beside every line marks it as somebody's own words."""
        left = LEFT + indent + (2.5 if bar else 0)
        for line, rtl in self.wrapped(text, style, LEFT + WIDTH - left):
            self.room(style.height)
            if bar:
                self.pdf.set_fill_color(bar)
                self.pdf.rect(LEFT + indent, self.y, 0.6, style.height, "F")
            self.place(line, style, left, self.y, rtl=rtl)
            self.y += style.height

    def field(
        self, name: str, text: str, style: TextStyle = BODY, bar: Colour | None = None
    ) -> None:
        self.room(BODY.height)
        self.place(name, NOTE, LEFT, self.y + (style.height - NOTE.height) / 2)
        self.write(text, style, 30, bar)
        self.y += 0.8

    def label(self, text: str, style: TextStyle, x: float, y: float, width: float) -> float:
        """One line, which ends in dots if it is cut. Gives where it ends."""
        text = self._shown(printable(text))
        if self.width(text, style) > width:
            text = next(self._lines(_clusters(text), style, width - 4)) + "..."
        self.place(text, style, x, y)
        return x + self.width(text, style)

    def wrapped(self, text: str, style: TextStyle, width: float) -> Iterator[tuple[str, bool]]:
        """Each line, and whether its paragraph runs from right to left."""
        for paragraph in printable(text.replace("\r\n", "\n"), lines=True).split("\n"):
            shown = self._shown(paragraph.expandtabs(4))
            rtl = _runs_leftwards(shown)
            for line in self._lines(self._pieces(shown, style, width), style, width):
                yield line, rtl

    def place(self, line: str, style: TextStyle, x: float, y: float, *, rtl: bool = False) -> None:
        """A line that is fit to draw: one of our own, or one from `wrapped`."""
        self._select(line, style, rtl)
        self.pdf.set_text_color(style.colour)
        self.pdf.set_xy(x, y)
        self.pdf.cell(LEFT + WIDTH - x, style.height, line.rstrip(" "), align="R" if rtl else "L")

    def _lines(self, pieces: Iterator[str], style: TextStyle, width: float) -> Iterator[str]:
        line, used = "", 0.0
        for piece in pieces:
            if line and used + self.width(piece.rstrip(" "), style) > width:
                yield line
                line, used = "", 0.0
            line += piece
            used += self.width(piece, style)
        yield line

    def _pieces(self, paragraph: str, style: TextStyle, width: float) -> Iterator[str]:
        for word in _WORDS.findall(paragraph):
            if len(word) <= _LONGEST_WORD and self.width(word, style) <= width / 2:
                yield word
            else:
                yield from _clusters(word)

    def width(self, text: str, style: TextStyle) -> float:
        key = text, style.face
        if key not in self._widths:
            self._select(text, style, False)
            self._widths[key] = self.pdf.get_string_width(text) / style.size
        return self._widths[key] * style.size

    def _select(self, text: str, style: TextStyle, rtl: bool) -> None:
        if self._family is None:
            name = "courier" if style.face == "fixed" else "helvetica"
            self.pdf.set_font(name, "B" if style.face == "bold" else "", style.size)
            return
        self.pdf.set_font(style.face, "", style.size)
        # Both cost time for each character, and ASCII needs neither.
        plain = text.isascii() and not rtl
        self.pdf.set_text_shaping(not plain, direction="rtl" if rtl else "ltr")
        self.pdf.set_fallback_fonts([] if plain else self._fallback_names)

    def _shown(self, text: str) -> str:
        return _NOT_ASCII.sub(lambda match: self._drawn(match[0]), text)

    def _drawn(self, character: str) -> str:
        if character not in self._drawable:
            self._drawable[character] = character
            if not self._provide_for(character):
                self.undrawn.add(character)
                self._drawable[character] = character.encode("unicode_escape").decode()
        return self._drawable[character]

    def _provide_for(self, character: str) -> bool:
        if self._family is None:
            return ord(character) < 256
        if any(ord(character) in code_points(path) for path in self._fallbacks):
            return True
        if path := self._fonts.drawing(character):
            self._fallback_names.append(f"extra{len(self._fallbacks)}")
            self._fallbacks.append(path)
            self.pdf.add_font(self._fallback_names[-1], fname=path)
        return path is not None


def _clusters(word: str) -> Iterator[str]:
    """Each character with its marks, up to eight of them."""
    start = 0
    for at in range(1, len(word)):
        if at - start > 8 or not unicodedata.category(word[at]).startswith("M"):
            yield word[start:at]
            start = at
    yield word[start:]


def _runs_leftwards(paragraph: str) -> bool:
    kinds = map(unicodedata.bidirectional, "" if paragraph.isascii() else paragraph)
    return next((kind != "L" for kind in kinds if kind in ("L", "R", "AL")), False)
