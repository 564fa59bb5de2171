"""Puts a network that ComfyUI did not build under ComfyUI's memory manager."""

from collections import Counter

import torch
from comfy import model_management
from comfy.cli_args import args
from comfy.model_patcher import ModelPatcher
from torch import nn

from . import compat

GIB = 2**30


def preferred_dtype(device: torch.device) -> torch.dtype:
    if model_management.should_use_bf16(device):
        return torch.bfloat16
    return torch.float16 if model_management.should_use_fp16(device) else torch.float32


def judges_dtype(device: torch.device) -> torch.dtype:
    """Never bfloat16, in which a score moves by as much as the differences that it must tell."""
    return torch.float16 if model_management.should_use_fp16(device) else torch.float32


def auxiliary_devices() -> tuple[torch.device, torch.device]:
    """Where judges run and rest: with the text encoders, but for two cases."""
    running, resting = (
        model_management.text_encoder_device(),
        model_management.text_encoder_offload_device(),
    )
    if args.lowvram or args.novram:  # With dynamic VRAM the host keeps its own on the card.
        return torch.device("cpu"), resting
    if (
        model_management.vram_state == model_management.VRAMState.SHARED
    ):  # Apple's GPU costs no RAM.
        return model_management.get_torch_device(), resting
    return running, resting


def let_stream(network: nn.Module) -> None:
    """Makes its linear layers the host's, which fetch a weight that is elsewhere or in less precision."""
    if not (streaming := compat.STREAMING_LAYER.find()):
        return
    uses = Counter(id(weight) for _, weight in network.named_parameters(remove_duplicate=False))
    for layer in network.modules():
        if type(layer) is nn.Linear and uses[id(layer.weight)] == 1:
            layer.__class__ = streaming


def _streams(layer: nn.Module) -> bool:
    return isinstance(layer, compat.STREAMING_LAYER.find() or ())


def fixed_layers(network: nn.Module) -> list[nn.Module]:
    """Those that hold tensors and can't stream them."""
    return [layer for layer in network.modules() if not _streams(layer) and _own_tensors(layer)]


def _own_tensors(layer: nn.Module) -> list[torch.Tensor]:
    return [*layer.parameters(recurse=False), *layer.buffers(recurse=False)]


def convert(layers: list[nn.Module], target: torch.device | torch.dtype) -> None:
    """Without their children. In place, so that tied weights stay tied."""
    for tensor in (tensor for layer in layers for tensor in _own_tensors(layer)):
        if isinstance(target, torch.device) or tensor.is_floating_point():
            tensor.data = tensor.data.to(target)


class Resident:
    """Moves to its device when used, and off it whenever ComfyUI needs the room."""

    def __init__(
        self, networks: list[nn.Module], device: torch.device, offload: torch.device
    ) -> None:
        self.device = device
        # The patcher assigns `.device`, which is read-only on transformers' models.
        whole = nn.ModuleList(networks).eval()
        self.patcher, self._fixed = ModelPatcher(whole, device, offload), fixed_layers(whole)
        self._streams = any(map(_streams, whole.modules()))

    def load(self, working_memory: int = GIB) -> None:
        model_management.load_models_gpu(
            [self.patcher], working_memory, force_full_load=not self._streams
        )
        # Short of room, the host leaves out layers that can't fetch their own weights.
        convert(self._fixed, self.device)
