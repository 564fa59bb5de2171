"""InstructPix2Pix with random weights, as a diffusers pipeline and as a single-file checkpoint."""

from typing import Any

import torch
from torch import Tensor

from ..harness.server import host_folder

# ComfyUI recognises SD 1.5 by its width and its context, so a smaller one has fewer layers.
_SMALL: dict[str, Any] = {
    "block_out_channels": (320, 320),
    "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
    "up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"),
    "layers_per_block": 1,
}


def pipeline(seed: int, full_size: bool = False) -> Any:
    import diffusers
    import transformers

    torch.manual_seed(seed)
    layers = {} if full_size else _SMALL
    unet = diffusers.UNet2DConditionModel(in_channels=8, cross_attention_dim=768, **layers)
    vae = diffusers.AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
    )
    clip_l = transformers.CLIPTextConfig(
        hidden_size=768, intermediate_size=3072, num_attention_heads=12
    )
    words = host_folder() / "comfy" / "sd1_tokenizer"
    betas = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
    built = diffusers.StableDiffusionInstructPix2PixPipeline(
        vae.eval(),
        transformers.CLIPTextModel(clip_l).eval(),
        transformers.CLIPTokenizer.from_pretrained(words, model_max_length=77),
        unet.eval(),
        diffusers.EulerAncestralDiscreteScheduler(**betas),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )
    built.set_progress_bar_config(disable=True)
    return built


def checkpoint(built: Any) -> dict[str, Tensor]:
    """The same weights under Latent Diffusion's names."""
    from comfy import diffusers_convert, utils

    layout = built.unet.config
    attends = [int("Attn" in block) for block in layout.down_block_types]
    shape = {
        "num_res_blocks": [layout.layers_per_block] * len(attends),
        "channel_mult": layout.block_out_channels,
        "transformer_depth": [a for a in attends for _ in range(layout.layers_per_block)],
        "transformer_depth_output": [
            a for a in attends for _ in range(layout.layers_per_block + 1)
        ],
        "transformer_depth_middle": 1,
    }
    names = utils.unet_to_diffusers(shape)
    text = {k.removeprefix("text_model."): t for k, t in built.text_encoder.state_dict().items()}
    parts = {
        "model.diffusion_model.": {names[k]: t for k, t in built.unet.state_dict().items()},
        "first_stage_model.": diffusers_convert.convert_vae_state_dict(built.vae.state_dict()),
        "cond_stage_model.transformer.text_model.": text,
    }
    return {lead + k: t.contiguous() for lead, part in parts.items() for k, t in part.items()}
