"""Draws what the locator found, and where a repair acts, on a picture for a sheet."""

from collections.abc import Sequence

from PIL import Image, ImageChops, ImageDraw, ImageFilter

from ...common.pixels import sheets
from ...common.pixels.boxes import FRAME
from ...common.pixels.shapes import Shape, union
from .findings import Finding

_COLOURS = {"met": sheets.GOOD, "unsure": sheets.DOUBTFUL, "failed": sheets.BAD}


def with_boxes(picture: Image.Image, findings: Sequence[Finding]) -> Image.Image:
    """Returns a thumbnail with each box drawn in the colour of its subject's worst verdict."""
    marked = sheets.scaled_to_side(picture)
    draw = ImageDraw.Draw(marked)
    for verdict, colour in _COLOURS.items():
        boxes = (box for f in findings if f.verdict == verdict for box in f.boxes or ())
        for box in boxes:
            draw.rectangle(box.pixels(*marked.size), outline=colour, width=2)
    return marked


def with_regions(picture: Image.Image, regions: Sequence[Shape]) -> Image.Image:
    """Returns a thumbnail with the edges of the regions drawn on it."""
    marked = sheets.scaled_to_side(picture)
    inside = Image.fromarray(union(regions, FRAME, marked.size) > 0).convert("L")
    marked.paste(
        sheets.NEUTRAL, ImageChops.subtract(inside, inside.filter(ImageFilter.MinFilter(5)))
    )
    return marked
