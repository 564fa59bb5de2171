"""Captioned contact sheets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from PIL import Image, ImageDraw, ImageFont

TILE, MARGIN, LINE = 256, 12, 18
MAX_TILES = 288
# Room for 64 checks. Past it, a caption says what it left out.
_MOST_LINES, _LONGEST_PARAGRAPH = 200, 600
INK, PAPER, FAINT = "#1f2328", "#f3f4f6", "#c9ced6"
GOOD, DOUBTFUL, BAD = "#1a7f37", "#9a5b00", "#c62828"
NEUTRAL = "#0969da"
# Pillow's own font is Latin only. These come with Windows, macOS and Linux desktops.
_WIDE_FONTS = ("msyh.ttc", "Arial Unicode.ttf", "NotoSansCJK-Regular.ttc", "DejaVuSans.ttf")


@dataclass(frozen=True)
class Tile:
    picture: Image.Image
    title: str
    caption: str = ""
    frame: str = FAINT


@dataclass(frozen=True)
class Style:
    columns: int
    font_size: int

    @property
    def line(self) -> int:
        return round(1.4 * self.font_size)


USUAL = Style(columns=6, font_size=13)
# Still legible in a preview node some 500 px wide.
LARGE = Style(columns=3, font_size=22)


@cache
def font(size: int = USUAL.font_size) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in _WIDE_FONTS:
        try:
            return ImageFont.truetype(name, size)
        except OSError:
            continue
    return ImageFont.load_default(size)


@cache
def _advance(character: str, size: int) -> float:
    return font(size).getlength(character)


def _wrap(text: str, width: int, size: int) -> list[str]:
    rows = []
    for paragraph in text.splitlines():
        row = ""
        is_long = len(paragraph) > _LONGEST_PARAGRAPH
        for character in f"{paragraph[:_LONGEST_PARAGRAPH]} (cut here)" if is_long else paragraph:
            if sum(_advance(own, size) for own in row + character) > width:
                full, _, rest = row.rpartition(" ") if " " in row else (row, "", "")
                rows.append(full)
                row = rest
            row += character
        rows.append(row)
    if len(rows) > _MOST_LINES:
        return [*rows[:_MOST_LINES], f"and {len(rows) - _MOST_LINES} more lines, in the report"]
    return rows


def contained(picture: Image.Image, side: int = TILE) -> Image.Image:
    """A copy whose longer side is that long. Pillow's own would leave a thin one no pixels."""
    scale = side / max(picture.size)
    return picture.resize(
        (max(1, round(picture.width * scale)), max(1, round(picture.height * scale)))
    )


def _card(tile: Tile, style: Style) -> Image.Image:
    picture, letters = contained(tile.picture), font(style.font_size)
    caption, top = _wrap(tile.caption, TILE, style.font_size), style.line + 2
    card = Image.new("RGB", (TILE, picture.height + style.line * (1 + len(caption)) + 8), PAPER)
    card.paste(picture, (0, top))
    draw = ImageDraw.Draw(card)
    frame = 0, top, picture.width - 1, top + picture.height - 1
    draw.rectangle(frame, None, tile.frame, style.font_size // 5)
    draw.text((0, 0), tile.title, INK if tile.frame == FAINT else tile.frame, letters)
    for index, row in enumerate(caption, 1):
        draw.text((0, picture.height + 6 + style.line * index), row, INK, letters)
    return card


def headline(text: str, colour: str) -> Image.Image:
    """A sentence across the top of a large sheet."""
    style, width = Style(LARGE.columns, 28), LARGE.columns * (TILE + MARGIN)
    rows = _wrap(text, width - MARGIN, style.font_size)
    strip = Image.new("RGB", (width, style.line * len(rows)), PAPER)
    for index, row in enumerate(rows):
        ImageDraw.Draw(strip).text((MARGIN, style.line * index), row, colour, font(style.font_size))
    return strip


def banner(text: str, width: int) -> Image.Image:
    strip = Image.new("RGB", (width, LINE), PAPER)
    ImageDraw.Draw(strip).text((MARGIN, 0), " ".join(text.split()), INK, font())
    return strip


def stack(rows: Sequence[Sequence[Image.Image]]) -> Image.Image:
    width = max(sum(part.width + MARGIN for part in row) for row in rows)
    heights = [max(part.height for part in row) + MARGIN for row in rows]
    page = Image.new("RGB", (width + MARGIN, sum(heights) + MARGIN), PAPER)
    top = MARGIN
    for row, height in zip(rows, heights, strict=True):
        left = MARGIN
        for part in row:
            page.paste(part, (left, top))
            left += part.width + MARGIN
        top += height
    return page


def sheet(groups: Sequence[Sequence[Tile]], style: Style = USUAL) -> Image.Image:
    """Each group starts a row. Past MAX_TILES in all, a group keeps its two ends, and says so."""
    share = max(2, MAX_TILES // len(groups))
    rows = []
    for group in groups:
        shown = group if len(group) <= share else [*group[: share - 1], group[-1]]
        cards = [_card(tile, style) for tile in shown]
        rows += [
            cards[start : start + style.columns] for start in range(0, len(cards), style.columns)
        ]
        if len(shown) < len(group):
            rows.append(
                [banner(f"{len(group) - len(shown)} more are in the report only.", 2 * TILE)]
            )
    return stack(rows)
