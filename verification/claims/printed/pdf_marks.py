"""Find what a PDF draws on each page: its characters, its straight lines and its pictures, each with its position.

pypdf opens the file, expands its streams and decodes its fonts. Only this module imports it.
"""

import io
import logging
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

from pypdf import PdfReader, apply_configuration, mult
from pypdf.errors import DependencyError, FileNotDecryptedError, LimitReachedError
from pypdf.generic import ContentStream
from pypdf.generic._font import Font

from ....formats.errors import InputError
from ....formats.limits import MAX_MARKUP_DEPTH, MAX_PDF_CONTENT_BYTES, MAX_PDF_PAGE_MARKS, MAX_PDF_PAGES
from .word import SYMBOLS

UNKNOWN = "\ufffd"
_BOLD_FONT = re.compile(
    r"(?i:bold|black|demi|heavy)|-Medi(?!um)|CM(?:SS)?BX|CMB(?:10|SY)|CMMIB|SF[BS]X|SFRB|TB[IO]?$|\.B\b"
)
# TeX's bitmap fonts name no characters, but keep these where its Cork encoding has them.
_BITMAP_CODES = {21: "–", 22: "—", 27: "ff", 28: "fi", 29: "fl", 30: "ffi", 31: "ffl", 132: "†", 133: "‡", 177: "±"}
_LOOK_ALIKES = str.maketrans("∗∆µ", "*Δμ")
_THICKEST_RULE = 3
_MOST_SHADES = 200
_IDENTITY = [1.0, 0.0, 0.0, 1.0, 0.0, 0.0]
_PAINTS = (b"S", b"s", b"f", b"F", b"f*", b"B", b"B*", b"b", b"b*", b"n")
_SPACINGS = {b"Tc": "letter_gap", b"Tw": "word_gap", b"TL": "leading", b"Ts": "rise", b"Tr": "mode", b"w": "pen"}
Matrix = list[float]


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.top - self.bottom)

    def turned(self, quarters: int) -> "Box":
        """Return the box as it lies once text that is turned left by so many quarters has been set upright."""
        box = self
        for _ in range(quarters % 4):
            box = Box(box.bottom, -box.right, box.top, -box.left)
        return box


class Glyph(NamedTuple):
    """Its position is that on the page once the glyph has been set upright."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    is_bold: bool
    quarters: int
    is_slanting: bool


@dataclass
class Marks:
    paper: Box
    glyphs: list[Glyph] = field(default_factory=list)
    """They are in the order of drawing, which TeX and word processors make the order of reading."""
    rules: list[Box] = field(default_factory=list)
    pictures: list[tuple[int, Box]] = field(default_factory=list)
    """Each picture comes with the number of glyphs that were drawn before it."""
    shapes: int = 0


def pages_of(data: bytes, place: str) -> Iterator[Marks]:
    """Raises InputError for a file that is damaged, locked or over a limit."""
    log = logging.getLogger("pypdf")
    log.addHandler(silence := logging.NullHandler())
    most = MAX_PDF_CONTENT_BYTES
    try:
        with apply_configuration(zlib_maximum_output_length=most, lzw_maximum_output_length=most):
            reader = PdfReader(io.BytesIO(data))
            if len(reader.pages) > MAX_PDF_PAGES:
                raise InputError(f"{place}: is over the limit of {MAX_PDF_PAGES} pages. Give the pages with tables.")
            painter = _Painter(reader, place)
            yield from map(painter.page, reader.pages)
    except InputError:
        raise
    except (FileNotDecryptedError, DependencyError):
        raise InputError(f"{place}: is encrypted. Print it to a new PDF, and give that.") from None
    except LimitReachedError as error:
        raise InputError(f"{place}: is over a limit ({str(error)[:200]}). Give the pages with tables.") from None
    except Exception as error:  # pypdf raises errors of every kind for a damaged file
        raise InputError(f"{place}: is damaged or cut short ({str(error)[:200]}). Download it again.") from None
    finally:
        log.removeHandler(silence)


class _Typeface:
    def __init__(self, resource: Any) -> None:
        self._font = font = Font.from_font_resource(resource)
        self._is_bitmap = font.sub_type == "Type3" and "/ToUnicode" not in resource
        self._bytes = 2 if font.sub_type == "Type0" else 1
        self._known: dict[int, tuple[str, float]] = {}
        self.is_bold = bool(_BOLD_FONT.search(font.name.rpartition("+")[2]))

    def letters(self, data: bytes) -> Iterator[tuple[str, float, bool]]:
        """Yield each letter with its width, and whether the gap between words is added after it."""
        for at in range(0, len(data), self._bytes):
            code = int.from_bytes(data[at : at + self._bytes])
            if code not in self._known:
                widths = self._font.character_widths
                self._known[code] = self._text(code), float(widths.get(chr(code), widths["default"])) / 1000
            yield *self._known[code], code == 32 and self._bytes == 1

    def _text(self, code: int) -> str:
        encoding = self._font.encoding
        text = self._font.character_map.get(chr(code)) or (encoding.get(code, "") if isinstance(encoding, dict) else "")
        if self._is_bitmap:
            text = _BITMAP_CODES.get(code, chr(code) if code < 127 else "") if self._font.interpretable else ""
        if len(text) == 1 and "\uf020" <= text <= "\uf0ff":
            text = SYMBOLS.get(chr(ord(text) & 0xFF), "")
        if not text or (text[0] == "/" and len(text) > 1) or not (text.isprintable() or text.isspace()):
            return UNKNOWN
        return unicodedata.normalize("NFKC", text) if "ﬀ" <= text <= "ﬆ" else text[:10].translate(_LOOK_ALIKES)


@dataclass
class _State:
    matrix: Matrix
    typeface: _Typeface | None = None
    size: float = 0
    stretch: float = 1
    letter_gap: float = 0
    word_gap: float = 0
    leading: float = 0
    rise: float = 0
    mode: float = 0
    pen: float = 1
    is_white: bool = False


class _Painter:
    """Follows a page's drawing instructions, as far as they say where text and lines are."""

    def __init__(self, reader: PdfReader, place: str) -> None:
        self._reader, self._place, self._spent = reader, place, 0
        self._typefaces: dict[int, _Typeface] = {}
        self._marks, self._shades = Marks(Box(0, 0, 0, 0)), []
        self._line = self._cursor = _IDENTITY

    def page(self, page: Any) -> Marks:
        self._marks, self._shades = Marks(_box(_corners(page.mediabox, _IDENTITY))), []
        if (contents := page.get_contents()) is not None:
            self._paint(contents, _entry(page, "/Resources"), _State(_IDENTITY), 0)
        return self._marks

    def _spend(self, size: int) -> None:
        self._spent += size
        if self._spent > MAX_PDF_CONTENT_BYTES:
            raise LimitReachedError(f"its pages take over {MAX_PDF_CONTENT_BYTES:,} bytes to draw")

    def _paint(self, contents: ContentStream, resources: Any, state: _State, depth: int) -> None:
        self._spend(len(contents.get_data()) + 1000)
        contents.forced_encoding = "bytes"
        saved: list[_State] = []
        path: list[list[tuple[float, float]]] = []
        for operands, operator in contents.operations:
            if operator == b"q":
                saved.append(replace(state))
            elif operator == b"Q":
                state = saved.pop() if saved else state
            elif operator == b"cm":
                state.matrix = mult(list(map(float, operands)), state.matrix)
            elif operator in _SPACINGS:
                setattr(state, _SPACINGS[operator], float(operands[0]))
            elif operator in (b"g", b"rg", b"k", b"sc", b"scn"):
                state.is_white = operands in ([1, 1, 1], [0, 0, 0, 0]) or (operator == b"g" and operands == [1])
            elif operator in (b"m", b"re"):
                path.append(
                    [_point(operands[0], operands[1], state.matrix)]
                    if operator == b"m"
                    else _rectangle(operands, state)
                )
            elif operator == b"l" and path:
                path[-1].append(_point(operands[0], operands[1], state.matrix))
            elif operator in (b"c", b"v", b"y"):
                self._marks.shapes += 1
                path.append([_point(operands[-2], operands[-1], state.matrix)])
            elif operator in _PAINTS:
                self._draw(path if operator != b"n" else [], operator, state)
                path = []
            elif operator == b"Do":
                self._place_object(_entry(_entry(resources, "/XObject"), operands[0]), resources, state, depth)
            elif operator == b"INLINE IMAGE":
                self._add_picture([0, 0, 1, 1], state.matrix)
            else:
                self._write(operator, operands, resources, state)

    def _place_object(self, drawn: Any, resources: Any, state: _State, depth: int) -> None:
        if drawn.get("/Subtype") != "/Form":
            self._add_picture([0, 0, 1, 1], state.matrix)
            return
        matrix = mult(list(map(float, _entry(drawn, "/Matrix") or _IDENTITY)), state.matrix)
        # A figure's labels are no part of the text. Journals wrap whole pages in the same way, to stamp them.
        if _box(_corners(drawn["/BBox"], matrix)).area < 0.7 * self._marks.paper.area:
            self._add_picture(drawn["/BBox"], matrix)
        elif depth >= MAX_MARKUP_DEPTH:
            raise LimitReachedError(f"its pages are nested over {MAX_MARKUP_DEPTH} levels deep")
        else:
            inner = _entry(drawn, "/Resources") or resources
            self._paint(ContentStream(drawn, self._reader), inner, replace(state, matrix=matrix), depth + 1)

    def _add_picture(self, bounds: Any, matrix: Matrix) -> None:
        box = _box(_corners(bounds, matrix))
        if min(box.right - box.left, box.top - box.bottom) <= _THICKEST_RULE:  # Ghostscript draws rules so
            self._marks.rules.append(box)
        else:
            self._marks.pictures.append((len(self._marks.glyphs), box))

    def _draw(self, path: list[list[tuple[float, float]]], operator: bytes, state: _State) -> None:
        half = state.pen * math.hypot(*state.matrix[:2]) / 2
        if operator[:1] not in b"Ss" and not state.is_white and len(path) > 1:
            # A curve starts a new piece, so a shade with round corners is only seen as a whole.
            self._shades.append(_box([point for points in path for point in points]))
        for points in path:
            self._marks.shapes += 1
            if operator[:1] not in b"Ss" and not state.is_white:
                box = _box(points)
                is_thin = min(box.right - box.left, box.top - box.bottom) <= _THICKEST_RULE
                (self._marks.rules if is_thin else self._shades).append(box)
            for ends in pairwise(points) if operator[:1] not in b"fF" else ():
                left, bottom, right, top = _box(ends)
                if top - bottom < 0.2:
                    self._marks.rules.append(Box(left, bottom - half, right, top + half))
                elif right - left < 0.2:
                    self._marks.rules.append(Box(left - half, bottom, right + half, top))

    def _write(self, operator: bytes, operands: Any, resources: Any, state: _State) -> None:
        if operator in (b"BT", b"Tm"):
            self._line = self._cursor = list(map(float, operands)) if operator == b"Tm" else _IDENTITY
        elif operator == b"Tf":
            resource = _entry(_entry(resources, "/Font"), operands[0])
            if resource and id(resource) not in self._typefaces:
                self._spend(10_000)
                self._typefaces[id(resource)] = _Typeface(resource)
            state.typeface, state.size = self._typefaces[id(resource)] if resource else None, float(operands[1])
        elif operator == b"Tz":
            state.stretch = float(operands[0]) / 100
        elif operator in (b"Td", b"TD", b"T*", b"'", b'"'):
            x, y = map(float, operands) if operator in (b"Td", b"TD") else (0, -state.leading)
            state.leading = -y if operator == b"TD" else state.leading
            self._line = self._cursor = mult([1, 0, 0, 1, x, y], self._line)
        if operator == b'"':
            state.word_gap, state.letter_gap = map(float, operands[:2])
        if operator in (b"TJ", b"Tj", b"'", b'"'):
            self._show(operands[0] if operator == b"TJ" else operands[-1:], state)

    def _show(self, pieces: Any, state: _State) -> None:
        if state.typeface is None:
            raise ValueError("it has text in a font that it does not hold")
        a, b, c, d, _, _ = matrix = mult(self._cursor, state.matrix)
        turn = math.atan2(b, a) / (math.pi / 2)
        quarters, along, size = round(turn) % 4, math.hypot(a, b), abs(state.size) * math.hypot(c, d)
        is_bold, is_slanting = state.typeface.is_bold or state.mode == 2, abs(turn - round(turn)) > 0.03
        x, y = _point(0, state.rise, matrix)
        start, baseline, _, _ = Box(x, y, x, y).turned(quarters)
        if not all(abs(each) < 1e6 for each in (start, baseline, size, along)):
            raise ValueError("it has text far outside the page")
        # The text that recognition lays over a scan is invisible, and so is the white digit that pads a number.
        is_seen = state.mode not in (3, 7) and size > 1 and (not state.is_white or self._is_shaded(x, y))
        moved = 0.0
        for piece in pieces:
            if not isinstance(piece, bytes):
                moved -= float(piece) / 1000 * state.size * state.stretch
                continue
            for text, width, is_space in state.typeface.letters(piece):
                step = (width * state.size + state.letter_gap + state.word_gap * is_space) * state.stretch
                left, right = start + moved * along, start + (moved + width * state.size * state.stretch) * along
                if is_seen:
                    self._marks.glyphs.append(Glyph(text, left, right, baseline, size, is_bold, quarters, is_slanting))
                moved += step
            if len(self._marks.glyphs) > MAX_PDF_PAGE_MARKS:
                raise LimitReachedError(f"a page has over {MAX_PDF_PAGE_MARKS:,} characters")
        self._cursor = mult([1, 0, 0, 1, moved, 0], self._cursor)

    def _is_shaded(self, x: float, y: float) -> bool:
        """A page with too many shades to search counts as shaded, so that no white number of a heat map is lost."""
        if len(self._shades) + len(self._marks.pictures) > _MOST_SHADES:
            return True
        behind = [*self._shades, *(box for _, box in self._marks.pictures)]
        return any(box.left <= x <= box.right and box.bottom <= y <= box.top for box in behind)


def _entry(dictionary: Any, key: str) -> Any:
    """Return a dictionary's entry, or an empty one. Indexing follows a reference to an object, and `get` does not."""
    return (dictionary[key] if key in dictionary else None) or {}  # noqa: SIM401


def _point(x: float, y: float, matrix: Matrix) -> tuple[float, float]:
    return x * matrix[0] + y * matrix[2] + matrix[4], x * matrix[1] + y * matrix[3] + matrix[5]


def _corners(bounds: Any, matrix: Matrix) -> list[tuple[float, float]]:
    left, bottom, right, top = map(float, bounds)
    return [_point(x, y, matrix) for x, y in ((left, bottom), (right, bottom), (right, top), (left, top))]


def _rectangle(operands: Any, state: _State) -> list[tuple[float, float]]:
    x, y, width, height = operands
    corners = _corners((x, y, x + width, y + height), state.matrix)
    return [*corners, corners[0]]


def _box(points: Any) -> Box:
    xs, ys = zip(*points, strict=True)
    return Box(min(xs), min(ys), max(xs), max(ys))
