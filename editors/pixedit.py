"""PixEdit: PixArt-Σ with the source latent as four more input channels."""

from functools import cached_property
from typing import Any

import torch
from comfy import model_base, model_management, model_sampling, supported_models
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ..common.prompt_syntax import as_plain_text
from .checkpoints import Weights, explain_shape_errors, require_tensors
from .conditioning import Conditioning
from .native import NativeEditor

MAX_TOKENS = 300
# The host's tokens are pairs of an id and a weight.
_END_TOKEN = (1, 1.0)
_PAD_TOKEN = (0, 1.0)


class FractionalTimesteps(model_sampling.ModelSamplingDiscrete, model_sampling.EPS):
    def timestep(self, sigma: Tensor) -> Tensor:
        """Returns the inverse of `sigma`, unrounded as in PixEdit's sampler. The host rounds."""
        table = self.log_sigmas.to(sigma.device)
        above = torch.searchsorted(table, sigma.log()).clamp(1, len(table) - 1)
        fraction = (sigma.log() - table[above - 1]) / (table[above] - table[above - 1])
        return torch.as_tensor(above - 1 + fraction.clamp(0, 1))


class PixEditModel(model_base.IP2P, model_base.PixArt):
    def __init__(self, config: Any, device: torch.device) -> None:
        super().__init__(config, device=device)
        self.model_sampling = FractionalTimesteps(config)
        # Only the input widens: the network still predicts four channels of noise.
        patch_embedder = self.diffusion_model.x_embedder
        dtype, width = self.get_dtype(), patch_embedder.proj.out_channels
        patch_embedder.proj = type(patch_embedder.proj)(8, width, 2, 2, dtype=dtype, device=device)

    def process_ip2p_image_in(self, source: Tensor) -> Tensor:
        return source  # It was trained on unscaled source latents.


def load_network(weights: Weights) -> Any:
    """Returns PixEdit's network with these weights, in a ModelPatcher."""
    depth = 1 + max(int(name.split(".")[1]) for name in weights if name.startswith("blocks."))
    layout = {"depth": depth, "model_max_length": MAX_TOKENS, "micro_condition": False}
    config = supported_models.PixArtSigma({"image_model": "pixart_sigma", **layout})
    device, offload = model_management.get_torch_device(), model_management.unet_offload_device()
    parameter_count = sum(tensor.numel() for tensor in weights.values())
    dtypes = config.supported_inference_dtypes
    dtype = model_management.unet_dtype(model_params=parameter_count, supported_dtypes=dtypes)
    config.set_inference_dtype(dtype, model_management.unet_manual_cast(dtype, device, dtypes))
    model = PixEditModel(config, offload).eval()
    with explain_shape_errors():
        missing, _ = model.diffusion_model.load_state_dict(weights, strict=False)
    require_tensors(set(missing) - {"y_embedder.y_embedding"}, ())
    # With dynamic VRAM, the host's layers keep the file's precision.
    model.diffusion_model.to(dtype)
    return ModelPatcher(model, device, offload)


class PixEdit(NativeEditor):
    def __post_init__(self) -> None:
        if (encoders := list(self.clip.tokenize(""))) != ["t5xxl"]:
            raise ValueError(
                f"PixEdit needs T5-XXL alone, but the clip input holds: {', '.join(encoders)}. "
                "Load T5-XXL with Load CLIP, with its type set to pixart."
            )
        super().__post_init__()

    @cached_property
    def end_and_padding(self) -> Tensor:
        """Returns T5's embeddings of the empty text: its end token, and then one padding token.

        T5 attends only to the end token here, so all padding tokens come out alike.
        """
        masked = self.clip.clone()
        masked.patcher.add_object_patch("t5xxl.enable_attention_masks", True)
        return torch.as_tensor(masked.encode_from_tokens({"t5xxl": [[_END_TOKEN, _PAD_TOKEN]]}))

    def denoise(self, noise: Tensor, *arguments: Any) -> Any:
        if noise.shape[-1] <= 32:  # The host would scale its positions by zero.
            raise ValueError("PixEdit needs a resolution above 256. It was trained at 512.")
        return super().denoise(noise, *arguments)

    def encode(self, instruction: str) -> tuple[Conditioning, Conditioning]:
        (tokens,) = self.clip.tokenize(as_plain_text(instruction))["t5xxl"]
        word_tokens = [token for token in tokens if token not in (_END_TOKEN, _PAD_TOKEN)]
        text = self.clip.encode_from_tokens(
            {"t5xxl": [[*word_tokens[: MAX_TOKENS - 1], _END_TOKEN]]}
        )
        # The authors cut the padded empty text to the instruction's own length.
        empty = self.end_and_padding[:, [0] + [1] * (text.shape[1] - 1)]
        return [[text, {}]], [[empty, {}]]
