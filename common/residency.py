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
    """Returns the first of bfloat16, float16 and float32 that the host would use on the device."""
    if model_management.should_use_bf16(device):
        return torch.bfloat16
    return torch.float16 if model_management.should_use_fp16(device) else torch.float32


def judges_dtype(device: torch.device) -> torch.dtype:
    """Returns float16 if the host would use it on the device, and otherwise float32.

    It is never bfloat16, whose rounding moves a score by as much as the differences to be measured.
    """
    return torch.float16 if model_management.should_use_fp16(device) else torch.float32


def auxiliary_devices() -> tuple[torch.device, torch.device]:
    """Returns the load and offload devices for judges: the text encoders', but for two cases."""
    load_device = model_management.text_encoder_device()
    offload_device = model_management.text_encoder_offload_device()
    if args.lowvram or args.novram:  # With dynamic VRAM the host keeps its encoders on the GPU.
        return torch.device("cpu"), offload_device
    # Apple's GPU costs no RAM.
    if model_management.vram_state == model_management.VRAMState.SHARED:
        return model_management.get_torch_device(), offload_device
    return load_device, offload_device


def enable_weight_streaming(network: nn.Module) -> None:
    """Turns untied linear layers into the host's, which move and cast a weight as it is used."""
    if not (streaming_class := compat.STREAMING_LAYER.find()):
        return
    use_counts = Counter(
        id(weight) for _, weight in network.named_parameters(remove_duplicate=False)
    )
    for layer in network.modules():
        if type(layer) is nn.Linear and use_counts[id(layer.weight)] == 1:
            layer.__class__ = streaming_class


def _can_stream(layer: nn.Module) -> bool:
    return isinstance(layer, compat.STREAMING_LAYER.find() or ())


def fixed_layers(network: nn.Module) -> list[nn.Module]:
    """Returns the layers that hold tensors and can't stream them."""
    return [
        layer for layer in network.modules() if not _can_stream(layer) and _direct_tensors(layer)
    ]


def _direct_tensors(layer: nn.Module) -> list[torch.Tensor]:
    return [*layer.parameters(recurse=False), *layer.buffers(recurse=False)]


def convert_layers(layers: list[nn.Module], target: torch.device | torch.dtype) -> None:
    """Moves or casts the layers' tensors, but not their children's.

    It works in place, so that tied weights stay tied.
    """
    for tensor in (tensor for layer in layers for tensor in _direct_tensors(layer)):
        if isinstance(target, torch.device) or tensor.is_floating_point():
            tensor.data = tensor.data.to(target)


class Resident:
    """Networks that move to their device when used, and off it when ComfyUI needs the room."""

    def __init__(
        self, networks: list[nn.Module], device: torch.device, offload: torch.device
    ) -> None:
        self.device = device
        # The patcher assigns `.device`, which is read-only on transformers' models.
        module = nn.ModuleList(networks).eval()
        self.patcher = ModelPatcher(module, device, offload)
        self._fixed_layers = fixed_layers(module)
        self._has_streaming_layers = any(map(_can_stream, module.modules()))

    def load(self, working_memory: int = GIB) -> None:
        """Moves the networks to their device, with that many bytes left free to work in."""
        model_management.load_models_gpu(
            [self.patcher], working_memory, force_full_load=not self._has_streaming_layers
        )
        # Short of room, the host leaves out layers that can't fetch their own weights.
        convert_layers(self._fixed_layers, self.device)
