"""Small random files for the editors that no template of ours uses."""

from collections.abc import Iterator

import torch
from comfy.text_encoders import llama, qwen3vl

from .narrowing import WIDTH
from .random_weights import Weights, denoiser, language_model, random_tensor

_FLUX = {"double_blocks.0.img_attn.norm.key_norm.scale": (1,), "single_blocks.0.x": (1,)}
# For each architecture, its files and the few keys by which the host tells it.
_DENOISERS: dict[tuple[str, ...], dict[str, tuple[int, ...]]] = {
    ("flux2_dev_fp8mixed", "my_other_mix"): {
        **_FLUX,
        "double_stream_modulation_img.lin.weight": (1,),
        "guidance_in.in_layer.weight": (1,),
        "img_in.weight": (256, 128),
        "txt_in.weight": (256, 3 * WIDTH),
    },
    ("longcat_image_edit_bf16",): {
        **_FLUX,
        "img_in.weight": (128, 64),
        "txt_in.weight": (128, WIDTH),
    },
    ("mage_flow_edit_bf16", "mage_flow_edit_turbo_bf16"): {
        "txt_norm.weight": (WIDTH,),
        "proj_out.weight": (128, 128),
        "transformer_blocks.0.x": (1,),
    },
    ("joyai_image_edit_int8_convrot",): {
        "double_blocks.0.attn.img_attn_qkv.weight": (1,),
        "double_blocks.0.attn.img_attn_q_norm.weight": (128,),
        "condition_embedder.time_embedder.linear_1.weight": (1,),
        "img_in.weight": (128, 16, 1, 2, 2),
    },
    ("boogu_image_edit_fp8_scaled",): {
        "double_stream_layers.0.img_instruct_attn.processor.img_to_q.weight": (1,),
        "single_stream_layers.0.x": (1,),
        "noise_refiner.0.x": (1,),
        "x_embedder.weight": (120, 64),
        "time_caption_embed.caption_embedder.0.weight": (WIDTH,),
    },
    ("omnigen2_fp16",): {"time_caption_embed.timestep_embedder.linear_1.bias": (1,)},
    ("hidream_e1_1_bf16", "hidream_e1_full_bf16"): {"caption_projection.0.linear.weight": (1,)},
    ("chrono_edit_14B_fp16",): {
        "head.modulation": (1, 2, 128),
        "head.head.weight": (64, 128),
        "blocks.0.ffn.0.weight": (128, 128),
        "patch_embedding.weight": (128, 36),
        "img_emb.proj.0.bias": (1,),
    },
    ("capybara_v0.1",): {
        **dict.fromkeys(["double_blocks.0.x", "cond_type_embedding.weight"], (1,)),
        "txt_in.individual_token_refiner.blocks.0.norm1.weight": (1,),
        "txt_in.input_embedder.weight": (128, 4096),
        "img_in.proj.weight": (128, 65, 1, 1, 1),
        "final_layer.linear.weight": (32, 128),
        "vision_in.proj.0.weight": (1152,),
    },
}
_O1: dict[str, tuple[int, ...]] = {
    "t_embedder1.mlp.0.weight": (1,),
    "x_embedder.proj1.weight": (1,),
}


def other_editors() -> Iterator[tuple[str, Weights]]:
    for names, landmarks in _DENOISERS.items():
        network = denoiser(landmarks)
        yield from ((f"diffusion_models/{name}", network) for name in names)
    network = {f"model.diffusion_model.{name}": own for name, own in denoiser(_O1).items()}
    yield "checkpoints/hidream_o1_image_bf16", network
    yield "checkpoints/hidream_o1_image_dev_fp8_scaled", network
    shapes = {"down": torch.Size((4, 256)), "up": torch.Size((256, 4))}
    layer = "diffusion_model.double_blocks.0.img_attn.proj"
    yield (
        "loras/Flux_2-Turbo-LoRA_comfyui",
        {f"{layer}.lora_{side}.weight": random_tensor(side, own) for side, own in shapes.items()},
    )
    yield "text_encoders/qwen_2.5_vl_fp16", language_model(llama.Qwen25_3B)
    seeing = language_model(qwen3vl._make_qwen3vl_model("qwen3vl_8b"))
    yield (
        "text_encoders/qwen3vl_8b_bf16",
        {
            f"model.{name}" if name.startswith("visual.") else name: own
            for name, own in seeing.items()
        },
    )
