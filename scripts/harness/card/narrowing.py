"""Narrows the networks whose sizes the host fixes. Their layouts and code stay the host's."""

import json
from pathlib import Path
from typing import Any

import torch
from comfy import model_detection, sd, sd1_clip, supported_models
from comfy.ldm.modules.diffusionmodules import model as autoencoder
from comfy.text_encoders import llama, qwen3vl, qwen_vl

from .patching import around, force

# Of the Qwen text encoders.
WIDTH = 64
_DENOISERS: dict[str, dict[str, Any]] = {
    "ZImage": {"dim": 256, "n_heads": 2, "n_kv_heads": 2},
    "QwenImage": {"num_attention_heads": 2, "joint_attention_dim": WIDTH},
    "Flux": {"num_heads": 1},
    "LongCatImage": {"context_in_dim": WIDTH},
    "MageFlow": {"num_attention_heads": 1, "joint_attention_dim": WIDTH},
    "JoyImage": {"text_dim": WIDTH},
    "Boogu": {"num_attention_heads": 1, "num_kv_heads": 1},
    "Omnigen2": {"hidden_size": 120, "num_attention_heads": 1, "num_kv_heads": 1}
    | {"num_layers": 1, "text_feat_dim": WIDTH},
    "HiDream": {"num_attention_heads": 1, "num_layers": 1, "num_single_layers": 1}
    | {"llama_layers": [0, 1]},
    "HiDreamO1": {
        "text_config_overrides": {"hidden_size": WIDTH, "intermediate_size": WIDTH}
        | {"num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1},
        "vision_config_overrides": {"hidden_size": WIDTH, "intermediate_size": WIDTH}
        | {"num_heads": 1, "depth": 1},
    },
}
# The host tells a text encoder by these. For a key that a file has, a key and the size to show.
_LANDMARKS = {
    "model.layers.0.self_attn.q_norm.weight": (
        "model.layers.0.post_attention_layernorm.weight",
        2560,
    ),
    "model.visual.merger.linear_fc2.weight": ("model.visual.merger.linear_fc2.weight", 2560),
    "model.lm_head.weight": ("model.visual.merger.linear_fc2.weight", 4096),
    "encoder.block.0.layer.1.DenseReluDense.wi_1.weight": (
        "encoder.block.23.layer.1.DenseReluDense.wi_1.weight",
        10240,
    ),
}


def _narrow_language_models() -> None:
    narrow = {"hidden_size": WIDTH, "intermediate_size": WIDTH}
    # Klein reads layer 27, so this one keeps its depth.
    force(llama.Qwen3_4BConfig, **narrow, num_attention_heads=1, num_key_value_heads=1)
    for name in ("qwen3vl_4b", "qwen3vl_8b"):
        heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
        force(qwen3vl.QWEN3VL_CONFIGS[name], **narrow, **heads, num_hidden_layers=3)
        vision = {"num_heads": 1, "depth": 2, "deepstack_visual_indexes": [0]}
        qwen3vl.QWEN3VL_VISION[name] = narrow | vision
    force(llama.Qwen25_3BConfig, **narrow, num_attention_heads=2, num_hidden_layers=2)
    force(llama.Qwen25_7BVLI_Config, **narrow, num_attention_heads=4, num_hidden_layers=2)
    force(qwen_vl.Qwen2VLVisionTransformer, **narrow, num_heads=2, num_layers=2)


def _shallow_clip(own: Any, *given: Any, textmodel_json_config: Any = None, **named: Any) -> None:
    """CLIP-L and T5 keep their widths."""
    config = textmodel_json_config
    if not isinstance(config, dict):
        file = config or Path(sd1_clip.__file__).with_name("sd1_clip_config.json")
        config = json.loads(Path(file).read_text())
        is_t5 = "d_ff" in config
        config |= (
            {"num_layers": 1, "d_ff": 64, "num_heads": 2}
            if is_t5
            else {"num_hidden_layers": 3, "intermediate_size": 64}
        )
    own(*given, textmodel_json_config=config, **named)


def _detect_text_encoder(own: Any, weights: dict[str, Any]) -> Any:
    shown = {key: torch.empty(size) for had, (key, size) in _LANDMARKS.items() if had in weights}
    return own(weights | shown)


def _at_full_width(weights: dict[str, Any], prefix: str) -> dict[str, Any]:
    """The host tells some networks by a width that ours lack."""
    shapes = {name.removeprefix(prefix): tuple(own.shape) for name, own in weights.items()}
    shown: dict[str, tuple[int, ...]] = {}
    if "cap_embedder.1.weight" in shapes:
        shown["cap_embedder.1.weight"] = 3840, WIDTH
    if shapes.get("proj_out.weight") == (128, 128):
        shown["txt_norm.weight"] = (2560,)
    if shapes.get("txt_in.weight") == (128, WIDTH) and "txt_norm.weight" not in shapes:
        shown["txt_in.weight"] = 128, 3584
    return weights | {prefix + name: torch.empty(shape) for name, shape in shown.items()}


def _detect_denoiser(
    own: Any, weights: dict[str, Any], prefix: str, *given: Any, **named: Any
) -> Any:
    config = own(_at_full_width(weights, prefix), prefix, *given, **named)
    if not config and f"{prefix}label_emb.0.0.weight" in weights:  # It is told by its size alone.
        return supported_models.SDXL(model_detection.detect_unet_config(weights, prefix))
    if config:
        config.unet_config |= _DENOISERS.get(type(config).__name__, {})
    return config


def narrow_the_host() -> None:
    _narrow_language_models()
    for half in (autoencoder.Encoder, autoencoder.Decoder):
        force(half, ch=32)
    around(sd1_clip.SDClipModel, "__init__")(_shallow_clip)
    around(sd, "detect_te_model")(_detect_text_encoder)
    around(model_detection, "model_config_from_unet")(_detect_denoiser)
