"""Models know no transparency. They get a cut-out on a plain ground, and it is cut out again."""

import torch
from torch import Tensor

_WHITE, _BLACK = 1.0, 0.0
# Where alpha is lower, the colours under it were never meant to be seen.
_SEE_THROUGH = 0.5
# A pixel that an edit moves this far from the ground starts to show, and at twice it is solid.
_NEW = 0.07
_ROWS_AT_ONCE = 128


def is_cut_out(image: Tensor) -> bool:
    return image.shape[-1] == 4 and bool(image[..., -1].min() < _SEE_THROUGH)


def _sample(image: Tensor) -> Tensor:
    stride = max(1, max(image.shape[:2]) // 512)
    return image[::stride, ::stride].float()


def _ground(image: Tensor) -> float:
    """White, unless most of what shows would vanish on it."""
    sample = _sample(image)
    shows, pale = sample[..., -1], sample[..., :-1].amin(-1) > 0.85
    return _BLACK if (shows * pale).sum() > shows.sum() / 2 else _WHITE


def _flattened(image: Tensor, ground: float) -> Tensor:
    return (image[..., :3] - ground).mul_(image[..., 3:]).add_(ground)


def on_plain_ground(images: Tensor, like: Tensor | None = None) -> Tensor:
    """Cut-outs as RGB on white or black: on the ground of `like`, if they are edits of it.

    A batch without any is returned as it is.
    """
    if not is_cut_out(images):
        return images
    shared = like[0] if like is not None and is_cut_out(like) else None
    flat = [
        _flattened(image, _ground(image if shared is None else shared))
        if is_cut_out(image)
        else image[..., :3]
        for image in images
    ]
    return flat[0][None] if len(flat) == 1 else torch.stack(flat)


def _drift_of_ground(source: Tensor, edited: Tensor, ground: float) -> Tensor:
    """Editors tint an empty ground. More than a tint is a background that was asked for."""
    empty = _sample(edited)[_sample(source)[..., 3] < 0.02]
    drift = empty.median(0).values - ground if len(empty) else empty.new_zeros(3)
    return drift if drift.abs().max() < 2 * _NEW else torch.zeros_like(drift)


def _clear(source: Tensor, edited: Tensor, ground: Tensor, result: Tensor) -> None:
    """What has turned into the ground, and reaches the ground around it, is gone."""
    from scipy import ndimage

    is_bare = torch.cat(
        [(rows - ground).abs().amax(-1) < _NEW for rows in edited.split(_ROWS_AT_ONCE)]
    )
    was_bare = torch.cat(
        [(rows[..., :3] - ground).abs().amax(-1) < _NEW for rows in source.split(_ROWS_AT_ONCE)]
    )
    outside = (source[..., 3] < _SEE_THROUGH).cpu().numpy()
    emptied = (is_bare & ~was_bare).cpu().numpy()
    gone = ndimage.binary_propagation(outside, mask=outside | emptied) & emptied
    result[..., 3][torch.from_numpy(gone).to(result.device)] = 0


def _cut_out_again(source: Tensor, edited: Tensor, result: Tensor, clears: bool) -> None:
    ground = _ground(source)
    drift = _drift_of_ground(source, edited, ground)
    parts = (tensor.split(_ROWS_AT_ONCE) for tensor in (source, edited, result))
    for before, after, out in zip(*parts, strict=True):
        change = after - _flattened(before, ground)
        moved = torch.minimum(change.abs(), (change - drift).abs()).amax(-1, keepdim=True)
        off_ground = (after - ground - drift).abs().amax(-1, keepdim=True)
        added = (torch.minimum(moved, off_ground) / _NEW - 1).clamp(0, 1)
        alpha = torch.maximum(before[..., 3:], added)
        colour = ((after - ground) / alpha.clamp(min=1e-3) + ground).clamp(0, 1)
        is_untouched = (change.abs().amax(-1, keepdim=True) < 1e-5) | (alpha == 0)
        out[..., :3], out[..., 3:] = torch.where(is_untouched, before[..., :3], colour), alpha
    if clears:
        _clear(source, edited, ground + drift, result)


def with_alpha_of(sources: Tensor, images: Tensor, clears: bool = False) -> Tensor:
    """Gives RGB edits their sources' alpha, opened up wherever something new was drawn.

    With `clears`, things may have been removed. Without it, a thing that turned white is white.
    """
    if sources.shape[-1] != 4:
        return images
    results = images.new_empty(sources.shape)
    for source, edited, result in zip(sources.to(images), images, results, strict=True):
        if is_cut_out(source):
            _cut_out_again(source, edited, result, clears)
        else:
            result[..., :3], result[..., 3] = edited, source[..., 3]
    return results
