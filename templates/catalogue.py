"""Each template's name, graph and note."""

from collections.abc import Callable
from dataclasses import dataclass

from ..demo import graphs as demo
from ..harness.graph import Graph
from . import graphs
from .parts import DOWNLOADS, PIXEDIT

_KEY = "Set `OPENAI_API_KEY` before starting ComfyUI, or choose another profile on MLLM (API)."
_LOCAL = "It needs no key. The MLLM (Qwen3-VL-4B, 9 GB) downloads on first use."
_NEWER = "FLUX.2 Klein needs a ComfyUI that has Klein among its own templates."
_CHECKED = """Every new image is checked against a checklist made from your prompt. Harmful edits \
are undone, and it regenerates when edits stop paying. `budget` on Plan Iterator caps the images. For \
surer counts and positions, add Load Locator and wire it to Plan Iterator and MLLM Plan."""
_DEPARTURES = """**Where this departs from the paper**
- The planner is the profile's default model, not GPT-4o.
- Its system prompt and three text examples are ours. The paper has eight, with images.
- Each edit has its own seed. The paper uses 0 throughout.
- A regenerate verdict leaves the image as it is.
- SDXL has diffusers' default settings, but ComfyUI's noise and schedule."""


@dataclass(frozen=True)
class Template:
    build: Callable[[], Graph]
    text: str
    seed_control: str = "randomize"

    @property
    def note(self) -> str:
        values = (v for node in self.build().nodes.values() for v in node["inputs"].values())
        files = [DOWNLOADS[name] for name in dict.fromkeys(map(str, values)) if name in DOWNLOADS]
        links = "\n".join(f"- {f['directory']}: [{f['name']}]({f['url']})" for f in files)
        return f"{self.text}\n\n**Files, under models/**\n{links}" if files else self.text


TEMPLATES = {
    "grape_klein": Template(
        graphs.grape_klein,
        f"## GraPE with FLUX.2 Klein\nType a prompt and run. {_CHECKED}\n\n{_LOCAL} The models "
        f"take turns on the card; below 12 GB, choose the 2B MLLM. {_NEWER}",
    ),
    "grape_qwen_edit": Template(
        graphs.grape_qwen,
        f"## GraPE with Qwen-Image-Edit\nZ-Image draws, and the subgraph edits. {_CHECKED}\n\n{_KEY}",
    ),
    "grape_fix_my_picture": Template(
        graphs.fix_my_picture,
        "## Fix my own picture\nLoad a picture, and type what it should show. To give the edits "
        "yourself, type them in Plan from Text and drag its `plan` to Plan Iterator. What isn't "
        f"edited keeps its pixels and its full size.\n\n{_LOCAL} {_NEWER}",
    ),
    "grape_paper_pixedit": Template(
        graphs.grape_pixedit,
        f"## The GraPE paper, with PixEdit\n{_KEY} Put `{PIXEDIT}` from "
        "[aggr8/PixEdit-v1](https://huggingface.co/aggr8/PixEdit-v1) in models/diffusion_models."
        f"\n\n{_DEPARTURES}",
        "fixed",
    ),
    "grape_paper_aurora": Template(
        graphs.grape_aurora,
        f"## The GraPE paper, with AURORA\n{_KEY} [AURORA](https://huggingface.co/McGill-NLP/AURORA) "
        f"downloads on first use.\n\n{_DEPARTURES}",
        "fixed",
    ),
    "moce_paper_sdxl": Template(
        graphs.moce_paper,
        "## The MoCE paper\nSDXL draws the concept that tends to vanish, and its refiner goes on "
        "with the whole prompt. A binary search finds the step at which to switch.\n\n"
        f"{_LOCAL} To do without it, type both concepts, and delete it and the Score group. "
        "The paper scores 64 images at each probe; raise `batch_size` to come closer.",
        "fixed",
    ),
    "moce_z_image": Template(
        graphs.moce_flow,
        "## MoCE on Z-Image Turbo\nThe fast search sketches a few switch steps, and finishes only "
        "the best. Plain sampling is one of the candidates. If the first concept is still lost, "
        f"raise `latest`.\n\n{_LOCAL}",
    ),
    "moce_then_grape": Template(
        graphs.moce_then_grape,
        "## MoCE, then GraPE\nZ-Image draws in stages, so that no concept vanishes, and FLUX.2 "
        f"Klein mends the rest. {_CHECKED}\n\n{_LOCAL} {_NEWER}",
    ),
}
DEMOS = {
    "grape_miniature": Template(
        demo.mend,
        "## GraPE on miniature models\nName some shapes (circle, square, triangle, star), with "
        "their counts and colours (red, green, blue, yellow, purple, black).",
    ),
    "moce_miniature": Template(
        demo.moce,
        "## MoCE on miniature models\nThe blind spots are a triangle holding a red dot, a star "
        "holding a green dot and a square holding a blue dot. Change the concepts with the prompt.",
        "fixed",
    ),
}
