"""One edit by Instruct Edit, by the same graph of stock nodes, and by diffusers."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from PIL import Image
from safetensors.torch import save_file

from ..harness.graph import Graph, Node
from ..harness.server import import_host, serve
from . import lookalikes
from .measuring import race, table

FILE = "lookalike.safetensors"
TEXT_GUIDANCE, IMAGE_GUIDANCE = 7.5, 1.5


@dataclass(frozen=True)
class Case:
    side: int
    steps: int
    full_size: bool
    rounds: int


# One round varies by as much as the target allows, so the rounds are short and many.
SMALL, FULL_SIZE = Case(128, 8, False, 60), Case(512, 4, True, 3)


def ours(graph: Graph, image: Node, instruction: str, seed: int, case: Case) -> Node:
    return graph.add(
        "GraPEInstructEdit",
        editor=graph.add("GraPELoadEditor", model=FILE),
        image=image,
        instruction=instruction,
        seed=seed,
        steps=case.steps,
        resolution=case.side,
    )


def stock(graph: Graph, image: Node, instruction: str, seed: int, case: Case) -> Node:
    model = graph.add("CheckpointLoaderSimple", ckpt_name=FILE)
    told, untold = (graph.add("CLIPTextEncode", clip=model[1], text=t) for t in (instruction, ""))
    seeing = graph.add(
        "InstructPixToPixConditioning", positive=told, negative=untold, vae=model[2], pixels=image
    )
    conditions = {"cond1": seeing[0], "cond2": seeing[1], "negative": untold}
    scales = {"cfg_conds": TEXT_GUIDANCE, "cfg_cond2_negative": IMAGE_GUIDANCE}
    schedule = {"scheduler": "normal", "steps": case.steps, "denoise": 1.0}
    latent = graph.add(
        "SamplerCustomAdvanced",
        noise=graph.add("RandomNoise", noise_seed=seed),
        guider=graph.add("DualCFGGuider", model=model, **conditions, **scales, style="regular"),
        sampler=graph.add("KSamplerSelect", sampler_name="euler_ancestral"),
        sigmas=graph.add("BasicScheduler", model=model, **schedule),
        latent_image=seeing[2],
    )
    return graph.add("VAEDecode", samples=latent, vae=model[2])


def _graph(wire: Any, number: int, case: Case) -> dict[str, Any]:
    """A new picture and instruction each round, so that only the loaders are cached."""
    graph = Graph()
    image = graph.add("EmptyImage", width=case.side, height=case.side, batch_size=1, color=number)
    graph.add("PreviewImage", images=wire(graph, image, f"Add {number} cups", number, case))
    return graph.nodes


def _ratios(case: Case, seed: int) -> dict[str, float]:
    from comfy import model_management

    device, built = model_management.get_torch_device(), lookalikes.pipeline(seed, case.full_size)
    is_gpu = device.type != "cpu"
    # A cache that keeps both graphs' loaders, and one precision for all three.
    flags = ["--cache-lru", "200", *(["--fp16-unet", "--fp16-vae"] if is_gpu else [])]
    with TemporaryDirectory() as name:
        (folder := Path(name, "models", "checkpoints")).mkdir(parents=True)
        save_file(lookalikes.checkpoint(built), folder / FILE)
        built.to(device, torch.float16 if is_gpu else torch.float32)
        with serve(Path(name), flags=flags) as server:
            runners = {
                "Instruct Edit": lambda n: server.run(_graph(ours, n, case)),
                "stock nodes": lambda n: server.run(_graph(stock, n, case)),
                "diffusers": lambda n: built(
                    f"Add {n} cups",
                    Image.new("RGB", (case.side, case.side), n),
                    case.steps,
                    TEXT_GUIDANCE,
                    IMAGE_GUIDANCE,
                ),
            }
            seconds = race(runners, case.rounds)
    network = "SD 1.5's UNet" if case.full_size else "A shallow UNet"
    title = f"{network} with random weights on {device}, {case.side} px, {case.steps} steps"
    table(title, ("edit by", f"median seconds of {case.rounds}"), seconds.items())
    own, *others = seconds.values()
    return {
        n: round(own / t, 3)
        for n, t in zip(("vs_stock_graph", "vs_diffusers"), others, strict=True)
    }


def run(seed: int, full: bool) -> dict[str, Any]:
    import_host()
    if full:
        print(_ratios(FULL_SIZE, seed), end="\n\n")
    return _ratios(SMALL, seed)
