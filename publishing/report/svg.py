"""Write a figure as SVG, with the bytes that `savefig` gives and less work.

A report's figures repeat the same few labels thousands of times, and Matplotlib shapes and measures each afresh.
"""

import io
from collections.abc import Mapping
from typing import Any

from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath

_POINTS_PER_INCH = 72
_MOST_KEPT = 10_000


class _ShapedOnce(TextToPath):
    """Keeps each text's size and glyphs."""

    def __init__(self) -> None:
        super().__init__()
        self.kept: dict[tuple[Any, ...], Any] = {}

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Any:
        if (key := (s, prop.copy(), ismath)) not in self.kept:
            self.kept[key] = super().get_text_width_height_descent(s, prop, ismath)
        return self.kept[key]

    def get_glyphs_with_font(
        self, font: Any, s: str, glyph_map: Any = None, return_new_glyphs_only: bool = False, **options: Any
    ) -> Any:
        if not return_new_glyphs_only:
            return super().get_glyphs_with_font(font, s, glyph_map, **options)
        if (key := (s, font.fname, *options.values())) not in self.kept:
            self.kept[key] = super().get_glyphs_with_font(font, s, **options)
        places, outlines, boxes = self.kept[key]
        return places, {name: outline for name, outline in outlines.items() if name not in glyph_map}, boxes


_SHAPER = _ShapedOnce()


def as_svg(figure: Figure, metadata: Mapping[str, Any]) -> bytes:
    """Draw a figure that has no raster images and no layout engine."""
    if len(_SHAPER.kept) > _MOST_KEPT:
        _SHAPER.kept.clear()
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if not axis.get_label_text():
            axis.set_label_coords(0, 0)  # or else every tick is measured again, to place a label that is empty
    text, dpi = io.StringIO(), figure.dpi
    figure.set_dpi(_POINTS_PER_INCH)
    width, height = figure.get_size_inches() * _POINTS_PER_INCH
    renderer = RendererSVG(width, height, text, metadata=dict(metadata))
    vars(renderer)["_text2path"] = _SHAPER
    figure.draw(renderer)
    renderer.finalize()
    figure.set_dpi(dpi)
    return text.getvalue().encode()
