"""LaMa, which fills a hole from its surroundings and invents nothing, under ComfyUI's memory manager."""

from pathlib import Path

import torch
from comfy import model_management
from torch import Tensor
from torch.nn import functional

from ..common.pixels.compositing import blend
from ..common.pixels.pictures import resize, shrink
from ..common.residency import Resident

# It was trained at 256 px, and holds up to about twice that. The painter adds the detail.
_MAX_SIDE_PX = 512


class Eraser:
    """In float32, since its Fourier layers have no half precision."""

    def __init__(self, file: Path) -> None:
        import spandrel

        advice = "Download big-lama.pt into models/inpaint, or set eraser to none."
        try:
            self._lama = spandrel.ModelLoader().load_from_file(file)
        except Exception as error:  # Each kind of file fails in its own way.
            raise ValueError(f"The eraser {file.name} is no LaMa file. {advice}") from error
        if (architecture := self._lama.architecture.name) != "LaMa":
            raise ValueError(f"The eraser {file.name} is {architecture}, and not LaMa. {advice}")
        devices = model_management.get_torch_device(), model_management.unet_offload_device()
        self._resident = Resident([self._lama.model.float()], *devices)

    def __call__(self, image: Tensor, mask: Tensor) -> Tensor:
        """Returns the image with all that the mask touches filled."""
        self._resident.load()
        small = shrink(image.float(), _MAX_SIDE_PX).movedim(-1, 1)
        hole = functional.adaptive_max_pool2d(mask[:, None].float(), small.shape[2:]) > 0
        inputs = (tensor.to(self._resident.device, torch.float32) for tensor in (small, hole))
        filled = self._lama(*inputs).movedim(1, -1).to(image)
        return blend(image, resize(filled, *image.shape[1:3]), mask)
