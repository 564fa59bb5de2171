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


class _Inert:
    """Stands in for each class that a training checkpoint mentions, so that none is imported."""

    def __init__(self, *arguments: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


def _unpickle(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not a whole PyTorch archive")
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stand_ins: list[Any] = [(type("Inert", (_Inert,), {}), name) for name in names]
    with torch.serialization.safe_globals(stand_ins):
        # Mapped, so optimizer state is never read from disk.
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)


def _tensors(content: Any) -> Weights:
    if not isinstance(content, Mapping):
        return {}
    return {str(name): value for name, value in content.items() if isinstance(value, Tensor)}


def _with_ema(weights: Weights) -> Weights:
    """Latent Diffusion files each average under its parameter's name, with the dots removed."""
    network = {name: t for name, t in weights.items() if not name.startswith("model_ema.")}
    averaged = {
        name: "model_ema." + name.removeprefix("model.").replace(".", "")
        for name in network
        if name.startswith("model.")
    }
    if not any(name in weights for name in averaged.values()):
        return network
    require_all(averaged.values(), weights)
    return network | {name: weights[average] for name, average in averaged.items()}


def read_weights(path: Path) -> Weights:
    """The weights to sample with: the moving average, where the file has one."""
    try:
        content = (
            load_file(path) if path.suffix.lower() in (".safetensors", ".sft") else _unpickle(path)
        )
    except Exception as error:
        cause = "it holds more than tensors" if "eights only" in str(error) else str(error)[:200]
        raise ValueError(
            f"{path.name} can't be read ({cause}). It may be cut short or no checkpoint at all. "
            "Download the PixEdit or AURORA file again."
        ) from None
    nests = ("state_dict_ema", "state_dict") if isinstance(content, Mapping) else ()
    found = [*(_tensors(content.get(nest)) for nest in nests), _tensors(content)]
    return _with_ema(next(filter(None, found), {}))


def require_all(needed: Iterable[str], found: Iterable[str]) -> None:
    if missing := sorted(set(needed) - set(found)):
        raise ValueError(
            f"The file lacks {len(missing)} of the tensors that the editor needs, such as "
            f"{missing[0]}. Download it again."
        )


@contextmanager
def explaining_shapes() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "size mismatch" not in str(error):
            raise
        first = next(line for line in str(error).splitlines() if "size mismatch" in line)
        raise ValueError(f"The file has a misshapen tensor: {first.strip()}") from None
