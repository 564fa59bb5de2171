"""GraPE and MoCE on the miniature models, with exact or small real judges."""

from typing import Any

from ..scripts.harness.graph import Graph, Node
from .scenes import SIZE

SMOLVLM, SIGLIP = "HuggingFaceTB/SmolVLM-256M-Instruct", "google/siglip-base-patch16-224"
DETR, SAM2 = "facebook/detr-resnet-50", "facebook/sam2.1-hiera-tiny"
SCENE = "a red circle, a blue square and a green triangle"
COUNTED_SCENE = "three red circles, a purple square, a green triangle and no star"
BLIND_SPOT = "a triangle holding a red dot"
_UNGUIDED = {"cfg": 1.0, "sampler_name": "euler", "scheduler": "simple", "denoise": 1.0}


def sampling(
    graph: Graph, generator: Node, text: Any, seed: Any, steps: int, count: int = 1
) -> dict[str, Any]:
    """KSampler's inputs. Without guidance the generator makes enough mistakes to be worth fixing."""
    return {
        "model": generator,
        "positive": graph.add("CLIPTextEncode", clip=generator.output("CLIP"), text=text),
        "negative": graph.add("CLIPTextEncode", clip=generator.output("CLIP"), text=""),
        "latent_image": graph.add("EmptyLatentImage", width=SIZE, height=SIZE, batch_size=count),
        "seed": seed,
        "steps": steps,
        **_UNGUIDED,
    }


def draw(graph: Graph, generator: Node, text: Any, seed: Any, count: int = 1) -> Node:
    inputs = sampling(graph, generator, text, seed, 10, count)
    graph.column()
    return graph.add(
        "VAEDecode", samples=graph.add("KSampler", **inputs), vae=generator.output("VAE")
    )


def editor(graph: Graph) -> Node:
    parts = graph.add("MiniatureLoader", model="editor")
    settings = {"steps": 6, "text_guidance": 1.2, "image_guidance": 1.0, "resolution": SIZE}
    return graph.add(
        "GraPEEditorFromModel",
        model=parts,
        clip=parts.output("CLIP"),
        vae=parts.output("VAE"),
        sampler="euler",
        scheduler="simple",
        **settings,
    )


def painter(graph: Graph, generator: Node) -> Node:
    parts = {"model": generator, "clip": generator.output("CLIP"), "vae": generator.output("VAE")}
    settings = {"steps": 8, "cfg": 1.0, "sampler_name": "euler", "scheduler": "simple"}
    return graph.add("GraPEMakePainter", **parts, **settings)


def score(graph: Graph, image: Node, mllm: Node, checklist: Node) -> None:
    judged = graph.add("GraPEScoreImage", image=image, mllm=mllm, checklist=checklist)
    graph.add("PreviewImage", "answers", images=judged.output("sheet"))


def fix(text: str = COUNTED_SCENE, seed: int = 0, count: int = 1, may_redraw: bool = True) -> Graph:
    """Fix Image, with the exact reader as both witnesses."""
    graph = Graph()
    graph.group("Prompt")
    prompt = graph.add("PrimitiveStringMultiline", "prompt", value=text)
    shared_seed = graph.add("PrimitiveInt", "seed", value=seed)
    graph.group("Draw")
    generator = graph.add("MiniatureLoader", model="generator")
    with graph.subgraph("Draw with the miniature"):
        image = draw(graph, generator, prompt, shared_seed, count)
    return _fixing(graph, image, prompt, generator, shared_seed, may_redraw)


def fix_my_picture(text: str = SCENE, file: str = "example.png") -> Graph:
    graph = Graph()
    graph.group("Prompt")
    prompt = graph.add("PrimitiveStringMultiline", "prompt", value=text)
    graph.group("Load")
    image = graph.add("LoadImage", image=file)
    generator = graph.add("MiniatureLoader", model="generator")
    return _fixing(graph, image, prompt, generator, 0, may_redraw=False)


def _fixing(
    graph: Graph, image: Node, prompt: Node, generator: Node, seed: Node | int, may_redraw: bool
) -> Graph:
    graph.group("Models")
    with graph.subgraph("Judge and editor"):
        reader = graph.add("MiniatureReader")
        parts = {"mllm": reader, "locator": reader.output("locator"), "editor": editor(graph)}
    parts["painter"] = painter(graph, generator)
    graph.add("PreviewImage", "before", images=image)
    graph.group("Fix")
    settings = {"seed": seed, "may_redraw": may_redraw, "repairs": "aimed"}
    fixed = graph.add("GraPEFixImage", image=image, prompt=prompt, **parts, **settings)
    graph.group("Result")
    graph.add("SaveImage", "after", images=fixed, filename_prefix="grape")
    return graph


def mend(text: str = COUNTED_SCENE, seed: int = 0) -> Graph:
    """The open loop. The exact reader is both witnesses: SmolVLM can't tell these shapes well enough to help."""
    return grape(text, seed, exact=True, by_phrases=True)


def grape(text: str = SCENE, seed: int = 0, exact: bool = False, by_phrases: bool = False) -> Graph:
    graph = Graph()
    graph.group("Generate")
    prompt = graph.add("PrimitiveStringMultiline", "prompt", value=text)
    generator = graph.add("MiniatureLoader", model="generator")
    image = draw(graph, generator, prompt, seed)
    graph.add("PreviewImage", "before", images=image)

    graph.group("Plan")
    mllm = graph.add("MiniatureReader") if exact else graph.add("GraPELocalMLLM", model=SMOLVLM)
    witnesses = {"checker": mllm, **({"locator": mllm.output("locator")} if exact else {})}
    if by_phrases:
        checklist = graph.add("GraPEChecklist", text=prompt, source="phrases")
    else:
        questions = graph.add("MiniatureQuestions", prompt=prompt)
        checklist = graph.add("GraPEChecklist", text=questions, source="typed")
    plan = graph.add(
        "GraPEPlan", image=image, prompt=prompt, mllm=mllm, style="checklist", checklist=checklist
    )

    graph.group("Edit, and check each edit")
    loop = graph.add(
        "GraPEPlanIterator",
        image=image,
        plan=plan,
        seed=seed,
        **witnesses,
        checklist=checklist,
        budget=8,
        replan=False,
    )
    graph.column()
    edit = graph.add(
        "GraPEInstructEdit",
        editor=editor(graph),
        image=loop.output("image"),
        instruction=loop.output("instruction"),
        seed=loop.output("seed"),
    )

    graph.group("Or regenerate", below=True)
    again = draw(graph, generator, loop.output("prompt"), loop.output("seed"))

    graph.group("Result")
    end = graph.add("GraPEPlanIteratorEnd", loop=loop, image=edit, regenerated=again)
    graph.add("SaveImage", "after", images=end, filename_prefix="grape")
    graph.add("PreviewImage", "history", images=end.output("history"))
    graph.column()
    score(graph, end, graph.add("MiniatureReader"), checklist)
    return graph


def moce(text: str = BLIND_SPOT, seed: int = 0, exact: bool = False) -> Graph:
    graph = Graph()
    graph.group("Concepts")
    prompt = graph.add("PrimitiveStringMultiline", "prompt", value=text)
    first, _, second = text.partition(" holding ")
    concepts = graph.add("MoCEConcepts", prompt=prompt, first=first, second=second)
    scorer = (
        graph.add("MiniatureReader").output("scorer")
        if exact
        else graph.add("MoCELoadScorer", model=SIGLIP)
    )

    graph.group("Model")
    generator = graph.add("MiniatureLoader", model="generator")
    opening = graph.add(
        "CLIPTextEncode", clip=generator.output("CLIP"), text=concepts.output("first_prompt")
    )
    inputs = sampling(graph, generator, prompt, seed, 40)

    graph.group("Plain")
    plain = graph.add(
        "VAEDecode", samples=graph.add("KSampler", **inputs), vae=generator.output("VAE")
    )
    graph.add("PreviewImage", "before", images=plain)

    graph.group("In two stages")
    staged = graph.add(
        "MoCESampler",
        **inputs,
        first=opening,
        search="binary",
        switch_step=10,
        vae=generator.output("VAE"),
        scorer=scorer,
        concepts=concepts,
    )
    graph.column()
    image = graph.add("VAEDecode", samples=staged, vae=generator.output("VAE"))
    graph.add("SaveImage", "after", images=image, filename_prefix="moce")
    graph.add("PreviewImage", "probes", images=staged.output("probes"))

    graph.group("Score")
    checklist = graph.add("GraPEChecklist", text=prompt, source="phrases")
    score(graph, image, graph.add("MiniatureReader"), checklist)
    return graph


def rescue(text: str = BLIND_SPOT, seed: int = 0, steps: int = 8, count: int = 1) -> Graph:
    """MoCE with only a prompt to type."""
    graph = Graph()
    graph.group("Models")
    prompt = graph.add("PrimitiveStringMultiline", "prompt", value=text)
    graph.column()
    generator, judge = graph.add("MiniatureLoader", model="generator"), graph.add("MiniatureReader")
    clip, vae = generator.output("CLIP"), generator.output("VAE")
    latent = graph.add("EmptyLatentImage", width=SIZE, height=SIZE, batch_size=count)
    graph.group("In stages")
    given = {"model": generator, "clip": clip, "vae": vae, "mllm": judge, "prompt": prompt}
    sampler = graph.add(
        "MoCEAutoSampler", **given, latent_image=latent, seed=seed, steps=steps, **_UNGUIDED
    )
    plain = graph.add("VAEDecode", samples=sampler.output("plain"), vae=vae)
    image = graph.add("VAEDecode", samples=sampler, vae=vae)
    graph.group("Result")
    graph.add("PreviewImage", "probes", images=sampler.output("probes"))
    graph.group("Before and after", below=True)
    graph.add("PreviewImage", "before", images=plain)
    graph.column()
    graph.add("SaveImage", "after", images=image, filename_prefix="moce")
    return graph


def draft(text: str, file: str) -> Graph:
    """Mends a real picture as far as that can be done with no diffusion model."""
    graph = Graph()
    fixed = graph.add(
        "GraPEFixImage",
        image=graph.add("LoadImage", image=file),
        prompt=text,
        mllm=graph.add("GraPELocalMLLM", model=SMOLVLM),
        editor=graph.add("DraftPainter"),
        seed=0,
        locator=graph.add("GraPELoadLocator", model=DETR, outlines=SAM2),
        budget=4,
        repairs="aimed",
    )
    graph.add("PreviewImage", "after", images=fixed)
    graph.add("PreviewImage", "history", images=fixed.output("history"))
    graph.add("PreviewAny", "report", source=fixed.output("report"))
    return graph
