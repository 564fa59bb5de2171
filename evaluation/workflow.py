"""An API-format workflow, fitted with one prompt and with taps on its images and reports."""

import copy
import json
import re
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..common.outputs import output_index
from ..common.secrecy import typed_keys
from ..common.seeds import shifted
from .client import Json
from .prompts import Prompt
from .tables import read_text

_JUDGE, _END, _FIX = "GraPEScoreImage", "GraPEPlanIteratorEnd", "GraPEFixImage"
_AUTO = "MoCEAutoSampler"
# The nodes whose reports a result keeps, by the name that it keeps them under.
_REPORTING = {"loop": (_END, _FIX), "sampler": ("MoCESampler", _AUTO)}
_TEXT_INPUTS = ("value", "text", "prompt", "string")
_TAP = "sweep"


def read_workflow(file: Path) -> Json:
    try:
        graph = json.loads(read_text(file))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{file.name} is not valid JSON: {error}") from None
    nodes = list(graph.values()) if isinstance(graph, dict) else []
    if not nodes or not all(
        isinstance(n, dict) and {"class_type", "inputs"} <= {*n} for n in nodes
    ):
        raise ValueError(f"{file.name} is not in API format. In ComfyUI, use File > Export (API).")
    if typed_keys(graph):
        raise ValueError(
            f"{file.name} has a key typed into MLLM (API), which a run's folder and pictures "
            "would keep. Clear it, and put the key in the profiles file."
        )
    return dict(graph)


def find_node(graph: Json, name: str) -> str | None:
    """By title, or else by id."""
    titles = {i: str(node.get("_meta", {}).get("title", "")) for i, node in graph.items()}
    found = [i for i, title in titles.items() if title.strip().lower() == name.strip().lower()]
    if len(found) > 1:
        raise ValueError(f"Nodes {' and '.join(found)} are both titled {name}. Give one's id.")
    if found:
        return found[0]
    return name if name in graph else None


def _of_kind(graph: Json, *kinds: str) -> list[str]:
    return [node_id for node_id, node in graph.items() if node["class_type"] in kinds]


def _add(graph: Json, name: str, kind: str, /, **inputs: Any) -> str:
    graph[node_id := f"{_TAP} {name}"] = {"class_type": kind, "inputs": inputs}
    return node_id


def _tap_report(graph: Json, name: str, node_id: str) -> None:
    report = output_index(graph[node_id]["class_type"], "report")
    _add(graph, name, "PreviewAny", source=[node_id, report])


def _borrowed_judge(graph: Json) -> Json:
    """Score Image's inputs, for a workflow whose only judge is that of Fix Image or a sampler."""
    fix = graph[[*_of_kind(graph, _FIX), *_of_kind(graph, _AUTO)][0]]["inputs"]
    witnesses = {name: fix[name] for name in ("mllm", "locator") if name in fix}
    is_typed = bool(str(fix.get("checks", "")).strip())
    text, source = (fix["checks"], "typed") if is_typed else (fix.get("prompt"), "auto")
    checklist = _add(
        graph, "checklist", "GraPEChecklist", text=text, source=source, mllm=fix.get("mllm")
    )
    return {**witnesses, "checklist": [checklist, 0]}


def _keep_from_cache(graph: Json) -> None:
    """A cached preview is missing from the history, and a cached loop previews no steps."""
    for node_id in _of_kind(graph, "PreviewImage", "PreviewAny", _END):
        graph[node_id]["inputs"]["unused"] = uuid.uuid4().hex


def _seed_places(graph: Json) -> set[tuple[str, str]]:
    """Each typed seed, in a sampler or in a primitive that feeds one. A planner's stays."""
    places = set()
    for node_id, node in graph.items():
        for name in {"seed", "noise_seed"} & set(node["inputs"]):
            value = node["inputs"][name]
            place = (value[0], "value") if isinstance(value, list) else (node_id, name)
            typed = graph.get(place[0], {}).get("inputs", {}).get(place[1])
            if isinstance(typed, int) and not node["class_type"].endswith("MLLM"):
                places.add(place)
    return places


def needed_by(graph: Json, nodes: Iterable[str]) -> Json:
    kept, waiting = {}, list(nodes)
    while waiting:
        if (node_id := waiting.pop()) in graph and node_id not in kept:
            kept[node_id] = graph[node_id]
            waiting += [v[0] for v in graph[node_id]["inputs"].values() if isinstance(v, list)]
    return kept


def only_tapped(graph: Json) -> Json:
    """Without the workflow's own savers and previews."""
    return needed_by(graph, [node_id for node_id in graph if node_id.startswith(_TAP)])


def typed_seeds(graph: Json) -> set[int]:
    return {graph[node_id]["inputs"][name] for node_id, name in _seed_places(graph)}


def fix_nodes(graph: Json) -> list[str]:
    return _of_kind(graph, _FIX)


@dataclass(frozen=True)
class Workflow:
    graph: Json
    prompt_node: str
    # Node ids, for "after" and perhaps "before".
    stages: dict[str, str]
    scores_steps: bool = True
    # Leaves out everything that the stages' images and scores don't need.
    bare: bool = False

    def __post_init__(self) -> None:
        if not self._text_input():
            kind = self.graph[self.prompt_node]["class_type"]
            raise ValueError(f"The prompt node ({kind}) has no typed text. Name one that has.")
        if self.prompt_node not in self._making_the_result():
            raise ValueError(
                f"The prompt node (#{self.prompt_node}) doesn't feed the result's node "
                f"(#{self.stages['after']}), so every prompt would give the same image. Connect "
                "it, or name the right one with --prompt-node."
            )
        for node_id in fix_nodes(self.graph):
            if self.graph[node_id]["inputs"].get("ask_first"):
                raise ValueError(
                    f"Fix Image (#{node_id}) has ask_first on, or wired, so it would wait for a "
                    "click that never comes. Turn it off. `fix --dry-run` lists what would be mended."
                )

    def _making_the_result(self) -> Json:
        image = self._image("after")
        return needed_by(self.graph, image[:1] if isinstance(image, list) else [])

    @property
    def collected(self) -> list[str]:
        """The stages whose pictures are fetched."""
        return list(self.stages)

    @property
    def loaders(self) -> list[str]:
        return _of_kind(self._making_the_result(), "LoadImage", "LoadImageOutput")

    @property
    def has_score_node(self) -> bool:
        return bool(_of_kind(self.graph, _JUDGE))

    @property
    def has_fixed_checklist(self) -> bool:
        """Whether a Score Image would ask the same questions whatever the prompt."""
        links = (self.graph[own]["inputs"].get("checklist") for own in _of_kind(self.graph, _JUDGE))
        return any(
            self.prompt_node not in needed_by(self.graph, link[:1])
            for link in links
            if isinstance(link, list)
        )

    @property
    def has_judge(self) -> bool:
        return self.has_score_node or bool(_of_kind(self.graph, _FIX, _AUTO))

    @property
    def has_seed(self) -> bool:
        return bool(_seed_places(self.graph))

    def _text_input(self) -> str:
        inputs = self.graph[self.prompt_node]["inputs"]
        return next((name for name in _TEXT_INPUTS if isinstance(inputs.get(name), str)), "")

    def _image(self, stage: str) -> Any:
        """What a preview or save node shows, or any other node's first output."""
        node_id = self.stages[stage]
        return self.graph[node_id]["inputs"].get("images", [node_id, 0])

    def _judge(self, graph: Json, prompt: Prompt) -> Json:
        """One judge's inputs serve every image. The file's questions go to it alone."""
        judges = [graph[node_id]["inputs"] for node_id in _of_kind(graph, _JUDGE)]
        of_result = [own for own in judges if own.get("image") == self._image("after")]
        chosen = dict((of_result or judges or [_borrowed_judge(graph)])[0])
        if prompt.questions:
            typed = json.dumps([{"question": q.text, "needs": q.needs} for q in prompt.questions])
            checklist = _add(graph, "questions", "GraPEChecklist", text=typed, source="typed")
            chosen |= {"checklist": [checklist, 0], "prompt": prompt.text}
        return chosen

    def _tap_scores(self, graph: Json, prompt: Prompt) -> None:
        judge, own = self._judge(graph, prompt), _of_kind(graph, _JUDGE)
        images = {f"score {stage}": self._image(stage) for stage in self.stages}
        for end in _of_kind(graph, _END)[:1] if self.scores_steps and not self.bare else []:
            branches = {"image", "regenerated"} & set(graph[end]["inputs"])
            images |= {f"step {name}": graph[end]["inputs"][name] for name in sorted(branches)}
        for name, image in images.items():
            wired = [node_id for node_id in own if graph[node_id]["inputs"].get("image") == image]
            node_id = wired[0] if wired else _add(graph, f"judge of {name}", _JUDGE)
            graph[node_id]["inputs"] = {**judge, "image": image}
            _tap_report(graph, name, node_id)

    def fitted(self, prompt: Prompt, seed_offset: int) -> Json:
        graph = copy.deepcopy(self.graph)
        graph[self.prompt_node]["inputs"][self._text_input()] = prompt.text
        for node_id, name in _seed_places(graph):
            graph[node_id]["inputs"][name] = shifted(graph[node_id]["inputs"][name], seed_offset)
        for stage in self.collected:
            _add(graph, f"images {stage}", "PreviewImage", images=self._image(stage))
        if self.has_judge:
            self._tap_scores(graph, prompt)
        for name, kinds in () if self.bare else _REPORTING.items():
            for number, node_id in enumerate(_of_kind(graph, *kinds)):
                _tap_report(graph, f"{name} {number}", node_id)
        _keep_from_cache(graph)
        return only_tapped(graph) if self.bare else graph

    def load(self, graph: Json, picture: str, has_alpha: bool) -> None:
        """Puts an uploaded picture into a fitted graph."""
        (loader,) = self.loaders
        graph[loader] = {"class_type": "LoadImage", "inputs": {"image": picture}}
        if has_alpha:  # Load Image gives it apart.
            image, mask = ([loader, output_index("LoadImage", name)] for name in ("IMAGE", "MASK"))
            readers = [node["inputs"] for node in graph.values()]
            joined = [_add(graph, "alpha", "JoinImageWithAlpha", image=image, alpha=mask), 0]
            for inputs in readers:
                inputs |= {name: joined for name, value in inputs.items() if value == image}


def tapped(entry: Json, name: str) -> Iterator[Any]:
    """What the taps called `name` showed, from a history entry. A loop's come in step order."""
    for node_id in sorted(entry["outputs"], key=lambda i: [*map(int, re.findall(r"\d+", i))]):
        if entry["meta"][node_id]["display_node"].startswith(f"{_TAP} {name}"):
            shown = entry["outputs"][node_id]
            yield from shown.get("images", ())
            yield from map(json.loads, shown.get("text", ()))
