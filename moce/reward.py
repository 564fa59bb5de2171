"""ImageReward (Xu et al., 2023) as a concept scorer, built from transformers' two halves of BLIP."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchvision import transforms

from ..common.job import Job
from ..common.pixels.pictures import to_pil
from ..common.residency import Resident, auxiliary_devices

HUB_REWARD, _HUB_FILE = "THUDM/ImageReward", "ImageReward.pt"
_TOKENIZER = "google-bert/bert-base-uncased"
_SIDE_PX, _MAX_TOKENS, _HEAD_WIDTH = 224, 35, 64
# Of the raw rewards that its authors saw, so that a score is in standard deviations.
_REWARD_MEAN, _REWARD_DEVIATION = 0.16717362830052426, 1.0333394966054072
_PIXEL_MEAN = 0.48145466, 0.4578275, 0.40821073
_PIXEL_DEVIATION = 0.26862954, 0.26130258, 0.27577711
# From the file's names, which are timm's, to those of transformers.
_VISION_NAMES = {
    r"^cls_token": "embeddings.class_embedding",
    r"^pos_embed": "embeddings.position_embedding",
    r"^patch_embed\.proj": "embeddings.patch_embedding",
    r"^norm\.": "post_layernorm.",
    r"^blocks": "encoder.layers",
    r"\.norm(\d)": r".layer_norm\1",
    r"\.attn\.qkv": ".self_attn.qkv",
    r"\.attn\.proj": ".self_attn.projection",
}


def _under(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


def _sizes(weights: dict[str, Tensor], width: int) -> dict[str, Any]:
    """Returns the config values that both halves name alike."""
    layers = (int(number) for name in weights for number in re.findall(r"\.(\d+)\.", name))
    return {
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_hidden_layers": 1 + max(layers),
        "num_attention_heads": width // _HEAD_WIDTH,
    }


def _vision_half(weights: dict[str, Tensor]) -> nn.Module:
    from transformers import BlipVisionConfig, BlipVisionModel

    for old, new in _VISION_NAMES.items():
        weights = {re.sub(old, new, name): weight for name, weight in weights.items()}
    sizes = _sizes(weights, weights["post_layernorm.weight"].numel())
    config = BlipVisionConfig(**sizes, image_size=_SIDE_PX, layer_norm_eps=1e-6)
    network: nn.Module = BlipVisionModel(config)
    network.load_state_dict(weights)
    return network


def _text_half(weights: dict[str, Tensor]) -> nn.Module:
    from transformers import BlipTextConfig, BlipTextModel

    weights.pop("embeddings.position_ids", None)
    vocabulary, width = weights["embeddings.word_embeddings.weight"].shape
    seen_width = weights["encoder.layer.0.crossattention.self.key.weight"].shape[1]
    sizes = _sizes(weights, width)
    config = BlipTextConfig(**sizes, vocab_size=vocabulary, encoder_hidden_size=seen_width)
    network: nn.Module = BlipTextModel(config, add_pooling_layer=False)
    network.load_state_dict(weights)
    return network


def _head(weights: dict[str, Tensor]) -> nn.Module:
    """Returns the linear layers, between which the authors have no activation."""
    head = nn.Sequential()
    for number in sorted({int(name.partition(".")[0]) for name in weights}):
        layer_weights = _under(weights, f"{number}.")
        head.append(layer := nn.Linear(*layer_weights["weight"].shape[::-1]))
        layer.load_state_dict(layer_weights)
    return head


class RewardScorer:
    """Scores as people's preferences would, about -2.3 to 2. It has no threshold of its own."""

    gives_probabilities = False

    def __init__(self, source: str, threshold: float | None, tolerance: float) -> None:
        from huggingface_hub import hf_hub_download
        from transformers import AutoTokenizer

        self.threshold, self.tolerance = threshold, tolerance
        file = Path(hf_hub_download(HUB_REWARD, _HUB_FILE) if source == HUB_REWARD else source)
        try:
            weights = torch.load(file, "cpu", weights_only=True, mmap=True)
            self.vision = _vision_half(_under(weights, "blip.visual_encoder."))
            self.text = _text_half(_under(weights, "blip.text_encoder."))
            self.head = _head(_under(weights, "mlp.layers."))
        except Exception as error:  # Each kind of file fails in its own way.
            raise ValueError(f"{file.name} is not {_HUB_FILE}, from {HUB_REWARD}.") from error
        self.tokenizer = AutoTokenizer.from_pretrained(_TOKENIZER)
        self.resident = Resident(
            [part.eval() for part in (self.vision, self.text, self.head)], *auxiliary_devices()
        )
        self._pixels = transforms.Compose(
            [
                transforms.Resize(_SIDE_PX, transforms.InterpolationMode.BICUBIC),
                transforms.CenterCrop(_SIDE_PX),
                transforms.ToTensor(),
                transforms.Normalize(_PIXEL_MEAN, _PIXEL_DEVIATION),
            ]
        )

    def match(self, images: Tensor, texts: Sequence[str], job: Job) -> Tensor:
        self.resident.load()
        device, rows = self.resident.device, []
        options = {"padding": "max_length", "truncation": True, "max_length": _MAX_TOKENS}
        tokens = self.tokenizer(list(texts), **options, return_tensors="pt").to(device)
        for image in to_pil(images, max(images.shape[1:3])):
            job.stop_if_cancelled()
            seen = self.vision(self._pixels(image)[None].to(device)).last_hidden_state
            read = self.text(
                tokens.input_ids,
                tokens.attention_mask,
                encoder_hidden_states=seen.expand(len(texts), -1, -1),
            )
            rows.append(self.head(read.last_hidden_state[:, 0])[:, 0].cpu())
        return (torch.stack(rows) - _REWARD_MEAN) / _REWARD_DEVIATION
