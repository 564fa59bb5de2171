"""Reads the tensors of a released checkpoint, without running any code in it."""

import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

Weights = dict[str, Tensor]


class _Stub:
    """Stands in for each class that a training checkpoint mentions, so that none is imported."""

    def __init__(self, *arguments: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


def _unpickle(path: Path) -> Any:
    """Returns the content of a PyTorch archive, with a stub for each class that it mentions."""
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not a whole PyTorch archive")
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stubs: list[Any] = [(type("Inert", (_Stub,), {}), name) for name in names]
    with torch.serialization.safe_globals(stubs):
        # The file is memory-mapped, so optimizer state is never read from disk.
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)


def _tensors(content: Any) -> Weights:
    """Returns the tensors at the top level of `content`, by name."""
    if not isinstance(content, Mapping):
        return {}
    return {str(name): value for name, value in content.items() if isinstance(value, Tensor)}


def _with_ema(weights: Weights) -> Weights:
    """Returns the weights with each replaced by its moving average, if the file has those.

    Latent Diffusion stores each average under its parameter's name, with the dots removed.
    """
    network = {
        name: tensor for name, tensor in weights.items() if not name.startswith("model_ema.")
    }
    ema_names = {
        name: "model_ema." + name.removeprefix("model.").replace(".", "")
        for name in network
        if name.startswith("model.")
    }
    if not any(name in weights for name in ema_names.values()):
        return network
    require_tensors(ema_names.values(), weights)
    return network | {name: weights[ema_name] for name, ema_name in ema_names.items()}


def read_weights(path: Path) -> Weights:
    """Returns the weights to sample with: the moving average, where the file has one."""
    is_safetensors = path.suffix.lower() in (".safetensors", ".sft")
    try:
        content = load_file(path) if is_safetensors else _unpickle(path)
    except Exception as error:
        cause = "it holds more than tensors" if "eights only" in str(error) else str(error)[:200]
        raise ValueError(
            f"{path.name} can't be read ({cause}). It may be cut short or no checkpoint at all. "
            "Download the PixEdit or AURORA file again."
        ) from None
    keys = ("state_dict_ema", "state_dict") if isinstance(content, Mapping) else ()
    candidates = [*(_tensors(content.get(key)) for key in keys), _tensors(content)]
    return _with_ema(next(filter(None, candidates), {}))


def require_tensors(needed: Iterable[str], found: Iterable[str]) -> None:
    """Raises a ValueError if any of the `needed` tensor names is not among those `found`."""
    if missing := sorted(set(needed) - set(found)):
        raise ValueError(
            f"The file lacks {len(missing)} of the tensors that the editor needs, such as "
            f"{missing[0]}. Download it again."
        )


@contextmanager
def explain_shape_errors() -> Iterator[None]:
    """Turns torch's size mismatch error into a ValueError that names the first bad tensor."""
    try:
        yield
    except RuntimeError as error:
        if "size mismatch" not in str(error):
            raise
        first_mismatch = next(line for line in str(error).splitlines() if "size mismatch" in line)
        raise ValueError(f"The file has a misshapen tensor: {first_mismatch.strip()}") from None
