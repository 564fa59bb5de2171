"""Flattens a transparent picture onto a plain ground for a model, and restores its alpha after."""

import torch
from torch import Tensor

_WHITE, _BLACK = 1.0, 0.0
# Where alpha is lower, the colours under it were never meant to be seen.
_MIN_VISIBLE_ALPHA = 0.5
# A pixel that an edit moves this far from the ground starts to show, and at twice it is solid.
_MIN_NEW_CONTRAST = 0.07
_ROWS_AT_ONCE = 128


def is_cut_out(image: Tensor) -> bool:
    """Returns whether the image has an alpha channel with a see-through part."""
    return image.shape[-1] == 4 and bool(image[..., -1].min() < _MIN_VISIBLE_ALPHA)


def _subsample(image: Tensor) -> Tensor:
    """Returns a strided subsample of the image, for statistics."""
    stride = max(1, max(image.shape[:2]) // 512)
    return image[::stride, ::stride].float()


def _ground_level(image: Tensor) -> float:
    """Returns the grey level to flatten onto: white, unless most of the cut-out is pale."""
    sample = _subsample(image)
    alpha, is_pale = sample[..., -1], sample[..., :-1].amin(-1) > 0.85
    return _BLACK if (alpha * is_pale).sum() > alpha.sum() / 2 else _WHITE


def _flattened(image: Tensor, ground: float) -> Tensor:
    """Returns the RGBA image composited over that grey level."""
    return (image[..., :3] - ground).mul_(image[..., 3:]).add_(ground)


def on_plain_ground(images: Tensor, like: Tensor | None = None) -> Tensor:
    """Returns the images with cut-outs as RGB on white or black, or as they are if none is one.

    If they are edits of `like`, they get the same ground as it does.
    """
    if not is_cut_out(images):
        return images
    reference = like[0] if like is not None and is_cut_out(like) else None
    flat = [
        _flattened(image, _ground_level(image if reference is None else reference))
        if is_cut_out(image)
        else image[..., :3]
        for image in images
    ]
    return flat[0][None] if len(flat) == 1 else torch.stack(flat)


def _drift_of_ground(source: Tensor, edited: Tensor, ground: float) -> Tensor:
    """Returns the RGB tint that the editor gave the empty ground.

    It is zero for anything stronger than a tint, which is a background that was asked for.
    """
    empty = _subsample(edited)[_subsample(source)[..., 3] < 0.02]
    drift = empty.median(0).values - ground if len(empty) else empty.new_zeros(3)
    return drift if drift.abs().max() < 2 * _MIN_NEW_CONTRAST else torch.zeros_like(drift)


def _clear_removed(source: Tensor, edited: Tensor, ground: Tensor, result: Tensor) -> None:
    """Makes `result` transparent where the edit became ground that joins the ground around it."""
    from scipy import ndimage

    def shows_ground(image: Tensor) -> Tensor:
        distances = ((rows[..., :3] - ground).abs().amax(-1) for rows in image.split(_ROWS_AT_ONCE))
        return torch.cat([distance < _MIN_NEW_CONTRAST for distance in distances])

    outside = (source[..., 3] < _MIN_VISIBLE_ALPHA).cpu().numpy()
    emptied = (shows_ground(edited) & ~shows_ground(source)).cpu().numpy()
    gone = ndimage.binary_propagation(outside, mask=outside | emptied) & emptied
    result[..., 3][torch.from_numpy(gone).to(result.device)] = 0


def _cut_out_again(source: Tensor, edited: Tensor, result: Tensor, clears: bool) -> None:
    """Writes the edit into `result` as RGBA, opaque where the source was or something was drawn."""
    ground = _ground_level(source)
    drift = _drift_of_ground(source, edited, ground)
    parts = (tensor.split(_ROWS_AT_ONCE) for tensor in (source, edited, result))
    for before, after, out in zip(*parts, strict=True):
        change = after - _flattened(before, ground)
        off_source = torch.minimum(change.abs(), (change - drift).abs()).amax(-1, keepdim=True)
        off_ground = (after - ground - drift).abs().amax(-1, keepdim=True)
        added_alpha = (torch.minimum(off_source, off_ground) / _MIN_NEW_CONTRAST - 1).clamp(0, 1)
        alpha = torch.maximum(before[..., 3:], added_alpha)
        colour = ((after - ground) / alpha.clamp(min=1e-3) + ground).clamp(0, 1)
        is_untouched = (change.abs().amax(-1, keepdim=True) < 1e-5) | (alpha == 0)
        out[..., :3], out[..., 3:] = torch.where(is_untouched, before[..., :3], colour), alpha
    if clears:
        _clear_removed(source, edited, ground + drift, result)


def with_alpha_of(sources: Tensor, images: Tensor, clears: bool = False) -> Tensor:
    """Returns RGB edits with their sources' alpha, made opaque wherever something new was drawn.

    With `clears`, things may have been removed, so what turned into the ground becomes transparent.
    Without it, a thing that turned white stays white.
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
