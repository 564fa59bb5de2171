"""Draws what the locator found on a picture for a sheet."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageOps

from ...common import sheets
from .findings import Finding

_COLOURS = {"met": sheets.GOOD, "unsure": sheets.DOUBTFUL, "failed": sheets.BAD}


def with_boxes(picture: Image.Image, findings: Sequence[Finding]) -> Image.Image:
    """Each box has the colour of its subject's worst check."""
    marked = ImageOps.contain(picture, (sheets.TILE, sheets.TILE)).copy()
    draw = ImageDraw.Draw(marked)
    for verdict, colour in _COLOURS.items():
        for box in (box for f in findings if f.verdict == verdict for box in f.boxes or ()):
            draw.rectangle(box.pixels(*marked.size), outline=colour, width=2)
    return marked
