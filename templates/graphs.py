"""The eight templates' graphs."""

from collections.abc import Callable
from typing import Any

from ..harness.graph import Graph, Node
from . import parts
from .parts import Model

SCENE = "a green bench, a red bicycle and three yellow ducks beside a stone fountain"
SUBGRAPH = "Qwen-Image-Edit"


def _begin(text: str) -> tuple[Graph, Node, Node]:
    graph = Graph()
    graph.group("Start here")
    prompt = graph.add("PrimitiveStringMultiline", "prompt", value=text)
    return graph, prompt, graph.add("PrimitiveInt", "seed", value=0)


def _local(graph: Graph) -> Node:
    return graph.add("GraPELocalMLLM", model="Qwen/Qwen3-VL-4B-Instruct")


def _hosted(graph: Graph, title: str = "") -> Node:
    return graph.add("GraPEApiMLLM", title, profile="openai", model="", temperature=0.0)


def _checklist(graph: Graph, prompt: Node, mllm: Node) -> Node:
    return graph.add("GraPEChecklist", text=prompt, source="mllm", mllm=mllm)


def _score(graph: Graph, image: Node, mllm: Node, checklist: Node) -> None:
    judged = graph.add("GraPEScoreImage", image=image, mllm=mllm, checklist=checklist)
    graph.column()
    graph.add("PreviewImage", "answers", images=judged[6])


def _result(graph: Graph, original: Node, loop: Node, **branches: Node) -> Node:
    graph.group("Result")
    end = graph.add("GraPEPlanIteratorEnd", loop=loop, **branches)
    graph.add("PreviewImage", "history", images=end[1])
    graph.column()
    graph.add("PreviewImage", "before", images=original)
    graph.add("SaveImage", "after", images=end, filename_prefix="grape")
    return end


def _grape_paper(load_editor: Callable[[Graph, Model], Node]) -> Graph:
    graph, prompt, seed = _begin(SCENE)
    sdxl = parts.checkpoint(graph, parts.SDXL)
    editor = load_editor(graph, sdxl)
    graph.group("Generate")
    image = parts.draw(graph, sdxl, parts.sdxl_sampling(graph, sdxl, prompt, seed, 50))
    graph.group("Plan")
    planner = _hosted(graph)
    plan = graph.add("GraPEPlan", image=image, prompt=prompt, mllm=planner, style="object-centric")
    graph.add("PreviewAny", "analysis", source=plan[3])
    graph.group("Edit, one step at a time")
    loop = graph.add("GraPEPlanIterator", image=image, plan=plan, seed=seed)
    step = {"image": loop[1], "instruction": loop[2], "seed": loop[3]}
    edited = graph.add("GraPEInstructEdit", editor=editor, **step, keep_unchanged=False)
    end = _result(graph, image, loop, image=edited)
    graph.group("Score (optional)", below=True)
    judge = _hosted(graph, "judge")
    _score(graph, end, judge, _checklist(graph, prompt, judge))
    return graph


def grape_pixedit() -> Graph:
    def load(graph: Graph, sdxl: Model) -> Node:
        t5 = graph.add("CLIPLoader", clip_name=parts.T5, type="pixart")
        return graph.add("GraPELoadEditor", model=parts.PIXEDIT, clip=t5, vae=sdxl.vae)

    return _grape_paper(load)


def grape_aurora() -> Graph:
    return _grape_paper(lambda g, _: g.add("GraPELoadDiffusersEditor", model="McGill-NLP/AURORA"))


def _checked_loop(
    graph: Graph,
    start: dict[str, Node],
    style: str,
    edit: Callable[[Any, Any, Any], Node],
    regenerate: Callable[[Any, Any], Node],
) -> Graph:
    """`start` has the first image, the prompt, the seed and the mllm."""
    image, prompt, mllm = start["image"], start["prompt"], start["mllm"]
    graph.group("Plan")
    checklist = _checklist(graph, prompt, mllm)
    asks = {"checklist": checklist} if style == "checklist" else {}
    plan = graph.add("GraPEPlan", image=image, prompt=prompt, mllm=mllm, style=style, **asks)
    checking = {"checker": mllm, "checklist": checklist, "policy": "checked", "budget": 8}
    loop = graph.add("GraPEPlanIterator", image=image, plan=plan, seed=start["seed"], **checking)
    graph.group("Edit")
    edited = edit(loop[1], loop[2], loop[3])
    kept = graph.add("GraPEKeepUnchanged", source=loop[1], edited=edited, instruction=loop[2])
    graph.group("Or regenerate", below=True)
    end = _result(graph, image, loop, image=kept, regenerated=regenerate(loop[5], loop[3]))
    graph.group("Score (optional)", below=True)
    _score(graph, end, mllm, checklist)
    return graph


def grape_klein() -> Graph:
    graph, prompt, seed = _begin(SCENE)
    klein, mllm = parts.klein(graph), _local(graph)
    graph.group("Generate")
    image = parts.klein_draw(graph, klein, prompt, seed)
    return _checked_loop(
        graph,
        {"image": image, "prompt": prompt, "seed": seed, "mllm": mllm},
        "checklist",
        lambda *step: parts.klein_edit(graph, klein, *step),
        lambda *step: parts.klein_draw(graph, klein, *step),
    )


def grape_qwen() -> Graph:
    graph, prompt, seed = _begin(SCENE)
    z_image, mllm = parts.z_image(graph), _hosted(graph)

    def draw(prompt: Any, seed: Any) -> Node:
        return parts.draw(graph, z_image, parts.z_image_sampling(graph, z_image, prompt, seed))

    def edit(*step: Any) -> Node:
        with graph.subgraph(SUBGRAPH):
            qwen = parts.qwen_editor(graph)
            graph.column()
            return parts.qwen_edit(graph, qwen, *step)

    graph.group("Generate")
    start = {"image": draw(prompt, seed), "prompt": prompt, "seed": seed, "mllm": mllm}
    return _checked_loop(graph, start, "object-centric", edit, draw)


def fix_my_picture() -> Graph:
    graph, prompt, seed = _begin("a girl in a red dress under a night sky with a full moon")
    image = graph.add("LoadImage", image="example.png")
    graph.group("Models")
    klein, mllm = parts.klein(graph), _local(graph)
    graph.group("Plan the edits, or type them")
    plan = graph.add("GraPEPlan", image=image, prompt=prompt, mllm=mllm, style="checklist")
    graph.add("GraPEPlanFromText", text="Make the dress red\nAdd a full moon", format="lines")
    graph.group("Edit, one step at a time")
    loop = graph.add("GraPEPlanIterator", image=image, plan=plan, seed=seed)
    scaling = {"upscale_method": "lanczos", "megapixels": 1.0, "resolution_steps": 1}
    small = graph.add("ImageScaleToTotalPixels", image=loop[1], **scaling)
    graph.column()
    edited = parts.klein_edit(graph, klein, small, loop[2], loop[3])
    _result(
        graph,
        image,
        loop,
        image=graph.add("GraPEKeepUnchanged", source=loop[1], edited=edited, instruction=loop[2]),
    )
    return graph


def _staged(
    graph: Graph, model: Model, sampling: dict[str, Any], **search: Any
) -> tuple[Node, Node]:
    graph.column()
    sampler = graph.add("MoCESampler", **sampling, switch_step=5, vae=model.vae, **search)
    return parts.decode(graph, model, sampler), sampler


def _beside_plain(graph: Graph, model: Model, sampling: dict[str, Any], **search: Any) -> Node:
    image, sampler = _staged(graph, model, sampling, **search)
    graph.group("Plain, to compare")
    plain = parts.decode(graph, model, graph.add("KSampler", **sampling))
    graph.group("Result")
    graph.add("PreviewImage", "probes", images=sampler[1])
    graph.column()
    graph.add("PreviewImage", "before", images=plain)
    graph.add("SaveImage", "after", images=image, filename_prefix="moce")
    graph.group("Score (optional)", below=True)
    return image


def moce_paper() -> Graph:
    graph, prompt, seed = _begin("a tea cup of iced coke")
    sdxl, refiner = parts.checkpoint(graph, parts.SDXL), parts.checkpoint(graph, parts.REFINER)
    graph.group("Concepts")
    mllm = _local(graph)
    concepts = graph.add("MoCEConcepts", prompt=prompt, mllm=mllm)
    scorer = graph.add("MoCELoadScorer", model="openai/clip-vit-base-patch32")
    graph.group("In two stages")
    first = parts.encode(graph, sdxl, concepts[1], "First concept")
    sampling = parts.sdxl_sampling(graph, sdxl, prompt, seed, 40)
    second = {
        "second_model": refiner.model,
        "second_positive": parts.encode(graph, refiner, prompt, "For the refiner"),
        "second_negative": parts.encode(graph, refiner, "", "Negative for the refiner"),
    }
    search = {"first": first, "search": "binary", "scorer": scorer, "concepts": concepts}
    image = _beside_plain(graph, sdxl, sampling, **search, **second)
    _score(graph, image, mllm, _checklist(graph, prompt, mllm))
    return graph


def _fast_search(graph: Graph, model: Model, prompt: Node, mllm: Node) -> dict[str, Any]:
    graph.group("Concepts")
    concepts = graph.add("MoCEConcepts", prompt=prompt, mllm=mllm)
    scorer = graph.add("MoCEScorerFromMLLM", mllm=mllm)
    graph.group("In stages")
    first = parts.encode(graph, model, concepts[1], "First concept")
    middle = parts.encode(graph, model, concepts[2], "First two concepts")
    return {
        "first": first,
        "middle": middle,
        "search": "fast",
        "scorer": scorer,
        "concepts": concepts,
    }


def moce_flow() -> Graph:
    graph, prompt, seed = _begin("tomato soup served in a crystal flower vase")
    z_image, mllm = parts.z_image(graph), _local(graph)
    search = _fast_search(graph, z_image, prompt, mllm)
    sampling = parts.z_image_sampling(graph, z_image, prompt, seed)
    image = _beside_plain(graph, z_image, sampling, **search)
    _score(graph, image, mllm, _checklist(graph, prompt, mllm))
    return graph


def moce_then_grape() -> Graph:
    graph, prompt, seed = _begin("a tea cup of iced coke on a blue book, beside two lemons")
    z_image, mllm = parts.z_image(graph), _local(graph)
    search = _fast_search(graph, z_image, prompt, mllm)

    def draw(prompt: Any, seed: Any) -> Node:
        sampling = parts.z_image_sampling(graph, z_image, prompt, seed)
        return _staged(graph, z_image, sampling, **search)[0]

    def edit(*step: Any) -> Node:
        klein = parts.klein(graph)
        graph.column()
        return parts.klein_edit(graph, klein, *step)

    start = {"image": draw(prompt, seed), "prompt": prompt, "seed": seed, "mllm": mllm}
    return _checked_loop(graph, start, "checklist", edit, draw)
