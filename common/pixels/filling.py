"""Grows masks, and fills the gaps of a small picture from its known pixels.

scipy is slow to import, so each function imports it when it is first needed.
"""

import numpy as np
from PIL import Image, ImageDraw

from .shapes import Mask


def distance_from(mask: Mask) -> Mask:
    """Returns each pixel's distance from the mask, which is infinite if the mask is empty."""
    from scipy import ndimage

    if not mask.any():
        return np.full(mask.shape, np.inf)
    return np.asarray(ndimage.distance_transform_edt(~mask))


def feathered(mask: Mask, feather: float, margin: float = 0.0) -> Mask:
    """Returns 1 up to `margin` pixels from the mask, falling to 0 over `feather` more."""
    return np.clip(1 - (distance_from(mask) - margin) / (1 + feather), 0, 1).astype(np.float32)


def components_touching(mask: Mask, seeds: Mask) -> Mask:
    """Returns the connected parts of the mask that hold a seed."""
    from scipy import ndimage

    return np.asarray(ndimage.binary_propagation(seeds & mask, mask=mask))


def without_holes(mask: Mask) -> Mask:
    from scipy import ndimage

    return np.asarray(ndimage.binary_fill_holes(mask))


def without_small_holes(mask: Mask, share: float) -> Mask:
    """Returns the mask with each hole filled that is less than that share of its area."""
    return np.asarray(mask | _small_parts(without_holes(mask) & ~mask, share * mask.sum()))


def without_specks(mask: Mask, share: float) -> Mask:
    """Returns the mask without each part that is less than that share of its area."""
    return np.asarray(mask & ~_small_parts(mask, share * mask.sum()))


def _small_parts(mask: Mask, max_pixels: float) -> Mask:
    from scipy import ndimage

    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    return np.asarray(mask & (np.bincount(labels.ravel()) < max_pixels)[labels])


def box_blur(values: Mask, down: float, across: float) -> Mask:
    """Returns the values under a box filter that is that many pixels tall and wide."""
    from scipy import ndimage

    size = max(1, round(down)) | 1, max(1, round(across)) | 1, 1
    return np.asarray(ndimage.uniform_filter(values, size[: values.ndim], mode="nearest"))


def fill_from_nearest(
    values: Mask, is_known: Mask, finest: float = 2.0, sideways: float = 1.0
) -> Mask:
    """Returns each pixel as the mean of the known pixels nearest to it, or 0 if none is known.

    The filter starts `finest` pixels tall, and is `sideways` times as wide, since walls, floors and
    horizons run across a picture.
    """
    weighted = np.dstack([values * is_known[..., None], is_known]).astype(np.float32)
    result = np.zeros(values.shape, np.float32)
    unfilled = np.ones((*is_known.shape, 1), np.float32)
    reach = finest
    while reach < 2 * max(is_known.shape) and unfilled.max() > 1e-3:
        blurred = box_blur(box_blur(weighted, reach, reach * sideways), reach, reach * sideways)
        sums, support = blurred[..., :-1], blurred[..., -1:]
        share = unfilled * np.clip(4 * support - 0.01, 0, 1)
        result += share * sums / np.maximum(support, 1e-4)
        unfilled, reach = unfilled - share, 2 * reach
    return np.asarray(result + unfilled * (values[is_known].mean(0) if is_known.any() else 0))


def convex_hull(mask: Mask) -> Mask:
    """Returns the smallest convex mask that holds the mask."""
    from scipy.spatial import ConvexHull

    if not len(rows := np.flatnonzero(mask.any(1))):
        return mask
    lefts, rights = mask[rows].argmax(1), mask.shape[1] - mask[rows, ::-1].argmax(1)
    # The pixels' corners, which never all lie on one line.
    corners = np.vstack([np.c_[x, rows + down] for x in (lefts, rights) for down in (0, 1)])
    hull = Image.new("1", mask.shape[::-1])
    ImageDraw.Draw(hull).polygon(
        [(x - 0.5, y - 0.5) for x, y in corners[ConvexHull(corners).vertices]], 1
    )
    return np.asarray(np.asarray(hull) | mask)
