"""Small random models in the real layouts, under the released files' names. The host must be narrowed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from comfy import sd1_clip, sdxl_clip, supported_models
from comfy.ldm.wan.vae import WanVAE
from comfy.text_encoders import flux, llama, qwen3vl
from safetensors.torch import save_file

from .narrowing import WIDTH
from .random_weights import (
    HALF,
    Weights,
    autoencoder,
    denoiser,
    language_model,
    random_tensor,
    scaled_fp8,
    weights_of,
)
from .small_editors import other_editors


def _flux() -> Iterator[tuple[str, Weights]]:
    blocks = {"double_blocks.0.img_attn.norm.key_norm.scale": (1,), "single_blocks.0.x": (1,)}
    klein = denoiser(
        {
            **blocks,
            "double_stream_modulation_img.lin.weight": (1,),
            "img_in.weight": (256, 128),
            "txt_in.weight": (256, 3 * WIDTH),
        }
    )
    yield (
        "diffusion_models/flux-2-klein-4b-fp8",
        scaled_fp8(klein, lambda name: "_blocks." in name),
    )
    for name in ("flux-2-klein-base-4b-fp8", "flux-2-klein-9b-kv-fp8", "my_mix"):
        yield f"diffusion_models/{name}", klein
    yield "vae/flux2-vae", autoencoder(32, batch_norm_latent=True)
    conditioned = {"guidance_in.in_layer.weight": (1,), "vector_in.in_layer.weight": (128, 768)}
    kontext = denoiser(
        {**blocks, **conditioned, "img_in.weight": (128, 64), "txt_in.weight": (128, 4096)}
    )
    yield "diffusion_models/flux1-dev-kontext", kontext
    wide_input = random_tensor("img_in.weight", torch.Size((128, 384))).to(HALF)
    yield "diffusion_models/flux1-fill-dev", kontext | {"img_in.weight": wide_input}
    yield "text_encoders/clip_l", weights_of(sd1_clip.SDClipModel(dtype=HALF).transformer)
    yield "text_encoders/t5xxl_fp16", weights_of(flux.FluxClipModel(dtype=HALF).t5xxl.transformer)


def _z_image() -> Iterator[tuple[str, Weights]]:
    keys = (
        "cap_embedder.1.weight",
        "noise_refiner.0.attention.k_norm.weight",
        "layers.0.x",
        "cap_pad_token",
    )
    yield "diffusion_models/z_image_turbo_int8_convrot", denoiser(dict.fromkeys(keys, (1,)))
    yield (
        "vae/ae",
        {name: own for name, own in autoencoder(16).items() if "quant_conv" not in name},
    )
    yield (
        "text_encoders/qwen_3_4b_fp8_mixed",
        scaled_fp8(language_model(llama.Qwen3_4B), lambda name: "mlp" in name),
    )


def _qwen_edit() -> Iterator[tuple[str, Weights]]:
    network = denoiser(
        {"txt_norm.weight": (WIDTH,), "img_in.weight": (256, 64), "transformer_blocks.0.x": (1,)}
    )
    yield (
        "diffusion_models/qwen_image_edit_2509_fp8_e4m3fn",
        {name: own.to(torch.float8_e4m3fn) for name, own in network.items()},
    )
    for name in (
        "qwen_image_edit_2511_bf16",
        "qwen_image_edit_fp8_e4m3fn",
        "FireRed-Image-Edit-1.1",
    ):
        yield f"diffusion_models/{name}", network
    shapes = {"down": torch.Size((4, 256)), "up": torch.Size((256, 4))}
    lora = {
        f"transformer_blocks.0.attn.to_q.lora_{side}.weight": random_tensor(side, shape)
        for side, shape in shapes.items()
    }
    yield "loras/Qwen-Image-Edit-2509-Lightning-4steps-V1.0-bf16", lora
    yield "text_encoders/qwen_2.5_vl_7b_fp8_scaled", language_model(llama.Qwen25_7BVLI)
    yield (
        "vae/qwen_image_vae",
        weights_of(WanVAE(dim=8, z_dim=16, temperal_downsample=[False, True, True])),
    )


def _sdxl_unet(channels: int) -> tuple[Any, Weights]:
    layout = {
        **supported_models.SDXL.unet_config,
        "image_size": 32,
        "in_channels": channels,
        "out_channels": 4,
        "model_channels": 64,
        "channel_mult": [1, 1, 2],
        "num_res_blocks": [2, 2, 2],
        "num_classes": "sequential",
        "transformer_depth": [0, 0, 1, 1, 1, 1],
        "transformer_depth_middle": 1,
        "transformer_depth_output": [0, 0, 0, 1, 1, 1, 1, 1, 1],
        "use_spatial_transformer": True,
        "legacy": False,
    }
    config = supported_models.SDXL(layout)
    config.set_inference_dtype(HALF, None)
    return config, weights_of(config.get_model({}).diffusion_model)


def _sdxl() -> Iterator[tuple[str, Weights]]:
    config, unet = _sdxl_unet(4)
    texts = weights_of(sdxl_clip.SDXLClipModel(dtype=HALF))
    yield (
        "checkpoints/sd_xl_base_1.0",
        config.process_unet_state_dict_for_saving(unet)
        | config.process_clip_state_dict_for_saving(texts)
        | config.process_vae_state_dict_for_saving(autoencoder(4)),
    )
    yield "diffusion_models/sdxl_inpainting", _sdxl_unet(9)[1]


def _judge() -> Iterator[tuple[str, Weights]]:
    weights = language_model(qwen3vl._make_qwen3vl_model("qwen3vl_4b"))
    # Logits as spread as a trained model's, so that a wrong position would show.
    weights["model.embed_tokens.weight"] *= 3
    named = {
        f"model.{name}" if name.startswith("visual.") else name: own
        for name, own in weights.items()
    }
    yield (
        "text_encoders/qwen3vl_4b_fp8_scaled",
        scaled_fp8(named, lambda name: ".layers." in name and "mlp" in name),
    )


@torch.no_grad()
def write_small_files(models: Path) -> None:
    torch.manual_seed(0)
    for family in (_flux, _z_image, _qwen_edit, _sdxl, _judge, other_editors):
        for name, weights in family():
            file = models / f"{name}.safetensors"
            file.parent.mkdir(parents=True, exist_ok=True)
            save_file({key: own.contiguous() for key, own in weights.items()}, file)
