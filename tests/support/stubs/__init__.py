"""Nodes that let tests see into a real server."""

import hashlib
import json
import os
import sys
import time
from collections import defaultdict
from copy import copy
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from random import Random
from unittest.mock import patch

import execution
import torch
from aiohttp import web
from comfy import hooks, model_management
from comfy_api.torch_helpers import set_torch_compile_wrapper
from comfy_execution.graph_utils import ExecutionBlocker
from nodes import LoraLoaderModelOnly
from server import PromptServer

from . import stand_ins as stand_ins_for
from . import tiny

sys.path.append(os.environ["GRAPE_MOCE_LINKS"])
from grape_moce.common.job import Job
from grape_moce.common.mllm import Question, Sampling
from grape_moce.common.pixels.pictures import to_pil, to_tensor
from grape_moce.demo import reader
from grape_moce.demo.judge import ExactJudge
from grape_moce.demo.lessons import scatter
from grape_moce.demo.scenes import Thing, render
from grape_moce.editors.editor import Settings
from grape_moce.nodes.auto_sampler import AutoSampling
from grape_moce.nodes.ksampler import KSamplerSettings
from grape_moce.scripts.benchmarks.world import World

NODE_CLASS_MAPPINGS = {}
SEEN = defaultdict(list)


@PromptServer.instance.routes.get("/seen/{label}")
async def _seen(request):
    return web.json_response(SEEN[request.match_info["label"]])


@PromptServer.instance.routes.get("/loaded")
async def _loaded(request):
    models = [loaded.model for loaded in model_management.current_loaded_models]
    parts = [part for model in models if model for part in model.model.children()]
    return web.json_response([type(part).__name__ for part in parts])


@PromptServer.instance.routes.post("/validate")
async def _validate(request):
    """The host's validation without its queue, where a template would reach for real services."""
    _, error, _, node_errors = await execution.validate_prompt("id", await request.json(), None)
    return web.json_response(node_errors or error or {})


def node(*outputs, **inputs):
    """Every input is optional, and an output node is one with no outputs."""

    def register(function):
        def run(self, **given):
            result = function(**given)
            return (result,) if len(outputs) == 1 else result

        kinds = {name: (kind, {}) for name, kind in inputs.items()}
        members = {
            "INPUT_TYPES": classmethod(lambda cls: {"required": {}, "optional": kinds}),
            "VALIDATE_INPUTS": classmethod(lambda cls, input_types: True),
            "RETURN_TYPES": outputs,
            "OUTPUT_NODE": not outputs,
            "FUNCTION": "run",
            "run": run,
        }
        name = function.__name__.title().replace("_", "")
        NODE_CLASS_MAPPINGS[name] = type(name, (), members)

    return register


def summary(thing):
    if not isinstance(thing, torch.Tensor):
        return repr(thing)
    place = {"device": thing.device.type, "dtype": str(thing.dtype)}
    thing = thing.cpu().float()
    hashes = [hashlib.sha256(row.contiguous().numpy().tobytes()).hexdigest() for row in thing]
    means = [round(float(row[..., :3].mean()), 3) for row in thing]
    last = round(float(thing[..., -1].mean()), 3)
    return {"shape": thing.shape, "hashes": hashes, "means": means, "last_channel": last, **place}


@node(value="*", nonce="STRING")
def inspect(value, nonce):
    SEEN[nonce].append(json.loads(text := json.dumps(value, default=summary)))
    return {"ui": {"text": [text]}}


@node("IMAGE", width="INT", height="INT", batch="INT", channels="INT")
def pattern(width, height, batch, channels):
    """Image n is a flat n / 100, and alpha is 0.75."""
    images = (torch.arange(batch) / 100)[:, None, None, None].repeat(1, height, width, channels)
    images[..., 3:] = 0.75
    return images


@node(
    "IMAGE",
    label="STRING",
    image="IMAGE",
    text="STRING",
    seed="INT",
    step="INT",
    pause="FLOAT",
    model="*",
)
def brighten(label, image, pause=0, model=None, **given):
    SEEN[label].append({**given, **summary(image)})
    time.sleep(pause)
    return image[..., :3] + 0.1


@node("IMAGE", image="IMAGE", step="INT", at="INT", how="STRING")
def spoil(image, step, at, how):
    spoilt = {
        "nan": image * torch.nan,
        "infinite": image + torch.inf,
        "none": None,
        "latent": {"samples": image},
        "blocked": ExecutionBlocker(None),
        "loudly blocked": ExecutionBlocker("not today"),
    }
    return spoilt[how] if step == at else image


@node("CONDITIONING", label="STRING", text="STRING")
def note_text(label, text):
    SEEN[label].append(text)
    return []


@node("IMAGE", text="STRING", seed="INT")
def world_generate(text, seed):
    return World().generate(text, seed)


@node("IMAGE", image="IMAGE", instruction="STRING", text="STRING", seed="INT")
def world_edit(image, instruction, text, seed):
    return World().edit(image, instruction, text, seed)


@node("IMAGE", text="STRING", batch="INT", seed="INT", label="STRING")
def scene(text, batch=1, seed=0, label=""):
    """Draws just the coloured shapes that are named, in other places for each seed."""
    SEEN[label].append(seed)
    things = [Thing(*name.split()) for name in text.split(", ")]
    return torch.stack([render(scatter(Random(seed + n), things)) for n in range(batch)])


@node("*", image="IMAGE")
def read_cells(image):
    return sorted(reader.read(image[0]))


@dataclass
class Watched:
    """Tells of each finished edit. With no editor inside, it only scribbles in a corner."""

    inner: object
    label: str
    pause: float
    fails_at: int

    @property
    def settings(self):
        return self.inner.settings if self.inner else Settings(1, resolution=96)

    def edit(self, images, instruction, seed, settings, job):
        for image in images:
            time.sleep(self.pause)
            job.stop_if_cancelled()
            if len(SEEN[self.label]) + 1 == self.fails_at and not SEEN[f"{self.label} failed"]:
                SEEN[f"{self.label} failed"].append(True)
                raise RuntimeError("out of memory")
            if self.inner:
                (image,) = self.inner.edit([image], instruction, seed, settings, job)
            else:
                image = image.clone()
                image[:, :4, :4] = seed % 1009 / 2018
            SEEN[self.label].append([instruction, seed])
            yield image


@node("GRAPE_EDITOR", label="STRING", editor="GRAPE_EDITOR", pause="FLOAT", fails_at="INT")
def watched_editor(label, editor=None, pause=0.0, fails_at=0):
    return Watched(editor, label, pause, fails_at)


@node(
    "IMAGE",
    painter="GRAPE_EDITOR",
    image="IMAGE",
    mask="MASK",
    text="STRING",
    seed="INT",
    strength="FLOAT",
    reference="IMAGE",
)
def paint(painter, image, mask, text, seed, strength=0.6, reference=None):
    if reference is not None:
        return painter.edit_masked(image, mask, reference, text, 1.0, seed, Job())
    return painter.paint(image, mask, text, strength, seed, Job())


@node("GRAPE_EDITOR", real="GRAPE_EDITOR")
def small_editor(real):
    return replace(real, settings=real.settings.overridden(resolution=128))


@node("MODEL", model="MODEL", after="INT")
def nan_after(model, after):
    patched, calls = model.clone(), iter(range(after))
    patched.set_model_sampler_post_cfg_function(
        lambda given: given["denoised"] * (torch.nan if next(calls, None) is None else 1)
    )
    return patched


@node("MASK", count="INT")
def cell_masks(count):
    """As a detector gives them: one for each thing, here in the picture's bottom corners."""
    masks = torch.zeros(2, 96, 96)
    masks[0, 72:, :24] = masks[1, 72:, 72:] = 1
    return masks[:count]


@node("FLOAT", one="*", other="*")
def distance(one, other):
    one, other = (own["samples"] if isinstance(own, dict) else own for own in (one, other))
    return float((one.cpu().float() - other.cpu().float()).abs().max())


@node("STRING", mllm="GRAPE_MLLM", image="IMAGE", fixed_kv="BOOLEAN")
def both_ways(mllm, image, fixed_kv=False):
    """MLLM (from CLIP)'s answers, beside the host's own first token for each whole question."""
    encoder = getattr(mllm.clip.cond_stage_model, mllm.clip.cond_stage_model.clip)
    network, passes, logits = encoder.transformer, [], []
    asked = [Question("Is it red?"), Question("Is there a <|image_pad|> very small dog?")]
    asked += [
        Question("How many cats are there?", "number"),
        Question("What does it say?", "words"),
    ]
    picture = to_pil(image)[0].resize((256, 256))
    mllm.answer(picture, asked[:1], Job())  # It checks itself the first time.
    with (
        network.visual.register_forward_hook(lambda *_: passes.append(1)),
        patch.object(network.model, "fixed_kv", fixed_kv),
    ):
        ours = mllm.answer(picture, asked, Job())
    whole = []
    with patch.object(
        network, "sample_token", lambda own, *a, **k: logits.append(own) or own.argmax(-1, True)
    ):
        for question in asked[:2]:
            text = f"{question.text.replace('<|image_pad|>', ' ')} Answer yes or no."
            tokens = mllm.clip.tokenize(text, image=to_tensor(picture), thinking=True)
            mllm.clip.generate(tokens, False, 1)
            chances = logits[-1][0].cpu().double().softmax(0)
            options = mllm._logits.answering.answer_token_ids["yes/no"]
            whole.append({word: float(chances[ids].sum()) for word, ids in options.items()})
    return json.dumps({"ours": ours, "whole": whole, "image_passes": len(passes)})


@node("STRING", mllm="GRAPE_MLLM")
def probe(mllm):
    """Where a local judge's weights are after it has answered, and which copy they are."""
    (picture,) = to_pil(render({5: Thing("red", "circle")})[None])
    yes = mllm.look(picture, ["Is it red?"], Job())("Is it red?")
    devices = sorted({weight.device.type for weight in mllm.model.parameters()})
    network = vars(mllm.network).setdefault("mark", time.time())
    return json.dumps({"yes": yes, "devices": devices, "network": network})


@node("STRING", locator="GRAPE_LOCATOR", image="IMAGE")
def outlined(locator, image):
    (mask,) = locator.outline(to_pil(image)[0], [(0, 0, 0.5, 0.5)], Job())
    return json.dumps(mask.shape)


@node("MODEL", model="MODEL")
def noisy_patch(model):
    """Draws from the global generator at every pass."""
    patched = model.clone()
    patched.set_model_output_block_patch(lambda h, skip, options: (h + torch.randn_like(h), skip))
    return patched


@node("CONDITIONING", conditioning="CONDITIONING")
def keyframed(conditioning):
    """A hook whose keyframes last for a number of steps."""
    hook = hooks.WeightHook(strength_model=1.0)
    hook.weights, hook.need_weight_init = (
        {"diffusion_model.out.2.bias": ("diff", (torch.ones(4),))},
        False,
    )
    frames, group = hooks.HookKeyframeGroup(), hooks.HookGroup()
    for start, strength in ((0.0, 1.0), (0.1, 0.0)):
        frames.add(hooks.HookKeyframe(strength, start, guarantee_steps=3))
    group.add(hook)
    group.set_keyframes_on_hooks(frames)
    return hooks.set_hooks_for_conditioning(conditioning, group)


class PlainJudge:
    """Exactly what `Judge` lists, and so no `look`."""

    grade, is_metered, answers_openly, identity, sampling = "exact", False, True, "", Sampling()
    boxes_y_first, concurrency = False, 1

    def reply(self, conversation, job):
        raise NotImplementedError

    def answer(self, image, questions, job):
        return ExactJudge().answer(image, questions, job)


@node("GRAPE_MLLM")
def plain_judge():
    return PlainJudge()


@node("GRAPE_MLLM")
def world_checker():
    return World()


@node("MODEL", "CLIP", "VAE", "CONTROL_NET", kind="STRING", width="INT", label="STRING", lora="INT")
def tiny_model(kind, width=16, label="", lora=0):
    model = tiny.model(kind, width, lora, lambda timestep: SEEN[label].append(timestep))
    return model, tiny.TextEncoder(width), tiny.Autoencoder(), tiny.control_net(width)


@node("MOCE_SCORER", label="STRING")
def tiny_scorer(label):
    return tiny.Scorer(lambda images: SEEN[label].append(summary(images)))


@node("LATENT", batch="INT", masked="INT")
def tiny_latent(batch, masked=0):
    samples = torch.randn(batch, 4, 8, 8, generator=torch.Generator().manual_seed(0))
    return {"samples": samples, **({"noise_mask": torch.ones(1, 1, 8, 8).tril()} if masked else {})}


@node("CLIP", "CLIP_VISION", "VAE", vision="INT")
def stand_ins(vision=1280):
    return stand_ins_for.Text(), stand_ins_for.Vision(vision), stand_ins_for.VideoAutoencoder()


@node("STRING", editor="GRAPE_EDITOR")
def settings_of(editor):
    return json.dumps([editor.settings.steps, editor.settings.text_guidance])


@node("MODEL", model="MODEL", stack="STRING")
def lora_stack(model, stack):
    """As other packs' loaders do it: the files are inside one JSON widget."""
    for row in json.loads(stack):
        if row["on"]:
            (model,) = LoraLoaderModelOnly().load_lora_model_only(model, row["lora"], 1.0)
    return model


@node("MODEL", model="MODEL")
def subclassed(model):
    """As Nunchaku builds it."""
    changed = model.clone()
    changed.model = copy(model.model)
    changed.model.__class__ = type("NunchakuQwenImage", (type(model.model),), {})
    return changed


@PromptServer.instance.routes.post("/host")
async def _change_host(request):
    """Takes names away from the pack, as a later host may. The host itself still needs them."""
    given = await request.json()
    (ours,) = (
        own for name, own in list(sys.modules.items()) if name.endswith("-moce.common.compat")
    )
    ours.resolve_name = lambda path: resolve_name(path + "_gone" * (path in given["without"]))
    return web.json_response({})


@node("MODEL", model="MODEL")
def one_text_only(model):
    """As a patch that keeps what it made of the first text."""
    patched, texts = model.clone(), []

    def guard(apply, given):
        texts.append(given["c"]["c_crossattn"])
        if not torch.equal(texts[0], texts[-1]):
            raise RuntimeError("the text changed")
        return apply(given["input"], given["timestep"], **given["c"])

    patched.set_model_unet_function_wrapper(guard)
    return patched


@node("MODEL", model="MODEL")
def compiled(model):
    set_torch_compile_wrapper(patched := model.clone(), backend="eager")
    return patched


@node(
    "LATENT",
    model="MODEL",
    clip="CLIP",
    latent_image="LATENT",
    positive="CONDITIONING",
    negative="CONDITIONING",
    settings="STRING",
    first="STRING",
)
def auto_stage(model, clip, latent_image, positive, negative, settings, first):
    """Auto Sampler's own staged picture, with a switch at step 3."""
    given = KSamplerSettings(model, latent_image=latent_image, sigmas=None, **json.loads(settings))
    sampling = AutoSampling(given, clip, None, None, "a cup", "", positive, negative)
    return given.latent(sampling.sampler([first]).draw([(3,)]))
