"""The first release's line plot."""

from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw

from ..common.sheets import FAINT, INK, LINE, MARGIN, TILE, font

SERIES = ("#0969da", "#d4660a", "#1a7f37", "#8250df")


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
        draw.text((left - 6, at(0, y)[1]), f"{y:.2f}", INK, font(), "rm")
    for x in xs:
        draw.text((at(x, low)[0], bottom + 4), f"{x:g}", INK, font(), "ma")
    draw.text(((left + right) / 2, bottom + 22), x_label, INK, font(), "ma")
    if threshold is not None:
        draw.line((left, at(0, threshold)[1], right, at(0, threshold)[1]), INK)
        draw.text((right, at(0, threshold)[1] - 2), "threshold", INK, font(), "rd")
    for index, (name, points) in enumerate(series.items()):
        colour, marks = SERIES[index % len(SERIES)], [at(*point) for point in sorted(points)]
        draw.line(marks, colour, 2)
        for x, y in marks:
            draw.ellipse((x - 4, y - 4, x + 4, y + 4), colour)
        draw.text((left, 6 + LINE * index), " ".join(name[:70].split()), colour, font())
    return page
