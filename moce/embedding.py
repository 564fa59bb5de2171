"""CLIP, SigLIP and their fine-tunes as concept scorers, under ComfyUI's memory manager."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..common.job import Job
from ..common.pixels.pictures import to_pil
from ..common.residency import Resident, auxiliary_devices, judges_dtype


class Calibration(NamedTuple):
    """The score above which a concept is present, and the difference that counts as a tie."""

    threshold: float | None = None
    tolerance: float = 0.01


# A threshold belongs to one set of weights. docs/models.md says where these come from.
HUB_SCORERS = {
    "openai/clip-vit-base-patch32": Calibration(0.72, 0.01),
    "google/siglip-base-patch16-224": Calibration(0.12, 0.005),
    "yuvalkirstain/PickScore_v1": Calibration(),
}
_FAMILIES = ("clip", "siglip", "siglip2")
_IMAGES_PER_CALL = 16


def calibration(name: str) -> Calibration:
    """Returns a model's calibration. A local folder gets that of the hub model of its name."""
    by_name = {hub_id.split("/")[-1].lower(): limits for hub_id, limits in HUB_SCORERS.items()}
    return by_name.get(name.split("/")[-1].lower(), Calibration())


class EmbeddingScorer:
    """CLIPScore (Hessel et al., 2021): 2.5 times the cosine of image and text, at least 0."""

    gives_probabilities = False

    def __init__(self, source: str, threshold: float | None, tolerance: float) -> None:
        from transformers import AutoConfig, AutoModel, AutoProcessor

        self.family = AutoConfig.from_pretrained(source, trust_remote_code=False).model_type
        if self.family not in _FAMILIES:
            raise ValueError(f"This is a '{self.family}' model. Choose a CLIP or SigLIP model.")
        self.threshold, self.tolerance = threshold, tolerance
        device, offload = auxiliary_devices()
        dtype = judges_dtype(device)
        self.model = AutoModel.from_pretrained(source, torch_dtype=dtype, trust_remote_code=False)
        self.processor = AutoProcessor.from_pretrained(source, trust_remote_code=False)
        self.resident = Resident([self.model], device, offload)

    def match(self, images: Tensor, texts: Sequence[str], job: Job) -> Tensor:
        self.resident.load()
        prefix = "A photo depicts " if self.family == "clip" else ""
        rows = []
        for chunk in images.split(_IMAGES_PER_CALL):
            job.stop_if_cancelled()
            inputs = self.processor(
                text=[prefix + text for text in texts],
                images=to_pil(chunk),
                # SigLIP reads its last position, so it must be padded as in training.
                padding="max_length",
                max_length=self.model.config.text_config.max_position_embeddings,
                truncation=True,
                return_tensors="pt",
            )
            output = self.model(**inputs.to(self.resident.device, self.model.dtype))
            rows.append((output.image_embeds.float() @ output.text_embeds.float().T).cpu())
        return 2.5 * torch.cat(rows).clamp(min=0)
