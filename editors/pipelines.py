"""Instruction-editing pipelines from diffusers, under ComfyUI's memory manager."""

import inspect
import re
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from comfy import model_management
from torch import Tensor

from ..common.extras import require
from ..common.job import Job
from ..common.pixels.pictures import to_pil, to_tensor
from ..common.residency import GIB, Resident, enable_weight_streaming, preferred_dtype
from .editor import Settings, published_settings

HUB_EDITORS = (
    "McGill-NLP/AURORA",
    "timbrooks/instruct-pix2pix",
    "vinesmsuic/magicbrush-jul7",
)
# These pipelines take an image too, but as a starting point or a guide, not as something to edit.
_NON_EDITING_PIPELINES = re.compile("Img2Img|Inpaint|Fill|Control|Adapter|Upscale|Video|Variation")
_DISTILLED_STEPS = 4


def _editing_class(diffusers: Any, index: dict[str, Any]) -> Any:
    """Returns the pipeline class that `index` names. Raises a ValueError if it is no editor."""
    name = str(index.get("_class_name"))
    pipeline_class = getattr(diffusers, name, None)
    parameters = (
        set(inspect.signature(pipeline_class.__call__).parameters) if pipeline_class else set()
    )
    if not {"prompt", "image"} <= parameters or _NON_EDITING_PIPELINES.search(name):
        raise ValueError(
            f"This is a {name}, which does not edit an image by instruction. Choose an editing "
            f"pipeline, such as {HUB_EDITORS[0]}."
        )
    return pipeline_class


def _pinned_to(pipeline_class: Any, device: torch.device) -> Any:
    """Returns a subclass of the pipeline class that always reports `device` as its own."""
    device_property = property(lambda pipeline: device)
    return type(
        pipeline_class.__name__,
        (pipeline_class,),
        {"device": device_property, "_execution_device": device_property},
    )


class PipelineEditor:
    """An editor that runs a diffusers pipeline, loading each network onto the GPU as needed."""

    def __init__(self, source: str, name: str) -> None:
        diffusers = require("diffusers", "Load Diffusers Editor")
        index = diffusers.DiffusionPipeline.load_config(source)
        device = model_management.get_torch_device()
        # ComfyUI has no safety checker, and its black pictures would derail a plan.
        unfiltered = {"safety_checker": None} if "safety_checker" in index else {}
        self.pipeline = _editing_class(diffusers, index).from_pretrained(
            source, torch_dtype=preferred_dtype(device), **unfiltered
        )
        self.pipeline.set_progress_bar_config(disable=True)
        self._residents: dict[str, Resident] = {}
        self._running_role: str | None = None
        self._job = Job()
        # diffusers would read its device off a network, which may be offloaded.
        self.pipeline.__class__ = _pinned_to(type(self.pipeline), device)
        for role, network in self.pipeline.components.items():
            if isinstance(network, torch.nn.Module):
                self._manage(role, network, device)
        self.parameters = inspect.signature(self.pipeline.__call__).parameters
        # Where guidance_scale is a distilled model's input, true_cfg_scale is the real thing.
        defaults = {key: parameter.default for key, parameter in self.parameters.items()}
        self.guidance_parameter = (
            "guidance_scale" if defaults.get("guidance_scale") else "true_cfg_scale"
        )
        if index.get("is_distilled"):  # Its class's defaults are those of the base model.
            self.settings = Settings(_DISTILLED_STEPS, 1.0, resolution=1024, multiple=32)
        elif type(self.pipeline).__name__ == "StableDiffusionInstructPix2PixPipeline":
            self.settings = published_settings(name)
        else:
            steps = defaults.get("num_inference_steps")
            guidance = defaults.get(self.guidance_parameter)
            self.settings = Settings(steps or 50, guidance or 1.0, resolution=1024, multiple=32)

    def _manage(self, role: str, network: torch.nn.Module, device: torch.device) -> None:
        """Hands the network to the memory manager, and has it loaded just before it runs."""
        enable_weight_streaming(network)
        self._residents[role] = Resident([network], device, model_management.unet_offload_device())
        # A strong reference would be a cycle, which keeps gigabytes until the next collection.
        editor = weakref.proxy(self)
        # A VAE is called through its encoder and decoder, so the children need the hook too.
        for part in (network, *network.children()):
            part.register_forward_pre_hook(lambda *_: editor.before_pass(role))

    def before_pass(self, role: str) -> None:
        """Stops if the job is cancelled, and otherwise loads the network that is about to run."""
        self._job.stop_if_cancelled()  # Some pipelines take no callback.
        if self._running_role != role:
            self._residents[role].load(2 * GIB)
            self._running_role = role

    def edit(
        self, images: Iterable[Tensor], instruction: str, seed: int, settings: Settings, job: Job
    ) -> Iterator[Tensor]:
        def report_progress(step: int, *_: Any) -> None:
            job.stop_if_cancelled()
            job.progress(step + 1, settings.steps)

        def on_step_end(_: Any, step: int, timestep: Any, state: Any) -> Any:
            report_progress(step)
            return state

        for image in images:
            job.stop_if_cancelled()
            self._running_role, self._job = None, job
            _, height, width, _ = image.shape
            offered = {
                "num_inference_steps": settings.steps,
                self.guidance_parameter: settings.text_guidance,
                "image_guidance_scale": settings.image_guidance,
                "negative_prompt": "",
                "height": height,
                "width": width,
                "generator": torch.Generator().manual_seed(seed),
                "callback": report_progress,
                "callback_on_step_end": on_step_end,
            }
            accepted = {name: value for name, value in offered.items() if name in self.parameters}
            (picture,) = to_pil(image, max(height, width))
            yield to_tensor(self.pipeline(prompt=instruction, image=picture, **accepted).images[0])
