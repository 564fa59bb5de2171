"""Puts a network that ComfyUI did not build under ComfyUI's memory manager."""

import torch
from comfy import model_management
from comfy.model_patcher import ModelPatcher
from torch import nn

GIB = 2**30


def preferred_dtype(device: torch.device) -> torch.dtype:
    if model_management.should_use_bf16(device):
        return torch.bfloat16
    return torch.float16 if model_management.should_use_fp16(device) else torch.float32


class Resident:
    """Moves to its device when used, and off it whenever ComfyUI needs the room."""

    def __init__(
        self, networks: list[nn.Module], device: torch.device, offload: torch.device
    ) -> None:
        self.device = device
        # The patcher assigns `.device`, which is read-only on transformers' models.
        self.patcher = ModelPatcher(nn.ModuleList(networks).eval(), device, offload)

    def load(self, working_memory: int = GIB) -> None:
        # Foreign layers can't stream their weights, so a partial load would fail.
        model_management.load_models_gpu([self.patcher], working_memory, force_full_load=True)


def auxiliary_devices() -> tuple[torch.device, torch.device]:
    """Where planners and scorers run and rest: with the text encoders, so --lowvram holds."""
    return model_management.text_encoder_device(), model_management.text_encoder_offload_device()
