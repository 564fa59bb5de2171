"""The stock models that templates use, wired as ComfyUI's own templates wire them."""

from dataclasses import dataclass
from typing import Any

from ..harness.graph import Graph, Node

SIDE = 1024
_HUB = "https://huggingface.co"
_Z_IMAGE = "Comfy-Org/z_image_turbo/resolve/main/split_files"
_QWEN = "Comfy-Org/Qwen-Image_ComfyUI/resolve/main/split_files"
_QWEN_EDIT = "Comfy-Org/Qwen-Image-Edit_ComfyUI/resolve/main/split_files"
_LIGHTNING = "lightx2v/Qwen-Image-Lightning/resolve/main/Qwen-Image-Edit-2509"
SDXL, REFINER = "sd_xl_base_1.0.safetensors", "sd_xl_refiner_1.0.safetensors"
T5, PIXEDIT = "t5xxl_fp16.safetensors", "epoch_40_step_90041.pth"
LIGHTNING = "Qwen-Image-Edit-2509-Lightning-4steps-V1.0-bf16.safetensors"
_PLACES = {
    "checkpoints": {
        SDXL: "stabilityai/stable-diffusion-xl-base-1.0/resolve/main",
        REFINER: "stabilityai/stable-diffusion-xl-refiner-1.0/resolve/main",
    },
    "diffusion_models": {
        "flux-2-klein-4b-fp8.safetensors": "black-forest-labs/FLUX.2-klein-4b-fp8/resolve/main",
        "z_image_turbo_bf16.safetensors": f"{_Z_IMAGE}/diffusion_models",
        "qwen_image_edit_2509_fp8_e4m3fn.safetensors": f"{_QWEN_EDIT}/diffusion_models",
    },
    "text_encoders": {
        T5: "comfyanonymous/flux_text_encoders/resolve/main",
        "qwen_3_4b.safetensors": f"{_Z_IMAGE}/text_encoders",
        "qwen_2.5_vl_7b_fp8_scaled.safetensors": f"{_QWEN}/text_encoders",
    },
    "vae": {
        "flux2-vae.safetensors": "Comfy-Org/flux2-dev/resolve/main/split_files/vae",
        "ae.safetensors": f"{_Z_IMAGE}/vae",
        "qwen_image_vae.safetensors": f"{_QWEN}/vae",
    },
    "loras": {LIGHTNING: _LIGHTNING},
}
# In the form that makes the page offer a download.
DOWNLOADS = {
    name: {"name": name, "url": f"{_HUB}/{place}/{name}", "directory": directory}
    for directory, files in _PLACES.items()
    for name, place in files.items()
}


@dataclass(frozen=True)
class Model:
    model: Any
    clip: Any
    vae: Any


def checkpoint(graph: Graph, name: str) -> Model:
    loader = graph.add("CheckpointLoaderSimple", ckpt_name=name)
    return Model(loader[0], loader[1], loader[2])


def _split(graph: Graph, unet: str, clip: str, kind: str, vae: str) -> Model:
    return Model(
        graph.add("UNETLoader", unet_name=f"{unet}.safetensors", weight_dtype="default"),
        graph.add("CLIPLoader", clip_name=f"{clip}.safetensors", type=kind),
        graph.add("VAELoader", vae_name=f"{vae}.safetensors"),
    )


def klein(graph: Graph) -> Model:
    return _split(graph, "flux-2-klein-4b-fp8", "qwen_3_4b", "flux2", "flux2-vae")


def z_image(graph: Graph) -> Model:
    files = _split(graph, "z_image_turbo_bf16", "qwen_3_4b", "lumina2", "ae")
    shifted = graph.add("ModelSamplingAuraFlow", model=files.model, shift=3.0)
    return Model(shifted, files.clip, files.vae)


def qwen_editor(graph: Graph) -> Model:
    names = "qwen_image_edit_2509_fp8_e4m3fn", "qwen_2.5_vl_7b_fp8_scaled", "qwen_image"
    files = _split(graph, *names, "qwen_image_vae")
    model = graph.add(
        "LoraLoaderModelOnly", model=files.model, lora_name=LIGHTNING, strength_model=1.0
    )
    return Model(graph.add("ModelSamplingAuraFlow", model=model, shift=3.0), files.clip, files.vae)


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
        "positive": encode(graph, model, prompt),
        "negative": encode(graph, model, "", "Negative"),
        "latent_image": graph.add("EmptyLatentImage", width=SIDE, height=SIDE, batch_size=1),
    }


def z_image_sampling(graph: Graph, model: Model, prompt: Any, seed: Any) -> dict[str, Any]:
    return {
        **_settings(model, seed, 8, 1.0, "res_multistep", "simple"),
        "positive": (positive := encode(graph, model, prompt)),
        "negative": graph.add("ConditioningZeroOut", conditioning=positive),
        "latent_image": graph.add("EmptySD3LatentImage", width=SIDE, height=SIDE, batch_size=1),
    }


def draw(graph: Graph, model: Model, sampling: dict[str, Any]) -> Node:
    graph.column()
    return decode(graph, model, graph.add("KSampler", **sampling))


def _klein_sample(graph: Graph, model: Model, text: Node, seed: Any, **size: Any) -> Node:
    """The distilled model takes no negative."""
    inputs = {
        "guider": graph.add("BasicGuider", model=model.model, conditioning=text),
        "latent_image": graph.add("EmptyFlux2LatentImage", **size, batch_size=1),
    }
    graph.column()
    inputs |= {
        "noise": graph.add("RandomNoise", noise_seed=seed),
        "sampler": graph.add("KSamplerSelect", sampler_name="euler"),
        "sigmas": graph.add("Flux2Scheduler", steps=4, **size),
    }
    return decode(graph, model, graph.add("SamplerCustomAdvanced", **inputs))


def klein_draw(graph: Graph, model: Model, prompt: Any, seed: Any) -> Node:
    return _klein_sample(graph, model, encode(graph, model, prompt), seed, width=SIDE, height=SIDE)


def klein_edit(graph: Graph, model: Model, image: Any, instruction: Any, seed: Any) -> Node:
    size = graph.add("GetImageSize", image=image)
    source = graph.add("VAEEncode", pixels=image, vae=model.vae)
    text = graph.add(
        "ReferenceLatent", conditioning=encode(graph, model, instruction), latent=source
    )
    return _klein_sample(graph, model, text, seed, width=size[0], height=size[1])


def qwen_edit(graph: Graph, model: Model, image: Any, instruction: Any, seed: Any) -> Node:
    seeing = {"clip": model.clip, "vae": model.vae, "image1": image}
    positive = graph.add("TextEncodeQwenImageEditPlus", prompt=instruction, **seeing)
    sampling = {
        **_settings(model, seed, 4, 1.0, "euler", "simple"),
        "positive": positive,
        "negative": graph.add("ConditioningZeroOut", conditioning=positive),
        "latent_image": graph.add("VAEEncode", pixels=image, vae=model.vae),
    }
    return draw(graph, model, sampling)
