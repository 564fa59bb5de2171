"""Instruction-editing pipelines from diffusers, under ComfyUI's memory manager."""

import inspect
import re
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from comfy import model_management
from torch import Tensor

from ..common.extras import require
from ..common.job import Job
from ..common.pictures import to_pil, to_tensor
from ..common.residency import GIB, Resident, preferred_dtype
from .editor import Settings, published_settings

HUB_EDITORS = (
    "McGill-NLP/AURORA",
    "timbrooks/instruct-pix2pix",
    "vinesmsuic/magicbrush-jul7",
)
# These take an image too, but as a starting point or a guide: not as something to change.
_OTHER_USES = re.compile("Img2Img|Inpaint|Fill|Control|Adapter|Upscale|Video|Variation")


def _editing_class(diffusers: Any, index: dict[str, Any]) -> Any:
    name = str(index.get("_class_name"))
    kind = getattr(diffusers, name, None)
    takes = set(inspect.signature(kind.__call__).parameters) if kind else set()
    if not {"prompt", "image"} <= takes or _OTHER_USES.search(name):
        raise ValueError(
            f"This is a {name}, which does not edit an image by instruction. Choose an editing "
            f"pipeline, such as {HUB_EDITORS[0]}."
        )
    return kind


class PipelineEditor:
    def __init__(self, source: str, name: str) -> None:
        diffusers = require("diffusers", "Load Diffusers Editor")
        index = diffusers.DiffusionPipeline.load_config(source)
        device = model_management.get_torch_device()
        # ComfyUI has no such filter, and its black pictures would derail a plan.
        unfiltered = {"safety_checker": None} if "safety_checker" in index else {}
        self.pipeline = _editing_class(diffusers, index).from_pretrained(
            source, torch_dtype=preferred_dtype(device), **unfiltered
        )
        self.pipeline.set_progress_bar_config(disable=True)
        networks = [c for c in self.pipeline.components.values() if isinstance(c, torch.nn.Module)]
        self.resident = Resident(networks, device, model_management.unet_offload_device())
        self.parameters = inspect.signature(self.pipeline.__call__).parameters
        # Where guidance_scale is a distilled model's input, true_cfg_scale is the real thing.
        defaults = {key: parameter.default for key, parameter in self.parameters.items()}
        self.guidance = "guidance_scale" if defaults.get("guidance_scale") else "true_cfg_scale"
        if type(self.pipeline).__name__ == "StableDiffusionInstructPix2PixPipeline":
            self.settings = published_settings(name)
        else:
            steps, guidance = defaults.get("num_inference_steps"), defaults.get(self.guidance)
            self.settings = Settings(steps or 50, guidance or 1.0, resolution=1024, multiple=32)

    def edit(
        self, images: Iterable[Tensor], instruction: str, seed: int, settings: Settings, job: Job
    ) -> Iterator[Tensor]:
        def report(step: int, *_: Any) -> None:
            job.stop_if_cancelled()
            job.progress(step + 1, settings.steps)

        def report_and_go_on(_: Any, step: int, timestep: Any, state: Any) -> Any:
            report(step)
            return state

        for image in images:
            job.stop_if_cancelled()
            self.resident.load(2 * GIB)
            _, height, width, _ = image.shape
            offered = {
                "num_inference_steps": settings.steps,
                self.guidance: settings.text_guidance,
                "image_guidance_scale": settings.image_guidance,
                "negative_prompt": "",
                "height": height,
                "width": width,
                "generator": torch.Generator().manual_seed(seed),
                "callback": report,
                "callback_on_step_end": report_and_go_on,
            }
            accepted = {name: value for name, value in offered.items() if name in self.parameters}
            (picture,) = to_pil(image, max(height, width))
            yield to_tensor(self.pipeline(prompt=instruction, image=picture, **accepted).images[0])
