"""Captioned contact sheets and line plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from PIL import Image, ImageDraw, ImageFont, ImageOps

TILE, MARGIN, LINE = 256, 12, 18
COLUMNS, MAX_TILES, MAX_LINES = 6, 288, 14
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


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in _WIDE_FONTS:
        try:
            return ImageFont.truetype(name, 13)
        except OSError:
            continue
    return ImageFont.load_default(13)


@cache
def _advance(character: str) -> float:
    return _font().getlength(character)


def _wrap(text: str) -> list[str]:
    rows = []
    for paragraph in text.splitlines():
        row = ""
        for character in paragraph[:600]:
            if sum(map(_advance, row + character)) > TILE:
                full, _, rest = row.rpartition(" ") if " " in row else (row, "", "")
                rows.append(full)
                row = rest
            row += character
        rows.append(row)
    return rows if len(rows) <= MAX_LINES else [*rows[: MAX_LINES - 1], "..."]


def _card(tile: Tile) -> Image.Image:
    picture, caption = ImageOps.contain(tile.picture, (TILE, TILE)), _wrap(tile.caption)
    card = Image.new("RGB", (TILE, picture.height + LINE * (1 + len(caption)) + 8), PAPER)
    card.paste(picture, (0, LINE + 2))
    draw = ImageDraw.Draw(card)
    draw.rectangle((0, LINE + 2, picture.width - 1, LINE + picture.height + 1), None, tile.frame, 2)
    draw.text((0, 0), tile.title, INK if tile.frame == FAINT else tile.frame, _font())
    for index, row in enumerate(caption, 1):
        draw.text((0, picture.height + 6 + LINE * index), row, INK, _font())
    return card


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


def sheet(groups: Sequence[Sequence[Tile]]) -> Image.Image:
    """Each group starts a row. Past MAX_TILES in all, a group keeps its two ends."""
    share = max(2, MAX_TILES // len(groups))
    rows = []
    for group in groups:
        shown = group if len(group) <= share else [*group[: share - 1], group[-1]]
        cards = [_card(tile) for tile in shown]
        rows += [cards[start : start + COLUMNS] for start in range(0, len(cards), COLUMNS)]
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
