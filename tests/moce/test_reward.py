"""ImageReward against its authors' own code, on formula-made weights in the released layout."""

import zlib

import numpy as np
import pytest
import torch

from grape_moce.common.job import Job
from grape_moce.moce.reward import RewardScorer

TEXTS = ["a tea cup", "Iced coke, in a glass " * 12]
# What image-reward 1.5 gives on transformers 4.30, with both halves cut to two layers.
EXPECTED = [-1.184706, -1.117811, -1.234637, -1.267656]


def fill(name, *shape):
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    is_gain = len(shape) == 1 and name.endswith("weight")
    return torch.tensor(
        1 + 0.1 * noise if is_gain else noise / np.sqrt(np.prod(shape[1:] or 100))
    ).float()


def released_layout(depth=2):
    def layer(name, *shape):
        return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}

    vision, text = "blip.visual_encoder", "blip.text_encoder"
    shapes = {f"{vision}.cls_token": (1, 1, 1024), f"{vision}.pos_embed": (1, 197, 1024)}
    shapes |= layer(f"{vision}.patch_embed.proj", 1024, 3, 16, 16) | layer(f"{vision}.norm", 1024)
    shapes[f"{text}.embeddings.word_embeddings.weight"] = 30524, 768
    shapes[f"{text}.embeddings.position_embeddings.weight"] = 512, 768
    shapes |= layer(f"{text}.embeddings.LayerNorm", 768) | layer("blip.vision_proj", 256, 1024)
    block = {
        "norm1": (1024,),
        "norm2": (1024,),
        "attn.qkv": (3072, 1024),
        "attn.proj": (1024, 1024),
    }
    block |= {"mlp.fc1": (4096, 1024), "mlp.fc2": (1024, 4096)}
    bert = {
        "intermediate.dense": (3072, 768),
        "output.dense": (768, 3072),
        "output.LayerNorm": (768,),
    }
    for kind, width in (("attention", 768), ("crossattention", 1024)):
        bert |= {f"{kind}.self.{part}": (768, width) for part in ("key", "value")}
        bert |= {f"{kind}.self.query": (768, 768), f"{kind}.output.dense": (768, 768)}
        bert[f"{kind}.output.LayerNorm"] = (768,)
    for prefix, parts in ((f"{vision}.blocks", block), (f"{text}.encoder.layer", bert)):
        for number in range(depth):
            for name, shape in parts.items():
                shapes |= layer(f"{prefix}.{number}.{name}", *shape)
    for number, shape in {
        0: (1024, 768),
        2: (128, 1024),
        4: (64, 128),
        6: (16, 64),
        7: (1, 16),
    }.items():
        shapes |= layer(f"mlp.layers.{number}", *shape)
    weights = {name: fill(name, *shape) for name, shape in shapes.items()}
    return weights | {f"{text}.embeddings.position_ids": torch.arange(512)[None]}


def pictures():
    return torch.from_numpy(np.random.RandomState(0).randint(0, 256, (2, 30, 41, 3)) / 255).float()


@torch.inference_mode()
def test_it_gives_the_authors_scores(tmp_path):
    torch.save(released_layout(), file := tmp_path / "ImageReward.pt")
    scores = RewardScorer(str(file), None, 0.01).match(pictures(), TEXTS, Job())
    assert scores.flatten().tolist() == pytest.approx(EXPECTED, abs=1e-4)


def test_another_file_is_refused_by_name_and_never_run(tmp_path):
    class Hostile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save(Hostile(), tmp_path / "other.pt")
    with pytest.raises(ValueError, match=r"other\.pt is not ImageReward\.pt"):
        RewardScorer(str(tmp_path / "other.pt"), None, 0.01)
    assert not (tmp_path / "ran").exists()
