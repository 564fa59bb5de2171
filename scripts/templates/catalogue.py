"""Each template's name, graph and note."""

from collections.abc import Callable
from dataclasses import dataclass

from ...common.downloads import DOWNLOADS, PIXEDIT
from ...demo import graphs as demo
from ...evaluation.workflow import wire_default_witnesses
from ..harness.graph import Graph
from . import graphs

_KEY = "Set `OPENAI_API_KEY` before starting ComfyUI, or choose another profile on MLLM (API)."
_LOCAL = "It needs no key. Its files need ComfyUI 0.33 or newer."
_CHECKED = """A judge, a language model that can see, checks the picture against your prompt. What is \
wrong gets mended."""
_PANEL = (
    """The panel shows each attempt. Click a thing in its picture to remove, copy or change it."""
)
_LOCATOR = "The locator, which finds and outlines things, downloads on first use."
_DEPARTURES = """Where this departs from the paper:
- The planner is the profile's default model, not GPT-4o.
- Its system prompt and three text examples are ours. The paper has eight, with images.
- Each edit has its own seed. The paper uses 0 throughout.
- A regenerate verdict leaves the image as it is.
- SDXL has diffusers' default settings, but ComfyUI's noise and schedule."""


def _enlarged(line: str) -> str:
    """A template opens zoomed out, and only a heading is large enough to read there."""
    plain = line.replace("`", "*")  # With Vue nodes, code in a heading is blue on blue.
    return f"## {plain}" if line and not line.startswith("- ") else line


@dataclass(frozen=True)
class Template:
    build: Callable[[], Graph]
    text: str
    seed_control: str = "randomize"

    @property
    def headline(self) -> str:
        return self.text.splitlines()[0]

    @property
    def note(self) -> str:
        values = (
            v
            for node in wire_default_witnesses(self.build().nodes).values()
            for v in node["inputs"].values()
        )
        files = [DOWNLOADS[name] for name in dict.fromkeys(map(str, values)) if name in DOWNLOADS]
        links = "\n".join(f"## {f['directory']}: [{f['name']}]({f['url']})" for f in files)
        _, *lines = self.text.splitlines()
        text = "\n".join([f"# {self.headline}", *map(_enlarged, lines)])
        return f"{text}\n\n## Files, under models/\n{links}" if files else text


TEMPLATES = {
    "grape_klein": Template(
        graphs.grape_klein,
        f"Draw and fix with Klein\nType a prompt and run. {_CHECKED}\n\n{_PANEL}\n\n{_LOCAL}",
    ),
    "grape_qwen_edit": Template(
        graphs.grape_qwen,
        f"Fix with Qwen-Image-Edit\nZ-Image draws. {_CHECKED}\n\n{_PANEL}\n\n{_KEY}",
    ),
    "grape_fix_my_picture": Template(
        graphs.fix_my_picture,
        "Fix my own picture\nLoad a picture, and type what it should show. What isn't edited "
        "keeps its pixels and its full size. To give edits yourself, type them in `steps`."
        f"\n\n{_PANEL}\n\n{_LOCAL}",
        # Another seed would drop what was done in the panel.
        "fixed",
    ),
    "grape_open_loop": Template(
        graphs.open_loop,
        "The open loop, for any editor\nFix Image, taken apart, for any other editor. Put yours in place of Edit "
        "with Klein: give it Plan Iterator's `image`, `instruction` and `seed`, and wire its picture "
        f"to Keep Unchanged.\n\n{_CHECKED}\n\n{_LOCAL}",
    ),
    "grape_sdxl": Template(
        graphs.grape_sdxl,
        "Mend with my own checkpoint\nChoose any checkpoint, and put its LoRAs after it. Things are "
        "erased, copied or moved in a rough draft, and your checkpoint paints only that part."
        f"\n\n{_LOCAL}",
    ),
    "grape_inpaint": Template(
        graphs.inpaint,
        "Inpaint what is wrong\nLoad a picture, and type what it should show. Plan Iterator gives a "
        "rough `draft` with things erased, copied or moved, and the `region`, `description` and "
        f"`strength` to finish it with. Any inpainting nodes will do.\n\n{_LOCATOR}\n\n{_LOCAL}",
    ),
    "grape_paper_pixedit": Template(
        graphs.grape_pixedit,
        f"The GraPE paper, with PixEdit\n{_KEY} Put `{PIXEDIT}` from "
        "[aggr8/PixEdit-v1](https://huggingface.co/aggr8/PixEdit-v1) in models/diffusion_models."
        f"\n\n{_DEPARTURES}",
        "fixed",
    ),
    "grape_paper_aurora": Template(
        graphs.grape_aurora,
        f"The GraPE paper, with AURORA\n{_KEY} [AURORA](https://huggingface.co/McGill-NLP/AURORA) "
        f"downloads on first use.\n\n{_DEPARTURES}",
        "fixed",
    ),
    "moce_paper_sdxl": Template(
        graphs.moce_paper,
        "The MoCE paper\nSDXL draws the concept that tends to vanish, and its refiner goes on "
        "with the whole prompt. A binary search finds the step at which to switch.\n\n"
        f"{_LOCAL} To do without the judge, type both concepts, and delete Load Judge and Score. "
        "The paper scores 64 images at each probe; raise `batch_size` to come closer.",
        "fixed",
    ),
    "moce_z_image": Template(
        graphs.moce_flow,
        "Rescue a concept that vanishes\nType a prompt and run. A judge, a language model that can "
        "see, looks at the picture. If it is wrong, other seeds are tried, and a thing that they "
        "all lose is drawn alone for the first few steps. `probes` shows what "
        f"was tried.\n\n{_LOCAL}",
    ),
    "moce_then_grape": Template(
        graphs.moce_then_grape,
        "MoCE, then GraPE\nZ-Image draws in stages, so that no concept vanishes, and FLUX.2 "
        f"Klein mends the rest. {_CHECKED}\n\n{_LOCAL}",
    ),
}
DEMOS = {
    "grape_miniature": Template(
        demo.fix,
        "GraPE on miniature models\nName some shapes (circle, square, triangle, star), with "
        "their counts and colours (red, green, blue, yellow, purple, black).",
    ),
    "fix_miniature": Template(
        demo.fix_my_picture,
        "Fix a miniature picture\nLoad the example, or a picture that grape_miniature drew, and type what it should "
        "show. `grape-moce fix` can send a folder through it.",
        "fixed",
    ),
    "moce_miniature": Template(
        demo.rescue,
        "MoCE on miniature models\nThe blind spots are a triangle holding a red dot, a star "
        "holding a green dot and a square holding a blue dot.",
        "fixed",
    ),
}
