"""Stock models, wired as ComfyUI's own templates wire them. Most parts are subgraphs."""

from dataclasses import dataclass
from typing import Any

from ...common import downloads
from ...common.default_witnesses import add_judge, add_locator
from ..harness.graph import Graph, Node

SIDE = 1024
_FILES = ("unet_name", "clip_name", "vae_name")
_SIZE = ("width", "height", "batch_size")


@dataclass(frozen=True)
class Model:
    model: Any
    clip: Any
    vae: Any


def checkpoint(graph: Graph, name: str) -> Model:
    loader = graph.add("CheckpointLoaderSimple", ckpt_name=name)
    return Model(*map(loader.output, ("MODEL", "CLIP", "VAE")))


def _split(graph: Graph, unet: str, clip: str, kind: str, vae: str) -> Model:
    return Model(
        graph.add("UNETLoader", unet_name=unet, weight_dtype="default"),
        graph.add("CLIPLoader", clip_name=clip, type=kind),
        graph.add("VAELoader", vae_name=vae),
    )


def klein(graph: Graph) -> Model:
    with graph.subgraph("Load Klein", _FILES):
        return _split(graph, downloads.KLEIN, downloads.QWEN_3, "flux2", "flux2-vae.safetensors")


def z_image(graph: Graph) -> Model:
    with graph.subgraph("Load Z-Image", _FILES):
        loaded = _split(graph, downloads.Z_IMAGE, downloads.QWEN_3, "lumina2", "ae.safetensors")
        graph.column()
        shifted = graph.add("ModelSamplingAuraFlow", model=loaded.model, shift=3.0)
        return Model(shifted, loaded.clip, loaded.vae)


def qwen_edit(graph: Graph) -> Model:
    with graph.subgraph("Load Qwen-Image-Edit", (*_FILES, "lora_name")):
        vae = "qwen_image_vae.safetensors"
        loaded = _split(graph, downloads.QWEN_EDIT, downloads.QWEN_VL, "qwen_image", vae)
        graph.column()
        lora = {"lora_name": downloads.LIGHTNING, "strength_model": 1.0}
        fast = graph.add("LoraLoaderModelOnly", model=loaded.model, **lora)
        return Model(fast, loaded.clip, loaded.vae)


def judge(graph: Graph) -> Node:
    with graph.subgraph("Load Judge", ["clip_name"]):
        mllm: Node = add_judge(graph.add)
        return mllm


def sam3(graph: Graph) -> Node:
    with graph.subgraph("Load SAM 3", ["ckpt_name"]):
        locator: Node = add_locator(graph.add)
        return locator


def witnesses(graph: Graph) -> dict[str, Node]:
    """Fix Image's `mllm` and `locator`."""
    with graph.subgraph("Load Judge and Locator", ["clip_name", "ckpt_name"]):
        mllm = add_judge(graph.add)
        graph.column()
        return {"mllm": mllm, "locator": add_locator(graph.add)}


def hosted(graph: Graph, title: str = "") -> Node:
    return graph.add("GraPEApiMLLM", title, profile="openai", model="", temperature=0.0)


def editor(graph: Graph, model: Model) -> Node:
    return graph.add("GraPEMakeEditor", model=model.model, clip=model.clip, vae=model.vae)


def locator(graph: Graph) -> Node:
    detector, outliner = "IDEA-Research/grounding-dino-base", "facebook/sam2.1-hiera-small"
    return graph.add("GraPELoadLocator", model=detector, outlines=outliner)


def score(graph: Graph, image: Node, prompt: Node, mllm: Node | None = None) -> None:
    """With no `mllm`, a hosted judge of its own."""
    with graph.subgraph("Score (optional)"):
        mllm = mllm or hosted(graph, "judge")
        checklist = graph.add("GraPEChecklist", text=prompt, source="mllm", mllm=mllm)
        graph.column()
        judged = graph.add("GraPEScoreImage", image=image, mllm=mllm, checklist=checklist)
        graph.column()
        graph.add("PreviewImage", "answers", images=judged.output("sheet"))


def encode(graph: Graph, model: Model, text: Any, title: str = "") -> Node:
    return graph.add("CLIPTextEncode", title, clip=model.clip, text=text)


def decode(graph: Graph, model: Model, latent: Node) -> Node:
    return graph.add("VAEDecode", samples=latent, vae=model.vae)


def _settings(
    model: Model, seed: Any, steps: int, cfg: float, sampler: str, scheduler: str
) -> dict[str, Any]:
    names = {"sampler_name": sampler, "scheduler": scheduler}
    return {"model": model.model, "seed": seed, "steps": steps, "cfg": cfg, **names, "denoise": 1.0}


def sdxl_sampling(graph: Graph, model: Model, prompt: Any, seed: Any, steps: int) -> dict[str, Any]:
    """KSampler's inputs."""
    return {
        **_settings(model, seed, steps, 5.0, "euler", "normal"),
        "positive": encode(graph, model, prompt, "Positive"),
        "negative": encode(graph, model, "", "Negative"),
        "latent_image": graph.add("EmptyLatentImage", width=SIDE, height=SIDE, batch_size=1),
    }


def z_image_settings(model: Model, seed: Any) -> dict[str, Any]:
    return _settings(model, seed, 8, 1.0, "res_multistep", "simple")


def z_image_latent(graph: Graph) -> Node:
    return graph.add("EmptySD3LatentImage", width=SIDE, height=SIDE, batch_size=1)


def z_image_sampling(graph: Graph, model: Model, prompt: Any, seed: Any) -> dict[str, Any]:
    positive = encode(graph, model, prompt)
    return {
        **z_image_settings(model, seed),
        "positive": positive,
        "negative": graph.add("ConditioningZeroOut", conditioning=positive),
        "latent_image": z_image_latent(graph),
    }


def sample(graph: Graph, model: Model, sampling: dict[str, Any]) -> Node:
    graph.column()
    return decode(graph, model, graph.add("KSampler", **sampling))


def sdxl_draw(graph: Graph, model: Model, prompt: Any, seed: Any, steps: int = 50) -> Node:
    with graph.subgraph("Draw with SDXL", _SIZE):
        return sample(graph, model, sdxl_sampling(graph, model, prompt, seed, steps))


def z_image_draw(graph: Graph, model: Model, prompt: Any, seed: Any) -> Node:
    with graph.subgraph("Draw with Z-Image", _SIZE):
        return sample(graph, model, z_image_sampling(graph, model, prompt, seed))


def _klein_sample(
    graph: Graph, model: Model, text: Node, latent: Node, seed: Any, **size: Any
) -> Node:
    """The distilled model takes no negative."""
    graph.column()
    inputs = {
        "guider": graph.add("BasicGuider", model=model.model, conditioning=text),
        "noise": graph.add("RandomNoise", noise_seed=seed),
        "sampler": graph.add("KSamplerSelect", sampler_name="euler"),
        "sigmas": graph.add("Flux2Scheduler", steps=4, **size),
    }
    graph.column()
    return decode(graph, model, graph.add("SamplerCustomAdvanced", **inputs, latent_image=latent))


def klein_draw(
    graph: Graph, model: Model, prompt: Any, seed: Any, title: str = "Draw with Klein"
) -> Node:
    with graph.subgraph(title, _SIZE):
        # A subgraph's box can't feed two inputs whose ranges differ.
        size = {side: graph.add("PrimitiveInt", side, value=SIDE) for side in ("width", "height")}
        empty = graph.add("EmptyFlux2LatentImage", **size, batch_size=1)
        return _klein_sample(graph, model, encode(graph, model, prompt), empty, seed, **size)


def _scaled(graph: Graph, model: Model, image: Any) -> tuple[Node, Node]:
    """It at a megapixel, and the latent of that."""
    scaling = {"upscale_method": "lanczos", "megapixels": 1.0, "resolution_steps": 1}
    scaled = graph.add("ImageScaleToTotalPixels", image=image, **scaling)
    return scaled, graph.add("VAEEncode", pixels=scaled, vae=model.vae)


def klein_edit(graph: Graph, model: Model, image: Any, instruction: Any, seed: Any) -> Node:
    with graph.subgraph("Edit with Klein"):
        scaled, source = _scaled(graph, model, image)
        measured = graph.add("GetImageSize", image=scaled)
        size = {"width": measured.output("width"), "height": measured.output("height")}
        graph.column()
        words = encode(graph, model, instruction)
        text = graph.add("ReferenceLatent", conditioning=words, latent=source)
        latent = graph.add("EmptyFlux2LatentImage", **size, batch_size=1)
        return _klein_sample(graph, model, text, latent, seed, **size)


def inpaint(graph: Graph, model: Model, loop: Node) -> Node:
    """Finishes Plan Iterator's draft with Z-Image, or any other model that KSampler runs."""
    with graph.subgraph("Inpaint a draft"):
        _, source = _scaled(graph, model, loop.output("draft"))
        graph.column()
        positive = encode(graph, model, loop.output("description"))
        sampling = {
            **z_image_settings(model, loop.output("seed")),
            "denoise": loop.output("strength"),
            "positive": positive,
            "negative": graph.add("ConditioningZeroOut", conditioning=positive),
            "latent_image": graph.add(
                "SetLatentNoiseMask", samples=source, mask=loop.output("region")
            ),
        }
        return sample(graph, model, sampling)
