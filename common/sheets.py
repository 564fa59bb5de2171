"""Captioned contact sheets and line plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from PIL import Image, ImageDraw, ImageFont, ImageOps

TILE, MARGIN, LINE = 256, 12, 18
MAX_TILES = 288
# Room for 64 checks. Past it, a caption says what it left out.
_MOST_LINES, _LONGEST_PARAGRAPH = 200, 600
INK, PAPER, FAINT = "#1f2328", "#f3f4f6", "#c9ced6"
GOOD, DOUBTFUL, BAD = "#1a7f37", "#9a5b00", "#c62828"
SERIES = ("#0969da", "#d4660a", "#1a7f37", "#8250df")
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
def _font(size: int = USUAL.font_size) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in _WIDE_FONTS:
        try:
            return ImageFont.truetype(name, size)
        except OSError:
            continue
    return ImageFont.load_default(size)


@cache
def _advance(character: str, size: int) -> float:
    return _font(size).getlength(character)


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


def _card(tile: Tile, style: Style) -> Image.Image:
    picture, font = ImageOps.contain(tile.picture, (TILE, TILE)), _font(style.font_size)
    caption, top = _wrap(tile.caption, TILE, style.font_size), style.line + 2
    card = Image.new("RGB", (TILE, picture.height + style.line * (1 + len(caption)) + 8), PAPER)
    card.paste(picture, (0, top))
    draw = ImageDraw.Draw(card)
    frame = 0, top, picture.width - 1, top + picture.height - 1
    draw.rectangle(frame, None, tile.frame, style.font_size // 5)
    draw.text((0, 0), tile.title, INK if tile.frame == FAINT else tile.frame, font)
    for index, row in enumerate(caption, 1):
        draw.text((0, picture.height + 6 + style.line * index), row, INK, font)
    return card


def headline(text: str, colour: str) -> Image.Image:
    """A sentence across the top of a large sheet."""
    style, width = Style(LARGE.columns, 28), LARGE.columns * (TILE + MARGIN)
    rows = _wrap(text, width - MARGIN, style.font_size)
    strip = Image.new("RGB", (width, style.line * len(rows)), PAPER)
    for index, row in enumerate(rows):
        ImageDraw.Draw(strip).text(
            (MARGIN, style.line * index), row, colour, _font(style.font_size)
        )
    return strip


def banner(text: str, width: int) -> Image.Image:
    strip = Image.new("RGB", (width, LINE), PAPER)
    ImageDraw.Draw(strip).text((MARGIN, 0), " ".join(text.split()), INK, _font())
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


def plot(
    series: Mapping[str, Sequence[tuple[float, float]]],
    x_label: str,
    threshold: float | None = None,
) -> Image.Image:
    """Lines with a mark at each point, over whole-number x."""
    left, top, right, bottom = 52, 16 + LINE * len(series), 2 * TILE, 330
    xs = sorted({x for points in series.values() for x, _ in points})
    ys = [y for points in series.values() for _, y in points]
    ys += [] if threshold is None else [threshold]
    low, span = min(ys), (max(ys) - min(ys)) or 1.0

    def at(x: float, y: float) -> tuple[float, float]:
        across = (x - xs[0] + 0.5) / (xs[-1] - xs[0] + 1)
        return left + across * (right - left), bottom - 8 - (y - low) / span * (bottom - top - 8)

    page = Image.new("RGB", (right + MARGIN, bottom + 44), "white")
    draw = ImageDraw.Draw(page)
    for y in (low + span * i / 4 for i in range(5)):
        draw.line((left, at(0, y)[1], right, at(0, y)[1]), FAINT)
        draw.text((left - 6, at(0, y)[1]), f"{y:.2f}", INK, _font(), "rm")
    for x in xs:
        draw.text((at(x, low)[0], bottom + 4), f"{x:g}", INK, _font(), "ma")
    draw.text(((left + right) / 2, bottom + 22), x_label, INK, _font(), "ma")
    if threshold is not None:
        draw.line((left, at(0, threshold)[1], right, at(0, threshold)[1]), INK)
        draw.text((right, at(0, threshold)[1] - 2), "threshold", INK, _font(), "rd")
    for index, (name, points) in enumerate(series.items()):
        colour, marks = SERIES[index % len(SERIES)], [at(*point) for point in sorted(points)]
        draw.line(marks, colour, 2)
        for x, y in marks:
            draw.ellipse((x - 4, y - 4, x + 4, y + 4), colour)
        draw.text((left, 6 + LINE * index), " ".join(name[:70].split()), colour, _font())
    return page
