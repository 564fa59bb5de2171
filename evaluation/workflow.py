"""Prepares an API-format workflow to run one prompt.

A tap is a preview node that we add, so that an image or a report appears in ComfyUI's history.
"""

import copy
import json
import re
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..common.default_witnesses import add_judge, add_locator
from ..common.outputs import output_index
from ..common.secrecy import typed_keys
from ..common.seeds import shifted
from .client import Json
from .prompts import Prompt
from .tables import read_text

_SCORE_NODE = "GraPEScoreImage"
_LOOP_END_NODE = "GraPEPlanIteratorEnd"
_FIX_NODE = "GraPEFixImage"
_AUTO_SAMPLER_NODE = "MoCEAutoSampler"
# The nodes whose reports a result keeps, by the name that it keeps them under.
_REPORTING_NODES = {
    "loop": (_LOOP_END_NODE, _FIX_NODE),
    "sampler": ("MoCESampler", _AUTO_SAMPLER_NODE),
}
_TEXT_INPUTS = ("value", "text", "prompt", "string")
# The id of every node that we add starts with this.
_TAP_PREFIX = "sweep"


def read_workflow(file: Path) -> Json:
    """Returns the graph in a file, or raises if it isn't in API format or has a key typed in."""
    try:
        graph = json.loads(read_text(file))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{file.name} is not valid JSON: {error}") from None
    nodes = list(graph.values()) if isinstance(graph, dict) else []
    if not nodes or not all(
        isinstance(node, dict) and {"class_type", "inputs"} <= {*node} for node in nodes
    ):
        raise ValueError(f"{file.name} is not in API format. In ComfyUI, use File > Export (API).")
    if typed_keys(graph):
        raise ValueError(
            f"{file.name} has a key typed into MLLM (API), which a run's folder and pictures "
            "would keep. Clear it, and put the key in the profiles file."
        )
    return dict(graph)


def find_node(graph: Json, name: str) -> str | None:
    """Returns the id of the node with that title, or else with that id, or else None."""
    titles = {
        node_id: str(node.get("_meta", {}).get("title", "")) for node_id, node in graph.items()
    }
    matches = [
        node_id
        for node_id, title in titles.items()
        if title.strip().lower() == name.strip().lower()
    ]
    if len(matches) > 1:
        raise ValueError(f"Nodes {' and '.join(matches)} are both titled {name}. Give one's id.")
    if matches:
        return matches[0]
    return name if name in graph else None


def _nodes_of_class(graph: Json, *class_types: str) -> list[str]:
    return [node_id for node_id, node in graph.items() if node["class_type"] in class_types]


def _add_node(graph: Json, name: str, class_type: str, /, **inputs: Any) -> str:
    """Adds a node of ours to the graph, and returns its id."""
    graph[node_id := f"{_TAP_PREFIX} {name}"] = {"class_type": class_type, "inputs": inputs}
    return node_id


def _tap_report(graph: Json, name: str, node_id: str) -> None:
    """Adds a tap on that node's report output."""
    report = output_index(graph[node_id]["class_type"], "report")
    _add_node(graph, name, "PreviewAny", source=[node_id, report])


def wire_default_witnesses(graph: Json) -> Json:
    """Wires in the judge and the locator that a Fix Image would load itself, and returns the graph."""

    def add(class_type: str, **inputs: Any) -> list[Any]:
        node_id = _add_node(graph, class_type, class_type, **inputs)
        return [[node_id, output] for output in range(2)]

    for inputs in (graph[node_id]["inputs"] for node_id in fix_nodes(graph)):
        if "mllm" not in inputs:
            inputs["mllm"] = add_judge(add)[0]
            inputs["locator"] = inputs.get("locator") or add_locator(add)[0]
    return graph


def _fallback_judge_inputs(graph: Json, prompt: Prompt) -> Json:
    """Returns inputs for Score Image, taken from Fix Image or else from the auto sampler.

    It serves a workflow with no Score Image of its own, and adds a Checklist node to the graph.
    """
    inputs = graph[[*fix_nodes(graph), *_nodes_of_class(graph, _AUTO_SAMPLER_NODE)][0]]["inputs"]
    witnesses = {name: inputs[name] for name in ("mllm", "locator") if name in inputs}
    text, source = inputs.get("prompt") or prompt.text, "auto"
    if str(inputs.get("checks", "")).strip():
        text, source = inputs["checks"], "typed"
    checklist = _add_node(
        graph, "checklist", "GraPEChecklist", text=text, source=source, mllm=inputs.get("mllm")
    )
    return {**witnesses, "checklist": [checklist, 0]}


def _defeat_cache(graph: Json) -> None:
    """Gives each preview and loop a random input, so that ComfyUI runs it again.

    A cached preview is missing from the history, and a cached loop previews no steps.
    """
    for node_id in _nodes_of_class(graph, "PreviewImage", "PreviewAny", _LOOP_END_NODE):
        graph[node_id]["inputs"]["unused"] = uuid.uuid4().hex


def _seed_inputs(graph: Json) -> set[tuple[str, str]]:
    """Returns the node id and input name of each typed seed.

    A seed is in a sampler, or in a primitive that feeds one. An MLLM's seed is left out, so that
    the planner's stays the same.
    """
    seed_inputs = set()
    for node_id, node in graph.items():
        for name in {"seed", "noise_seed"} & set(node["inputs"]):
            value = node["inputs"][name]
            location = (value[0], "value") if isinstance(value, list) else (node_id, name)
            typed = graph.get(location[0], {}).get("inputs", {}).get(location[1])
            if isinstance(typed, int) and not node["class_type"].endswith("MLLM"):
                seed_inputs.add(location)
    return seed_inputs


def upstream_graph(graph: Json, node_ids: Iterable[str]) -> Json:
    """Returns the part of the graph that holds those nodes and all that they depend on."""
    subgraph, waiting = {}, list(node_ids)
    while waiting:
        if (node_id := waiting.pop()) in graph and node_id not in subgraph:
            subgraph[node_id] = graph[node_id]
            waiting += [
                value[0] for value in graph[node_id]["inputs"].values() if isinstance(value, list)
            ]
    return subgraph


def prune_to_taps(graph: Json) -> Json:
    """Returns the part of the graph that our taps need, without its own savers and previews."""
    return upstream_graph(graph, [node_id for node_id in graph if node_id.startswith(_TAP_PREFIX)])


def typed_seeds(graph: Json) -> set[int]:
    return {graph[node_id]["inputs"][name] for node_id, name in _seed_inputs(graph)}


def _text_input_name(node: Json) -> str:
    """Returns the name of the node's typed text input, or an empty string."""
    return next((name for name in _TEXT_INPUTS if isinstance(node["inputs"].get(name), str)), "")


def set_text(graph: Json, node_id: str, text: str) -> None:
    graph[node_id]["inputs"][_text_input_name(graph[node_id])] = text


def fix_nodes(graph: Json) -> list[str]:
    return _nodes_of_class(graph, _FIX_NODE)


@dataclass(frozen=True)
class Workflow:
    """A graph, with the nodes that take the prompt and give the images.

    Its fields are saved in run.json as the run's recipe.
    """

    graph: Json
    prompt_node: str
    # The id of the node that gives each stage's image: "after", and perhaps "before".
    stages: dict[str, str]
    scores_steps: bool = True
    # Whether to leave out everything that the stages' images and scores don't need.
    bare: bool = False

    def __post_init__(self) -> None:
        if not _text_input_name(self.graph[self.prompt_node]):
            kind = self.graph[self.prompt_node]["class_type"]
            raise ValueError(f"The prompt node ({kind}) has no typed text. Name one that has.")
        if self.prompt_node not in self._result_subgraph():
            raise ValueError(
                f"The prompt node (#{self.prompt_node}) doesn't feed the result's node "
                f"(#{self.stages['after']}), so every prompt would give the same image. Connect "
                "it, or name the right one with --prompt-node."
            )
        for node_id in _nodes_of_class(self._result_subgraph(), _FIX_NODE):
            prompt = self.graph[node_id]["inputs"].get("prompt", "")
            is_wired = isinstance(prompt, list)
            sources = upstream_graph(self.graph, prompt[:1]) if is_wired else {node_id}
            if str(prompt).strip() and self.prompt_node not in sources:
                raise ValueError(
                    f"Fix Image (#{node_id}) has a prompt of its own, toward which every picture "
                    "would be mended. Wire the prompt node to it."
                )
        for node_id in fix_nodes(self.graph):
            if self.graph[node_id]["inputs"].get("ask_first"):
                raise ValueError(
                    f"Fix Image (#{node_id}) has ask_first on, or wired, so it would wait for a "
                    "click that never comes. Turn it off. `fix --dry-run` lists what would be mended."
                )

    def _result_subgraph(self) -> Json:
        """Returns the part of the graph that makes the final image."""
        image = self._image_link("after")
        return upstream_graph(self.graph, image[:1] if isinstance(image, list) else [])

    @property
    def collected_stages(self) -> list[str]:
        """Returns the stages whose pictures are fetched."""
        return list(self.stages)

    @property
    def loaders(self) -> list[str]:
        """Returns the ids of the Load Image nodes that feed the result."""
        return _nodes_of_class(self._result_subgraph(), "LoadImage", "LoadImageOutput")

    @property
    def has_score_node(self) -> bool:
        return bool(_nodes_of_class(self.graph, _SCORE_NODE))

    @property
    def has_fixed_checklist(self) -> bool:
        """Returns whether a Score Image would ask the same questions whatever the prompt."""
        links = (
            self.graph[node_id]["inputs"].get("checklist")
            for node_id in _nodes_of_class(self.graph, _SCORE_NODE)
        )
        return any(
            self.prompt_node not in upstream_graph(self.graph, link[:1])
            for link in links
            if isinstance(link, list)
        )

    @property
    def has_judge(self) -> bool:
        """Returns whether there is a judge to score the images with."""
        return bool(_nodes_of_class(self.graph, _SCORE_NODE, _FIX_NODE, _AUTO_SAMPLER_NODE))

    @property
    def has_seed(self) -> bool:
        return bool(_seed_inputs(self.graph))

    def _image_link(self, stage: str) -> Any:
        """Returns the link to a stage's image.

        That is the input of a preview or save node, or the first output of any other node.
        """
        node_id = self.stages[stage]
        return self.graph[node_id]["inputs"].get("images", [node_id, 0])

    def _judge_inputs(self, graph: Json, prompt: Prompt) -> Json:
        """Returns the Score Image inputs that serve every image.

        The prompt file's questions go to this judge alone, and not to the rest of the workflow.
        """
        judges = [graph[node_id]["inputs"] for node_id in _nodes_of_class(graph, _SCORE_NODE)]
        result_judges = [
            inputs for inputs in judges if inputs.get("image") == self._image_link("after")
        ]
        chosen = dict((result_judges or judges or [_fallback_judge_inputs(graph, prompt)])[0])
        if prompt.questions:
            typed = json.dumps([{"question": q.text, "needs": q.needs} for q in prompt.questions])
            checklist = _add_node(graph, "questions", "GraPEChecklist", text=typed, source="typed")
            chosen |= {"checklist": [checklist, 0], "prompt": prompt.text}
        return chosen

    def _tap_scores(self, graph: Json, prompt: Prompt) -> None:
        """Scores each stage's image and each loop step, and taps the scores."""
        judge_inputs = self._judge_inputs(graph, prompt)
        score_nodes = _nodes_of_class(graph, _SCORE_NODE)
        images = {f"score {stage}": self._image_link(stage) for stage in self.stages}
        ends = _nodes_of_class(graph, _LOOP_END_NODE)
        if ends and self.scores_steps and not self.bare:
            inputs = graph[ends[0]]["inputs"]
            branches = (name for name in ("image", "regenerated") if name in inputs)
            images |= {f"step {name}": inputs[name] for name in branches}
        for name, image in images.items():
            wired = [
                node_id for node_id in score_nodes if graph[node_id]["inputs"].get("image") == image
            ]
            node_id = wired[0] if wired else _add_node(graph, f"judge of {name}", _SCORE_NODE)
            graph[node_id]["inputs"] = {**judge_inputs, "image": image}
            _tap_report(graph, name, node_id)

    def prepare_graph(self, prompt: Prompt, seed_offset: int) -> Json:
        """Returns a copy of the graph with the prompt put in, the seeds offset and taps added."""
        graph = copy.deepcopy(self.graph)
        wire_default_witnesses(graph)
        set_text(graph, self.prompt_node, prompt.text)
        for node_id, name in _seed_inputs(graph):
            graph[node_id]["inputs"][name] = shifted(graph[node_id]["inputs"][name], seed_offset)
        for stage in self.collected_stages:
            _add_node(graph, f"images {stage}", "PreviewImage", images=self._image_link(stage))
        if self.has_judge:
            self._tap_scores(graph, prompt)
        for name, class_types in () if self.bare else _REPORTING_NODES.items():
            for number, node_id in enumerate(_nodes_of_class(graph, *class_types)):
                _tap_report(graph, f"{name} {number}", node_id)
        _defeat_cache(graph)
        return prune_to_taps(graph) if self.bare else graph

    def set_input_picture(self, graph: Json, picture: str, has_alpha: bool) -> None:
        """Puts an uploaded picture into the Load Image node of a prepared graph."""
        (loader,) = self.loaders
        graph[loader] = {"class_type": "LoadImage", "inputs": {"image": picture}}
        if has_alpha:  # Load Image outputs alpha separately, as a mask.
            image, mask = ([loader, output_index("LoadImage", name)] for name in ("IMAGE", "MASK"))
            all_inputs = [node["inputs"] for node in graph.values()]
            joined = [_add_node(graph, "alpha", "JoinImageWithAlpha", image=image, alpha=mask), 0]
            for inputs in all_inputs:
                inputs |= {name: joined for name, value in inputs.items() if value == image}


def tap_outputs(entry: Json, name: str) -> Iterator[Any]:
    """Yields what the taps called `name` showed in a history entry. A loop's come in step order."""
    for node_id in sorted(
        entry["outputs"], key=lambda node_id: [*map(int, re.findall(r"\d+", node_id))]
    ):
        if entry["meta"][node_id]["display_node"].startswith(f"{_TAP_PREFIX} {name}"):
            output = entry["outputs"][node_id]
            yield from output.get("images", ())
            yield from map(json.loads, output.get("text", ()))
