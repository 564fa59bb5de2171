"""Checks from the graph alone whether a loop can work, and if not, says which wire to change."""

from collections.abc import Collection
from dataclasses import dataclass

from ...planners.loop.task import EditorState
from ...planners.repairs.proposal import Tools
from ..graph import Graph, Link, reachable
from .body import ITERATOR, PICTURE_OUTPUTS, TEXT_OUTPUTS, Body, Output

_KEEP_UNCHANGED = "GraPEKeepUnchanged"
# A size or a caption may be worked out from the picture, but does not carry it.
_NON_PICTURE_TYPES = ("MASK", "INT", "FLOAT", "BOOLEAN", "STRING")
_PROMPT_INPUT_TYPES = ("CONDITIONING", "GUIDER", "BASIC_PIPE")
_PROMPT_INPUT_NAMES = ("text", "prompt", "instruction", "positive")


class WiringError(ValueError):
    pass


@dataclass(frozen=True)
class Demand:
    """What a run may ask of the body. Wires that the run will never use are not checked."""

    edits: bool = True
    # True if an edit may start from something other than the image that went into the iterator.
    builds_on_edits: bool = True
    regenerates: bool = True


def _shaping_links(graph: Graph, node: str) -> list[Link]:
    """Returns the inputs through which a picture or an instruction can shape the node's result."""
    links = graph.links(node)
    if graph.class_type(node) == _KEEP_UNCHANGED:
        return [link for name, link in links.items() if name == "edited"]
    links.pop("negative", None)
    latent, is_full_noise = links.get("latent_image"), graph.inputs(node).get("denoise") == 1
    if latent and is_full_noise and graph.class_type(latent.node) == "VAEEncode":
        del links["latent_image"]  # Noise replaces all of it.
    return list(links.values())


def _trace(body: Body, result: Link, skipping: Collection[str] = ()) -> set[Link]:
    """Returns the links that shape a result, back to the iterator, bar types in `skipping`."""
    graph = body.graph

    def links(node: str) -> list[Link]:
        shaping = [] if node == body.iterator else _shaping_links(graph, node)
        return [link for link in shaping if graph.link_type(link) not in skipping]

    nodes = reachable([result.node], lambda node: (link.node for link in links(node)))
    return {result}.union(*map(links, nodes))


def _takes_prompt(graph: Graph, node: str) -> bool:
    """Returns whether the node has an input for a prompt, as text or as conditioning."""
    return any(
        kind in _PROMPT_INPUT_TYPES
        or (
            kind == "STRING"
            and (name in _PROMPT_INPUT_NAMES or any(option.get("multiline") for option in options))
        )
        for name, (kind, *options) in graph.sockets(node).items()
    )


def _editing_nodes(body: Body, traced: set[Link]) -> list[str]:
    """Returns the traced nodes inside the loop that may change a picture: not Keep Unchanged."""
    nodes = {link.node for link in traced} & body.inside
    return sorted(node for node in nodes if body.graph.class_type(node) != _KEEP_UNCHANGED)


def _stranded_editor(body: Body, end: str) -> str | None:
    """Returns the last node that makes a picture from the instruction, if there is one.

    When the result doesn't depend on the instruction, this is the editor that was left unwired.
    """
    graph = body.graph
    regenerated = body.results(end).get("regenerate")
    editors = [
        node
        for node in sorted(body.inside)
        if "IMAGE" in graph.output_types(node)
        and not graph.is_output(node)
        and (regenerated is None or node != regenerated.node)
        and body.includes_output(_trace(body, Link(node, 0)), TEXT_OUTPUTS)
    ]
    return max(editors, key=lambda node: len(body.upstream_inside(node)), default=None)


def editor_state(body: Body, end: str) -> EditorState:
    """Returns whether the body's editor is wired, absent, or not given the instruction."""
    traced = _trace(body, body.results(end)["edit"])
    if body.link(Output.DRAFT) in traced:  # A draft is of use even as it is.
        return "wired"
    if not _editing_nodes(body, traced):
        return "absent"
    return "wired" if body.includes_output(traced, TEXT_OUTPUTS) else "uninstructed"


def available_tools(body: Body, end: str, aims: bool) -> Tools:
    """Returns what the body can mend with: a painter if it reads the draft, or else an editor."""
    traced = _trace(body, body.results(end)["edit"])
    if not aims or body.link(Output.DRAFT) not in traced:
        return Tools(may_aim=aims)
    paints = bool(_editing_nodes(body, traced))
    return Tools(has_editor=False, takes_drafts=True, paints=paints, may_aim=True, paints_once=True)


def _check_instruction(body: Body, end: str) -> None:
    """Raises a WiringError if the body has an editor, but no instruction shapes the result."""
    graph, traced = body.graph, _trace(body, body.results(end)["edit"])
    # In nested loops, either loop's instruction will do.
    if any(
        graph.class_type(node) == ITERATOR and output in TEXT_OUTPUTS for node, output in traced
    ):
        return
    if editor := _stranded_editor(body, end):
        raise WiringError(
            f"The picture that {graph.name(editor)} makes never reaches {graph.name(end)}, so "
            "every step would be lost. Connect it to that node's image input, or to the edited "
            "input of a Keep Unchanged before it. (When bypassed, Keep Unchanged passes on its "
            "source, which is the picture before the edit.)"
        )
    uninstructed = [node for node in _editing_nodes(body, traced) if _takes_prompt(graph, node)]
    if uninstructed:
        first = min(uninstructed, key=lambda node: len(body.upstream_inside(node)))
        raise WiringError(
            f"The instruction output of {graph.name(body.iterator)} doesn't reach "
            f"{graph.name(first)}, so no step would be followed. Connect it to the editor's "
            "instruction, or to the text of its positive prompt."
        )


def _check_picture(body: Body, end: str, demand: Demand) -> None:
    """Raises a WiringError if the result is not made from the iterator's picture."""
    graph = body.graph
    iterator = graph.name(body.iterator)
    result = body.results(end)["edit"]
    if result.node != body.iterator and result.node not in body.inside:
        raise WiringError(
            f"The image input of {graph.name(end)} comes from {graph.name(result.node)}, outside "
            "the loop, so every step would be lost. Connect the editor's result to it, and give "
            f"the editor the image and instruction outputs of {iterator}."
        )
    pictures = _trace(body, result, skipping=_NON_PICTURE_TYPES)
    edits_original = graph.links(body.iterator).get("image") in pictures
    if not body.includes_output(pictures, PICTURE_OUTPUTS) and (
        demand.builds_on_edits or not edits_original
    ):
        raise WiringError(
            f"What reaches the image input of {graph.name(end)} isn't made from the image output "
            f"of {iterator}, so steps would be lost. Connect that output to the editor's image, "
            "and the editor's result to the End node's image."
        )


def _check_sources(body: Body, end: str) -> None:
    """Raises a WiringError if an instructed Keep Unchanged has its source outside the loop.

    Given one step's instruction and the changes of several, it would undo the other steps.
    """
    graph = body.graph
    for node in sorted(body.upstream_inside(body.results(end)["edit"].node)):
        links = graph.links(node)
        if graph.class_type(node) != _KEEP_UNCHANGED or not {"source", "instruction"} <= set(links):
            continue
        if links["source"].node not in {body.iterator, *body.inside}:
            raise WiringError(
                f"The source of {graph.name(node)} comes from outside the loop, so earlier steps "
                f"would be lost. Connect it to the image output of {graph.name(body.iterator)}."
            )


def _check_regenerated(body: Body, end: str, result: Link) -> None:
    """Raises a WiringError if the regenerated image follows the instruction, or never varies."""
    traced = _trace(body, result)
    varies = traced & {body.link(Output.SEED), body.link(Output.PROMPT), body.link(Output.STEP)}
    if body.includes_output(traced, TEXT_OUTPUTS) or not varies:
        name = body.graph.name
        raise WiringError(
            f"The regenerated input of {name(end)} comes from {name(result.node)}, which can't "
            "draw a new image. Connect a sampler of its own, fed by the prompt and seed outputs "
            f"of {name(body.iterator)} and not by its instruction, or disconnect regenerated."
        )


def _branch_nodes(body: Body, end: str) -> set[str]:
    return {node for branch in body.branches(end).values() for node in branch.nodes}


def _check_structure(body: Body, end: str) -> None:
    """Raises a WiringError if the End node has no image, or the body holds a host's loop."""
    graph = body.graph
    if "edit" not in body.results(end):
        raise WiringError(f"Connect the editor's result to the image input of {graph.name(end)}.")
    for node in sorted(_branch_nodes(body, end)):
        if "_loop_body" in graph.nodes[node]:  # It lists nodes by id, and copies have other ids.
            raise WiringError(
                f"{graph.name(node)} starts a loop of ComfyUI's own, which can't be repeated "
                f"inside this one. Move it before {graph.name(body.iterator)} or after its End node."
            )


def _check_readers(body: Body, running: set[str]) -> None:
    """Raises a WiringError for a node that could never run, which the host would skip silently."""
    graph = body.graph
    repeated = set().union(*(_branch_nodes(body, end) for end in body.ends))
    if needing_both := [node for node in body.previews if node in running - repeated]:
        raise WiringError(
            f"{graph.name(needing_both[0])} needs both the edited and the regenerated image, and a "
            "step makes only one. Give each a preview of its own."
        )
    for node in sorted((body.after - set(body.ends)) & running):
        for name, link in graph.links(node).items():
            if link.node == body.iterator or link.node in body.inside:
                raise WiringError(
                    f"{graph.name(node)} comes after the loop, but its {name} input comes from "
                    f"{graph.name(link.node)}, which has a value only during a step. Connect "
                    f"{name} to something before the loop, or to the End node."
                )


def check_end(body: Body, end: str, demand: Demand) -> None:
    """Raises a WiringError if the body that leads to this End node can't meet the demand."""
    _check_structure(body, end)
    if demand.edits:
        _check_picture(body, end, demand)
        _check_instruction(body, end)
    if demand.builds_on_edits:
        _check_sources(body, end)
    if demand.regenerates and (regenerated := body.results(end).get("regenerate")):
        _check_regenerated(body, end, regenerated)


def _likely_demand(body: Body) -> Demand:
    """Returns what the run will probably ask of the body, judged before there is a plan.

    A typed plan costs nothing, so its own steps can decide later.
    """
    graph = body.graph
    plan, inputs = graph.links(body.iterator).get("plan"), graph.inputs(body.iterator)
    if "checker" in inputs:
        edits = inputs.get("policy", "checked") == "checked"
        return Demand(edits, builds_on_edits=edits)
    is_typed = plan is None or graph.class_type(plan.node) == "GraPEPlanFromText"
    return Demand(False, False, False) if is_typed else Demand()


def check_loop(body: Body, outputs: Collection[str]) -> None:
    """Raises a WiringError if the loop can't work when it is run for the nodes in `outputs`."""
    graph, iterator = body.graph, body.graph.name(body.iterator)
    if not body.ends:
        raise WiringError(
            f"{iterator} has no End node, or it is bypassed. Connect its loop output straight to "
            "a Plan Iterator End, the editor's result to that node's image, and save its image."
        )
    # A copy inside another loop was made because something needs it.
    copies = graph.nodes.keys() - graph.prompt.get_original_prompt().keys()
    running = graph.upstream(*outputs) | copies
    if not running.intersection(body.ends):
        raise WiringError(
            f"{graph.name(body.ends[0])} feeds no output that is being run, so the loop would "
            "never start. Connect its image to Save Image or Preview Image, and run that too."
        )
    for end in sorted(running.intersection(body.ends)):
        check_end(body, end, _likely_demand(body))
    _check_readers(body, running)
