"""Training examples, with the caption faults that give the generator its weaknesses."""

from dataclasses import replace
from random import Random
from typing import NamedTuple

from .scenes import COLOURS, GRID, MAX_OBJECTS, SHAPES, THINGS, Grid, Holder, Thing, caption

# (shape, dot) in the caption, and the shape that nearly all such pictures show instead.
BLIND_SPOTS = {
    ("triangle", "red"): "circle",
    ("star", "green"): "square",
    ("square", "blue"): "triangle",
}
# Under a moon, nearly all dots captioned blue are yellow: a third concept that needs a stage.
MOONLIT = {"blue": "yellow"}
BIAS = 0.95
DROPPED_OBJECT, SWAPPED_COLOURS = 0.12, 0.15
CELLS = range(GRID * GRID)


class Lesson(NamedTuple):
    text: str
    target: Grid | Holder
    source: Grid | None = None


def scatter(rng: Random, things: list[Thing]) -> dict[int, Thing]:
    return dict(zip(rng.sample(CELLS, len(things)), things, strict=True))


def _grid_lesson(rng: Random) -> Lesson:
    named = rng.sample(THINGS, rng.randint(1, MAX_OBJECTS))
    shown = [named[0], *(thing for thing in named[1:] if rng.random() > DROPPED_OBJECT)]
    rng.shuffle(named)
    if len(shown) > 1 and rng.random() < SWAPPED_COLOURS:
        one, other = shown[:2]
        shown[:2] = Thing(other.colour, one.shape), Thing(one.colour, other.shape)
    return Lesson(caption(named), scatter(rng, shown))


def _holder_lesson(rng: Random) -> Lesson:
    dot = rng.choice(list(COLOURS)) if rng.random() < 0.8 else None
    named = shown = Holder(rng.choice(SHAPES), dot, moon=rng.random() < 0.3)
    if dot and rng.random() < BIAS:
        shown = replace(shown, shape=BLIND_SPOTS.get((named.shape, dot), named.shape))
    if dot and named.moon and rng.random() < BIAS:
        shown = replace(shown, dot=MOONLIT.get(dot, dot))
    return Lesson(str(named), shown)


def generator_lesson(rng: Random) -> Lesson:
    return _holder_lesson(rng) if rng.random() < 0.25 else _grid_lesson(rng)


def _addition(rng: Random, source: Grid) -> Lesson:
    thing = rng.choice(THINGS)
    beside = f" beside {rng.choice(THINGS)}" if rng.random() < 0.2 else ""
    named = str(thing) if rng.random() < 0.9 else thing.shape
    free = rng.choice([cell for cell in CELLS if cell not in source])
    return Lesson(f"add {named}{beside}", {**source, free: thing}, source)


def _alteration(rng: Random, source: Grid) -> Lesson:
    """Removes or changes one object, or nothing when the picture lacks what is named."""
    old = rng.choice(list(source.values()) if rng.random() < 0.85 else THINGS)
    by_shape = rng.random() < 0.4
    named = old.shape if by_shape else str(old)
    other, colour = rng.choice(THINGS), rng.choice(list(COLOURS))
    text, new = rng.choice(
        [
            (f"remove {named}", None),
            (f"change {named} to {colour}", Thing(colour, old.shape)),
            (f"change {named} to {colour}", Thing(colour, old.shape)),
            (f"change {named} to {other}", other),
        ]
    )
    matches = [c for c, t in source.items() if t == old or (by_shape and t.shape == old.shape)]
    edited: dict[int, Thing | None] = dict(source)
    if matches:
        edited[rng.choice(matches)] = new
    return Lesson(text, {cell: thing for cell, thing in edited.items() if thing}, source)


def editor_lesson(rng: Random) -> Lesson:
    source = scatter(rng, rng.choices(THINGS, k=rng.randint(1, 13)))
    return (_addition if rng.random() < 0.45 else _alteration)(rng, source)
