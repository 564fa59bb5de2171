"""Loads the card into torch, and has a ComfyUI that was started with --cpu take it for a GPU."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from comfy import model_management, samplers

from .building import library
from .patching import around

GIB = 2**30
# What a desktop and the CUDA context take.
_OVERHEAD = 0.8 * GIB


def _always(answer: Any) -> Callable[..., Any]:
    return lambda *given, **named: answer


def _register() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(library()))
    for counter in (loaded.card_held, loaded.card_moved_on, loaded.card_moved_off):
        counter.restype = ctypes.c_int64
    loaded.card_set_ballast_size.argtypes = [ctypes.c_int64]
    torch.utils.backend_registration.rename_privateuse1_backend("card")
    module = SimpleNamespace(
        is_available=_always(True),
        is_initialized=_always(True),
        current_device=_always(0),
        device_count=_always(1),
        _is_in_bad_fork=_always(False),
        manual_seed_all=_always(None),
        synchronize=_always(None),
        get_amp_supported_dtype=_always([torch.float16, torch.bfloat16]),
    )
    torch._register_device_module("card", module)  # type: ignore[arg-type]
    return loaded


counters = _register()
DEVICE = torch.device("card", 0)
_HOSTS_OWN = model_management.get_total_memory, model_management.get_free_memory


def _sample_in_float32(
    own: Any, guider: Any, noise: torch.Tensor, latent: torch.Tensor, *more: Any, **named: Any
) -> Any:
    return own(guider, noise.float(), latent.float(), *more, **named)


# A host that has half-precision intermediates does this itself.
if not hasattr(model_management, "intermediate_dtype"):
    around(samplers.CFGGuider, "outer_sample")(_sample_in_float32)


@dataclass(frozen=True)
class Card:
    gigabytes: float = 12
    # The precisions that it computes in, beside float32.
    precisions: tuple[str, ...] = ("bf16", "fp16")
    # As the host's flags of these names.
    gpu_only: bool = False
    fp16_intermediates: bool = False
    lowvram: bool = False
    novram: bool = False

    @property
    def room(self) -> int:
        return int(self.gigabytes * GIB - _OVERHEAD)

    def _computes_in(self, precision: str) -> Callable[..., bool]:
        def answer(device: Any = None, *more: Any, **named: Any) -> bool:
            return precision in self.precisions and not model_management.is_device_cpu(device)

        return answer

    def plug_in(self) -> None:
        host, (total, free) = model_management, _HOSTS_OWN
        host.get_torch_device = _always(DEVICE)
        host.get_total_memory = _for_the_card(total, lambda: self.room)
        host.get_free_memory = _for_the_card(free, lambda: self.room - counters.card_held())
        host.should_use_fp16, host.should_use_bf16 = map(self._computes_in, ("fp16", "bf16"))
        host.intermediate_dtype = _always(
            torch.float16 if self.fp16_intermediates else torch.float32
        )
        host.args.gpu_only, host.args.lowvram, host.args.novram = (
            self.gpu_only,
            self.lowvram,
            self.novram,
        )
        flags = {"HIGH_VRAM": self.gpu_only, "NO_VRAM": self.novram, "LOW_VRAM": self.lowvram}
        host.vram_state = host.VRAMState[next(filter(flags.get, flags), "NORMAL_VRAM")]
        # As on NVIDIA, but with no pinned memory.
        host.MIN_WEIGHT_MEMORY_RATIO = 0.0
        host.pytorch_attention_flash_attention = _always(True)
        host.device_supports_non_blocking = _always(False)


def _for_the_card(hosts_own: Callable[..., Any], amount: Callable[[], int]) -> Callable[..., Any]:
    def answer(dev: Any = None, *torchs_too: bool, **named: bool) -> Any:
        if dev is not None and dev.type != DEVICE.type:
            return hosts_own(dev, *torchs_too, **named)
        return (amount(), 0) if any([*torchs_too, *named.values()]) else amount()

    return answer
