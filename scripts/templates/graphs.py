"""The templates' graphs."""

from collections.abc import Callable
from typing import Any

from ...common import downloads
from ..harness.graph import Graph, Node
from . import parts
from .parts import Model

SCENE = "a green bench, a red bicycle and three yellow ducks beside a stone fountain"
EXAMPLE = "a girl in a pink dress under a night sky with a full moon"


def _begin(text: str) -> tuple[Graph, Node, Node]:
    graph = Graph()
    graph.group("Start here")
    prompt = graph.add("PrimitiveStringMultiline", "prompt", value=text)
    return graph, prompt, graph.add("PrimitiveInt", "seed", value=0)


def _show(
    graph: Graph, before: Node, after: Node, prefix: str = "grape", below: bool = False
) -> Graph:
    graph.group("Result", below)
    graph.add("PreviewImage", "before", images=before)
    if below:
        graph.column()
    graph.add("SaveImage", "after", images=after, filename_prefix=prefix)
    return graph


def _fix(graph: Graph, **inputs: Any) -> Node:
    """A new picture is allowed only from the model that drew the first."""
    graph.group("Fix")
    return graph.add("GraPEFixImage", **{"may_redraw": False, **inputs}, repairs="aimed")


def grape_klein() -> Graph:
    graph, prompt, seed = _begin(SCENE)
    graph.group("Models")
    klein = parts.klein(graph)
    graph.group("Draw", below=True)
    image = parts.klein_draw(graph, klein, prompt, seed)
    fixed = _fix(graph, may_redraw=True, image=image, prompt="", seed=0)
    return _show(graph, image, fixed)


def grape_qwen() -> Graph:
    graph, prompt, seed = _begin(SCENE)
    graph.group("Draw")
    image = parts.z_image_draw(graph, parts.z_image(graph), prompt, seed)
    graph.group("Judge", below=True)
    seeing = {"mllm": parts.hosted(graph), "locator": parts.sam3(graph)}
    graph.group("Editor")
    editor = parts.editor(graph, parts.qwen_edit(graph))
    fixed = _fix(graph, image=image, prompt=prompt, editor=editor, seed=seed, **seeing)
    return _show(graph, image, fixed)


def fix_my_picture() -> Graph:
    graph, prompt, seed = _begin(EXAMPLE)
    graph.group("Your picture")
    image = graph.add("LoadImage", image="example.png")
    graph.group("Models")
    seeing, editor = parts.witnesses(graph), parts.editor(graph, parts.klein(graph))
    fixed = _fix(graph, image=image, prompt=prompt, editor=editor, seed=seed, **seeing)
    return _show(graph, image, fixed)


def _checked_iterator(
    graph: Graph, image: Node, prompt: Node, seed: Node, mllm: Node, **locator: Node
) -> Node:
    graph.group("Plan")
    checklist = graph.add("GraPEChecklist", text=prompt, source="mllm", mllm=mllm)
    asked = {"mllm": mllm, "style": "checklist", "checklist": checklist, **locator}
    plan = graph.add("GraPEPlan", image=image, prompt=prompt, **asked)
    checking = {"checker": mllm, "checklist": checklist, **locator}
    return graph.add(
        "GraPEPlanIterator", image=image, plan=plan, seed=seed, **checking, repairs="aimed"
    )


def _klein_step(graph: Graph, klein: Model, loop: Node) -> Node:
    image, instruction = loop.output("image"), loop.output("instruction")
    edited = parts.klein_edit(graph, klein, image, instruction, loop.output("seed"))
    return graph.add("GraPEKeepUnchanged", source=image, edited=edited, instruction=instruction)


def _end(graph: Graph, loop: Node, **branches: Node) -> Node:
    graph.group("End")
    return graph.add("GraPEPlanIteratorEnd", loop=loop, **branches)


def open_loop() -> Graph:
    graph, prompt, seed = _begin(SCENE)
    graph.group("Models")
    klein, mllm = parts.klein(graph), parts.judge(graph)
    graph.group("Draw", below=True)
    image = parts.klein_draw(graph, klein, prompt, seed)
    loop = _checked_iterator(graph, image, prompt, seed, mllm)
    graph.group("Your editor")
    edited = _klein_step(graph, klein, loop)
    graph.group("Or draw again", below=True)
    again = parts.klein_draw(graph, klein, loop.output("prompt"), loop.output("seed"), "Draw again")
    return _show(graph, image, _end(graph, loop, image=edited, regenerated=again), below=True)


def inpaint() -> Graph:
    graph, prompt, seed = _begin(EXAMPLE)
    graph.group("Your picture")
    image = graph.add("LoadImage", image="example.png")
    graph.group("Models", below=True)
    z_image, mllm, locator = parts.z_image(graph), parts.judge(graph), parts.locator(graph)
    loop = _checked_iterator(graph, image, prompt, seed, mllm, locator=locator)
    graph.group("Inpaint the region")
    painted = parts.inpaint(graph, z_image, loop)
    return _show(graph, image, _end(graph, loop, image=painted), below=True)


def grape_sdxl() -> Graph:
    graph, prompt, seed = _begin(SCENE)
    graph.group("Your checkpoint")
    sdxl = parts.checkpoint(graph, downloads.SDXL)
    image = parts.sdxl_draw(graph, sdxl, prompt, seed, 25)
    fixed = _fix(graph, may_redraw=True, image=image, prompt="", seed=0)
    return _show(graph, image, fixed)


def _grape_paper(load_editor: Callable[[Graph, Model], Node]) -> Graph:
    graph, prompt, seed = _begin(SCENE)
    graph.group("Generate")
    sdxl = parts.checkpoint(graph, downloads.SDXL)
    image = parts.sdxl_draw(graph, sdxl, prompt, seed)
    graph.group("Editor", below=True)
    editor = load_editor(graph, sdxl)
    graph.group("Plan")
    planner = parts.hosted(graph)
    plan = graph.add("GraPEPlan", image=image, prompt=prompt, mllm=planner, style="object-centric")
    graph.group("Edit, one step at a time")
    loop = graph.add("GraPEPlanIterator", image=image, plan=plan, seed=seed, repairs="sentences")
    step = {name: loop.output(name) for name in ("image", "instruction", "seed")}
    edited = graph.add("GraPEInstructEdit", editor=editor, **step, keep_unchanged=False)
    end = _end(graph, loop, image=edited)
    parts.score(graph, end, prompt)
    graph.move_last("Plan")
    return _show(graph, image, end, below=True)


def grape_pixedit() -> Graph:
    def load(graph: Graph, sdxl: Model) -> Node:
        t5 = graph.add("CLIPLoader", clip_name=downloads.T5, type="pixart")
        return graph.add("GraPELoadEditor", model=downloads.PIXEDIT, clip=t5, vae=sdxl.vae)

    return _grape_paper(load)


def grape_aurora() -> Graph:
    return _grape_paper(lambda g, _: g.add("GraPELoadDiffusersEditor", model="McGill-NLP/AURORA"))


def moce_paper() -> Graph:
    graph, prompt, seed = _begin("a tea cup of iced coke")
    graph.group("Concepts")
    mllm = parts.judge(graph)
    concepts = graph.add("MoCEConcepts", prompt=prompt, mllm=mllm)
    scorer = graph.add("MoCELoadScorer", model="openai/clip-vit-base-patch32")
    graph.group("Models")
    with graph.subgraph("Load SDXL and its refiner"):
        sdxl, refiner = (
            parts.checkpoint(graph, downloads.SDXL),
            parts.checkpoint(graph, downloads.REFINER),
        )
    with graph.subgraph("Encode the stages", ("width", "height", "batch_size")):
        sampling = parts.sdxl_sampling(graph, sdxl, prompt, seed, 40)
        graph.column()
        stages = {
            "first": parts.encode(graph, sdxl, concepts.output("first_prompt"), "First concept"),
            "second_positive": parts.encode(graph, refiner, prompt, "For the refiner"),
            "second_negative": parts.encode(graph, refiner, "", "Negative for the refiner"),
        }
    with graph.subgraph("Plain, to compare"):
        plain = parts.sample(graph, sdxl, sampling)
    graph.group("In two stages")
    search = {"search": "binary", "switch_step": 5, "scorer": scorer, "concepts": concepts}
    sampler = graph.add(
        "MoCESampler", **sampling, **stages, **search, vae=sdxl.vae, second_model=refiner.model
    )
    image = parts.decode(graph, sdxl, sampler)
    parts.score(graph, image, prompt, mllm)
    graph.group("Probes")
    graph.add("PreviewImage", "probes", images=sampler.output("probes"))
    return _show(graph, plain, image, "moce", below=True)


def _z_image_in_stages(graph: Graph, z_image: Model, prompt: Node, seed: Node, mllm: Node) -> Node:
    graph.group("In stages")
    latent = parts.z_image_latent(graph)
    given = {"clip": z_image.clip, "vae": z_image.vae, "mllm": mllm, "prompt": prompt}
    return graph.add(
        "MoCEAutoSampler", **parts.z_image_settings(z_image, seed), **given, latent_image=latent
    )


def moce_flow() -> Graph:
    graph, prompt, seed = _begin("tomato soup served in a crystal flower vase")
    graph.group("Models")
    z_image, mllm = parts.z_image(graph), parts.judge(graph)
    sampler = _z_image_in_stages(graph, z_image, prompt, seed, mllm)
    image = parts.decode(graph, z_image, sampler)
    plain = graph.add(
        "VAEDecode", "Plain, to compare", samples=sampler.output("plain"), vae=z_image.vae
    )
    graph.group("Probes")
    graph.add("PreviewImage", "probes", images=sampler.output("probes"))
    return _show(graph, plain, image, "moce", below=True)


def moce_then_grape() -> Graph:
    graph, prompt, seed = _begin("a tea cup of iced coke on a blue book, beside two lemons")
    graph.group("Models")
    z_image, seeing = parts.z_image(graph), parts.witnesses(graph)
    editor = parts.editor(graph, parts.klein(graph))
    image = parts.decode(
        graph, z_image, _z_image_in_stages(graph, z_image, prompt, seed, seeing["mllm"])
    )
    fixed = _fix(graph, image=image, prompt=prompt, editor=editor, seed=seed, **seeing)
    return _show(graph, image, fixed)
