"""The installed fonts, searched for one that can draw a character."""

from functools import cache
from pathlib import Path

import uharfbuzz  # type: ignore[import-untyped]

FOLDERS = (
    "~/.local/share/fonts",
    "~/.fonts",
    "/usr/local/share/fonts",
    "/usr/share/fonts",
    "~/Library/Fonts",
    "/Library/Fonts",
    "/System/Library/Fonts",
)

# Regular, bold and fixed-width.
_FAMILIES = (
    ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono"),
    ("NotoSans-Regular", "NotoSans-Bold", "NotoSansMono-Regular"),
    ("LiberationSans-Regular", "LiberationSans-Bold", "LiberationMono-Regular"),
    ("Arial", "Arial Bold", "Courier New"),
)
_SUFFIXES = (".ttf", ".otf", ".ttc")
_STYLED = ("bold", "italic", "oblique", "light", "thin", "black", "serif", "mono", "math")


class Fonts:
    def __init__(self) -> None:
        files = (path for folder in FOLDERS for path in Path(folder).expanduser().rglob("*"))
        self._files = sorted((path for path in files if path.suffix in _SUFFIXES), key=_plainness)

    def family(self) -> tuple[Path, Path, Path] | None:
        """Regular, bold and fixed-width. The regular face stands in for one that is missing."""
        by_name = {path.stem: path for path in self._files}
        for regular, bold, fixed in _FAMILIES:
            if path := by_name.get(regular):
                return path, by_name.get(bold, path), by_name.get(fixed, path)
        return None

    def drawing(self, character: str) -> Path | None:
        return next((path for path in self._files if ord(character) in code_points(path)), None)


@cache
def code_points(path: Path) -> uharfbuzz.Set:
    """Empty for a font that cannot be read, or that has no outlines to embed."""
    try:
        face = uharfbuzz.Face(uharfbuzz.Blob.from_file_path(path))
    except uharfbuzz.HarfBuzzError:
        return uharfbuzz.Set()
    tables = set(face.table_tags)
    # macOS's last resort draws a box for every character.
    usable = tables & {"glyf", "CFF "} and "sbix" not in tables and path.stem != "LastResort"
    return face.unicodes if usable else uharfbuzz.Set()


def _plainness(path: Path) -> tuple[int, bool, str]:
    name = path.stem.lower()
    return sum(word in name for word in _STYLED), not name.startswith("notosans"), name
