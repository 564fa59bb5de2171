"""Growing masks, and carrying what is known of a small picture into its gaps.

scipy is slow to import, so each function imports it when it is first needed.
"""

import numpy as np

from .shapes import Mask


def distance_from(mask: Mask) -> Mask:
    from scipy import ndimage

    if not mask.any():
        return np.full(mask.shape, np.inf)
    return np.asarray(ndimage.distance_transform_edt(~mask))


def feathered(mask: Mask, feather: float, margin: float = 0.0) -> Mask:
    """1 as far as `margin` pixels from the mask, and falling to 0 over `feather` more."""
    return np.clip(1 - (distance_from(mask) - margin) / (1 + feather), 0, 1).astype(np.float32)


def touching(mask: Mask, seeds: Mask) -> Mask:
    """The connected parts of a mask that hold a seed."""
    from scipy import ndimage

    return np.asarray(ndimage.binary_propagation(seeds & mask, mask=mask))


def without_holes(mask: Mask) -> Mask:
    from scipy import ndimage

    return np.asarray(ndimage.binary_fill_holes(mask))


def averaged(values: Mask, down: float, across: float) -> Mask:
    """Over a box of that many pixels."""
    from scipy import ndimage

    size = max(1, round(down)) | 1, max(1, round(across)) | 1, 1
    return np.asarray(ndimage.uniform_filter(values, size[: values.ndim], mode="nearest"))


def spread(values: Mask, known: Mask, finest: float = 2.0, sideways: float = 1.0) -> Mask:
    """Each pixel as the mean of the known ones nearest to it, or 0 if none is known.

    Walls, floors and horizons run across a picture, so a ground reaches further `sideways`.
    """
    weighted = np.dstack([values * known[..., None], known]).astype(np.float32)
    result, wanting = np.zeros(values.shape, np.float32), np.ones((*known.shape, 1), np.float32)
    reach = finest
    while reach < 2 * max(known.shape) and wanting.max() > 1e-3:
        near = averaged(averaged(weighted, reach, reach * sideways), reach, reach * sideways)
        sums, support = near[..., :-1], near[..., -1:]
        share = wanting * np.clip(4 * support - 0.01, 0, 1)
        result += share * sums / np.maximum(support, 1e-4)
        wanting, reach = wanting - share, 2 * reach
    return np.asarray(result + wanting * (values[known].mean(0) if known.any() else 0))
