"""Keep Unchanged: how much of an edit it keeps, how much drift it removes, and its memory."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from ...common.pixels.pictures import MAX_SIDE_PX, resize
from ...editors.unchanged import keep_unchanged
from .measuring import PeakMemory, table

SIDE, PICTURES, DRIFT = 768, 6, 0.02
_SKY, _OBJECT = 0.62, (0, slice(300, 420), slice(200, 320))


def textured(seed: int, side: int = SIDE) -> Tensor:
    """Detail at every scale, fading as it does in photographs."""
    chance = torch.Generator().manual_seed(seed)
    grains = (torch.rand(1, n, n, 3, generator=chance) for n in (4, 16, 64, 256, 1024))
    layers = (0.35 * 0.6**n * (resize(grain, side, side) - 0.5) for n, grain in enumerate(grains))
    return (0.5 + torch.stack(list(layers)).sum(0)).clamp(0, 1)


def _bluer_sky(image: Tensor) -> Tensor:
    edited = image.clone()
    edited[:, : round(_SKY * image.shape[1])] += torch.tensor([-0.03, 0.0, 0.06])
    return edited


MILD_EDITS: dict[str, Callable[[Tensor], Tensor]] = {
    "Make the sky bluer": _bluer_sky,
    "Make it brighter": lambda image: image * 1.09,
    "Increase the contrast": lambda image: (image - 0.5) * 1.3 + 0.5,
    "Make the colours warmer": lambda image: image + torch.tensor([0.02, 0.0, -0.02]),
}


def kept_share(source: Tensor, edited: Tensor, instruction: str) -> float:
    result, _ = keep_unchanged(source, edited := edited.clamp(0, 1), instruction=instruction)
    asked = edited - source
    return float(((result - source) * asked).sum() / (asked**2).sum())


def drift_removed(source: Tensor, instruction: str) -> tuple[float, float]:
    """The share of other pixels that are the source's again, and how much of the object stays."""
    edited, others = source.clone(), torch.ones(source.shape[:3], dtype=torch.bool)
    edited[_OBJECT], others[_OBJECT] = torch.tensor([0.9, 0.1, 0.1]), False
    result, _ = keep_unchanged(source, (edited + DRIFT).clamp(0, 1), instruction=instruction)
    stayed = (result - source)[_OBJECT].norm() / (edited - source)[_OBJECT].norm()
    return float((result == source).all(-1)[others].float().mean()), float(stayed)


@torch.inference_mode()
def _extra_copies(seed: int, edited_side: int, instruction: str) -> float:
    small = textured(seed, 1024)
    changed = (small.roll(2, 1) + DRIFT).clamp(0, 1)
    changed[:, 100:800, 100:800] = 1 - changed[:, 100:800, 100:800] ** 0.3
    keep_unchanged(small, changed)
    source, edited = (
        resize(small, MAX_SIDE_PX, MAX_SIDE_PX),
        resize(changed, edited_side, edited_side),
    )
    with PeakMemory() as peak:
        image, mask = keep_unchanged(source, edited, instruction=instruction)
    return max(0.0, (peak.bytes - image.nbytes - mask.nbytes) / source.nbytes)


def _alone(*case: Any) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_extra_copies, *case).result()


def run(seed: int, full: bool) -> dict[str, Any]:
    sources = [textured(seed * PICTURES + n) for n in range(PICTURES * (5 if full else 1))]
    told = {t: min(kept_share(s, edit(s), t) for s in sources) for t, edit in MILD_EDITS.items()}
    untold = {t: min(kept_share(s, edit(s), "") for s in sources) for t, edit in MILD_EDITS.items()}
    kept = [[text, told[text], untold[text]] for text in MILD_EDITS]
    table("Least share of a mild edit that is kept", ("edit", "told", "not told"), kept)
    removed, stayed = zip(*(drift_removed(s, "Add a red box") for s in sources), strict=True)
    rows = [["Keep Unchanged", min(removed), fmean(stayed)], ["the edit as it is", 0.0, 1.0]]
    table("One object, under 2% drift", ("result", "other pixels restored", "object kept"), rows)
    cases = [
        (side, text) for side in (1024, MAX_SIDE_PX) for text in ("Add a box", "Make it warmer")
    ]
    copies = [_alone(seed, *case) for case in cases]
    title = f"Peak memory at {MAX_SIDE_PX} px beyond inputs and outputs, each in a fresh process"
    table(
        title,
        ("edit's side", "instruction", "copies"),
        [[*c, n] for c, n in zip(cases, copies, strict=True)],
    )
    return {
        "mild_edit_kept": round(min(told.values()), 4),
        "drift_removed": round(min(removed), 4),
        "extra_copies": round(max(copies), 3),
    }
