"""Captioned contact sheets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from PIL import Image, ImageDraw, ImageFont

TILE_PX = 256
_MARGIN_PX = 12
_BANNER_HEIGHT_PX = 18
_MAX_TILES = 288
# Room for 64 checks. Past it, a caption says what it left out.
_MAX_CAPTION_LINES = 200
_MAX_PARAGRAPH_CHARACTERS = 600
INK, PAPER, FAINT = "#1f2328", "#f3f4f6", "#c9ced6"
GOOD, DOUBTFUL, BAD = "#1a7f37", "#9a5b00", "#c62828"
NEUTRAL = "#0969da"
# Pillow's own font is Latin only. These come with Windows, macOS and Linux desktops.
_UNICODE_FONTS = ("msyh.ttc", "Arial Unicode.ttf", "NotoSansCJK-Regular.ttc", "DejaVuSans.ttf")


@dataclass(frozen=True)
class Tile:
    """One picture of a sheet, with its title and caption."""

    picture: Image.Image
    title: str
    caption: str = ""
    # The colour of its border and its title.
    frame: str = FAINT


@dataclass(frozen=True)
class Style:
    columns: int
    font_size: int

    @property
    def line_height(self) -> int:
        """The height of a line of text, in pixels."""
        return round(1.4 * self.font_size)


_DEFAULT_STYLE = Style(columns=6, font_size=13)
# Still legible in a preview node some 500 px wide.
LARGE_STYLE = Style(columns=3, font_size=22)


@cache
def font(size: int = _DEFAULT_STYLE.font_size) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Returns the first installed font that covers many scripts, or else Pillow's own."""
    for name in _UNICODE_FONTS:
        try:
            return ImageFont.truetype(name, size)
        except OSError:
            continue
    return ImageFont.load_default(size)


@cache
def _character_width(character: str, size: int) -> float:
    return font(size).getlength(character)


def _wrap(text: str, width: int, size: int) -> list[str]:
    """Returns the text as rows of at most `width` pixels, cut short if it is very long."""
    rows = []
    for paragraph in text.splitlines():
        row = ""
        is_long = len(paragraph) > _MAX_PARAGRAPH_CHARACTERS
        shortened = f"{paragraph[:_MAX_PARAGRAPH_CHARACTERS]} (cut here)" if is_long else paragraph
        for character in shortened:
            if sum(_character_width(glyph, size) for glyph in row + character) > width:
                full, _, rest = row.rpartition(" ") if " " in row else (row, "", "")
                rows.append(full)
                row = rest
            row += character
        rows.append(row)
    if len(rows) > _MAX_CAPTION_LINES:
        omitted = len(rows) - _MAX_CAPTION_LINES
        return [*rows[:_MAX_CAPTION_LINES], f"and {omitted} more lines, in the report"]
    return rows


def scaled_to_side(picture: Image.Image, side: int = TILE_PX) -> Image.Image:
    """Returns a copy whose longer side is `side`. Pillow's would leave a thin picture no pixels."""
    scale = side / max(picture.size)
    return picture.resize(
        (max(1, round(picture.width * scale)), max(1, round(picture.height * scale)))
    )


def _card(tile: Tile, style: Style) -> Image.Image:
    """Returns the tile drawn as a framed picture, with its title above and its caption below."""
    picture, card_font = scaled_to_side(tile.picture), font(style.font_size)
    caption, top = _wrap(tile.caption, TILE_PX, style.font_size), style.line_height + 2
    card = Image.new(
        "RGB", (TILE_PX, picture.height + style.line_height * (1 + len(caption)) + 8), PAPER
    )
    card.paste(picture, (0, top))
    draw = ImageDraw.Draw(card)
    frame = 0, top, picture.width - 1, top + picture.height - 1
    draw.rectangle(frame, None, tile.frame, style.font_size // 5)
    draw.text((0, 0), tile.title, INK if tile.frame == FAINT else tile.frame, card_font)
    for index, row in enumerate(caption, 1):
        draw.text((0, picture.height + 6 + style.line_height * index), row, INK, card_font)
    return card


def headline(text: str, colour: str) -> Image.Image:
    """Returns a strip with a sentence, to go across the top of a large sheet."""
    style, width = Style(LARGE_STYLE.columns, 28), LARGE_STYLE.columns * (TILE_PX + _MARGIN_PX)
    rows = _wrap(text, width - _MARGIN_PX, style.font_size)
    strip = Image.new("RGB", (width, style.line_height * len(rows)), PAPER)
    for index, row in enumerate(rows):
        ImageDraw.Draw(strip).text(
            (_MARGIN_PX, style.line_height * index), row, colour, font(style.font_size)
        )
    return strip


def banner(text: str, width: int) -> Image.Image:
    """Returns a strip with one line of small text."""
    strip = Image.new("RGB", (width, _BANNER_HEIGHT_PX), PAPER)
    ImageDraw.Draw(strip).text((_MARGIN_PX, 0), " ".join(text.split()), INK, font())
    return strip


def stack(rows: Sequence[Sequence[Image.Image]]) -> Image.Image:
    """Returns a page with the images laid out in those rows."""
    width = max(sum(part.width + _MARGIN_PX for part in row) for row in rows)
    heights = [max(part.height for part in row) + _MARGIN_PX for row in rows]
    page = Image.new("RGB", (width + _MARGIN_PX, sum(heights) + _MARGIN_PX), PAPER)
    top = _MARGIN_PX
    for row, height in zip(rows, heights, strict=True):
        left = _MARGIN_PX
        for part in row:
            page.paste(part, (left, top))
            left += part.width + _MARGIN_PX
        top += height
    return page


def sheet(groups: Sequence[Sequence[Tile]], style: Style = _DEFAULT_STYLE) -> Image.Image:
    """Returns a contact sheet on which each group starts a new row.

    A group with more than its share of `_MAX_TILES` shows its first tiles and its last, and says
    so.
    """
    max_per_group = max(2, _MAX_TILES // len(groups))
    rows = []
    for group in groups:
        tiles = group if len(group) <= max_per_group else [*group[: max_per_group - 1], group[-1]]
        cards = [_card(tile, style) for tile in tiles]
        rows += [
            cards[start : start + style.columns] for start in range(0, len(cards), style.columns)
        ]
        if len(tiles) < len(group):
            omitted = len(group) - len(tiles)
            rows.append([banner(f"{omitted} more are in the report only.", 2 * TILE_PX)])
    return stack(rows)
