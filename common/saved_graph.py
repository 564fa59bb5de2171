"""Walks a ComfyUI graph back from a picture, to its sampler and the prompt that drew it."""

import re
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from pathlib import PureWindowsPath
from typing import Any

from .mllm import MAX_PROMPT_CHARS

Json = dict[str, Any]
_SWITCH_NODE = "ComfySwitchNode"
# The inputs by which a picture arrives. A reference or a ControlNet's hint comes by others.
_PICTURE_INPUT = re.compile(
    r"(?:images\.)?(?:images?|samples?|(?:av_)?latent(?:_image)?|pixels|destination|source)[\W_]?\d*"
)
# The inputs by which a node that draws is told what to draw, the most direct first.
_PROMPT_INPUTS = ("prompt", "positive", "guider", "positive_prompt")
_ENCODER_TEXT_INPUTS = (
    "text",
    "prompt",
    "t5xxl",
    "text_g",
    "user_prompt",
    "clip_l",
    "text_l",
    "llama",
)
_CONDITIONING_INPUTS = ("positive", "conditioning", "conditioning_to", "cond1", "guider")
_JOINING_NODES = ("ConditioningCombine", "ConditioningConcat")
_REFERENCE_NODE = re.compile("Reference|InstructPixToPix")
_ENCODER_NODE = re.compile(r"text ?encode|encode ?text|^Power Prompt", re.I)
_TEXT_BOX_NODE = re.compile("text|string|literal|prompt", re.I)
_REWRITING_NODE = re.compile(
    "wild|random|dynamic|translat|gener|enhanc|llm|gpt|file|load|styl", re.I
)
_CONTROL_MODEL = re.compile(r"flux.{0,12}(?:canny|depth)", re.I)
_WILDCARD = re.compile(r"__[\w/-]{1,200}__|\{[^{}|]*\|")
_TRIMS = {"Both": str.strip, "Left": str.lstrip, "Right": str.rstrip}
_CASES = {
    "UPPERCASE": str.upper,
    "lowercase": str.lower,
    "Capitalize": str.capitalize,
    "Title Case": str.title,
}


class UnknowableError(ValueError):
    """The picture had a prompt, but it can't be recovered from what was saved."""


def _replace_within_limit(text: str, old: str, new: str) -> str:
    """Returns `text.replace(old, new)`, or raises first if that would be too long for a prompt."""
    if len(text) + text.count(old) * (len(new) - len(old)) > MAX_PROMPT_CHARS:
        raise UnknowableError(f"its prompt is over the limit of {MAX_PROMPT_CHARS:,} characters")
    return text.replace(old, new)


# Each stock node's output, computed from a function that reads the node's inputs by name.
_STOCK_NODES: dict[str, Callable[[Callable[[str], Any]], Any]] = {
    "PreviewAny": lambda read: read("source"),
    "StringConcatenate": lambda read: read("delimiter").join([read("string_a"), read("string_b")]),
    "StringReplace": lambda read: _replace_within_limit(
        read("string"), read("find"), read("replace")
    ),
    "StringTrim": lambda read: _TRIMS[read("mode")](read("string")),
    "StringSubstring": lambda read: read("string")[read("start") : read("end")],
    "CaseConverter": lambda read: _CASES[read("mode")](read("string")),
    _SWITCH_NODE: lambda read: read("on_true" if read("switch") else "on_false"),
}


def is_link(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2


def _join_texts(texts: Iterable[str]) -> str:
    """Returns the distinct texts joined by commas, cut to one character over the prompt limit."""
    return ", ".join(dict.fromkeys(filter(None, map(str.strip, texts))))[: MAX_PROMPT_CHARS + 1]


class GraphReader:
    """Walks a graph back from its savers to the text of the prompt. A `node` is a node's id."""

    def __init__(self, graph: Json, name: Callable[[str], str] | None = None) -> None:
        # `name` says how an error names a node.
        self.graph, self.name = graph, name or (lambda node: f"a {self.class_type(node)[:80]} node")
        # A node that many others read is worked out once.
        self._cached_output = cache(self._evaluate)
        self._cached_trace = cache(self._trace_conditioning)
        self.first_samplers = cache(self._find_first_samplers)

    def class_type(self, node: str) -> str:
        return str(self.graph[node].get("class_type", "nameless"))

    def inputs(self, node: str) -> Json:
        return dict(self.graph[node]["inputs"])

    def _unsaved_error(self, node: str) -> UnknowableError:
        return UnknowableError(f"its prompt was made by {self.name(node)}, and not saved")

    def _edited_error(self, node: str) -> UnknowableError:
        return UnknowableError(
            f"it was edited through {self.name(node)}, so its prompt may be "
            "an instruction, or describe only a part"
        )

    def resolve(self, input_value: Any) -> Any:
        """Returns an input's value, following it if it is a link."""
        return self._cached_output(str(input_value[0])) if is_link(input_value) else input_value

    def _evaluate(self, node: str) -> Any:
        """Returns the output of a primitive or text node, or raises if it can't be known."""
        class_type, inputs = self.class_type(node), self.inputs(node)
        if class_type in _STOCK_NODES:
            output = _STOCK_NODES[class_type](lambda name: self.resolve(inputs[name]))
            return output[: MAX_PROMPT_CHARS + 1] if isinstance(output, str) else output
        if class_type.startswith("Primitive"):
            return self.resolve(inputs["value"])
        is_text_box = (
            len(inputs) == 1
            and _TEXT_BOX_NODE.search(class_type)
            and not _REWRITING_NODE.search(class_type)
        )
        typed = next(iter(inputs.values())) if is_text_box else inputs.get("populated_text")
        if not isinstance(typed, str) or _WILDCARD.search(typed):
            raise self._unsaved_error(node)
        return typed

    def _selected_input(self, node: str) -> Any:
        inputs = self.inputs(node)
        return inputs["on_true" if self.resolve(inputs["switch"]) else "on_false"]

    def selected(self, link: Any) -> tuple[str, int]:
        """Returns the node and output that a link comes from, past any switches."""
        node = str(link[0])
        if self.class_type(node) == _SWITCH_NODE:
            return self.selected(self._selected_input(node))
        return node, link[1]

    def source(self, link: Any) -> str:
        return self.selected(link)[0]

    def is_encoder(self, node: str) -> bool:
        """Returns whether the node encodes a text just as it is given."""
        class_type = self.class_type(node)
        is_named_so = _ENCODER_NODE.search(class_type) and not _REWRITING_NODE.search(class_type)
        return bool(is_named_so and self.inputs(node).keys() & _ENCODER_TEXT_INPUTS)

    def encoded_input(self, encoder: str) -> Any:
        """Returns an encoder's fullest text, typed or as a link."""
        return next(filter(None, map(self.inputs(encoder).get, _ENCODER_TEXT_INPUTS)), "")

    def takes_a_picture(self, node: str) -> bool:
        """Returns whether a node that makes conditioning is shown a picture to edit."""
        names = (name for name, value in self.inputs(node).items() if is_link(value))
        is_reference = _REFERENCE_NODE.search(self.class_type(node)) and not self._has_control_model
        has_picture = any(map(_PICTURE_INPUT.fullmatch, names))
        return bool(self.is_encoder(node) or is_reference) and has_picture

    @cached_property
    def _has_control_model(self) -> bool:
        """Flux Canny and Depth take their hint as an editor takes its source."""
        values = (value for node in self.graph for value in self.inputs(node).values())
        return any(
            isinstance(value, str) and _CONTROL_MODEL.search(value[:200]) for value in values
        )

    def conditioning_sources(self, node: str, output: int) -> list[Any]:
        """Returns the links whose prompts that output of a conditioning or guider node carries."""
        class_type, inputs = self.class_type(node), self.inputs(node)
        links = {name: value for name, value in inputs.items() if is_link(value)}
        if class_type == _SWITCH_NODE:
            return [self._selected_input(node)]
        if class_type in _JOINING_NODES:
            return list(links.values())
        if class_type == "ConditioningAverage":
            strength = self.resolve(inputs["conditioning_to_strength"])
            weights = {"conditioning_to": strength, "conditioning_from": 1 - strength}
            return [links[name] for name, weight in weights.items() if weight]
        if output == 1 and {"positive", "negative"} <= links.keys() and "clip" not in links:
            return [links["negative"]]
        return [links[name] for name in _CONDITIONING_INPUTS if name in links][:1]

    def conditioning_text(self, link: Any) -> str:
        """Returns the prompt that a link to a conditioning or a guider carries."""
        return str(self._cached_trace(str(link[0]), link[1]))

    def _encoder_text(self, node: str) -> str:
        inputs = self.inputs(node)
        texts = (
            str(self.resolve(inputs[name]) or "") for name in _ENCODER_TEXT_INPUTS if name in inputs
        )
        # SDXL's two texts may share the prompt between them. Elsewhere the others are summaries.
        is_shared = "SDXL" in self.class_type(node)
        text = _join_texts(texts) if is_shared else next(filter(None, texts), "")
        if self.class_type(node) != "CLIPTextEncode" and _WILDCARD.search(text):
            raise self._unsaved_error(node)
        return text

    def _trace_conditioning(self, node: str, output: int) -> str:
        """Returns the prompt that one output of a conditioning or guider node carries."""
        if self.class_type(node) == "ConditioningZeroOut":
            return ""
        if self.takes_a_picture(node):
            raise self._edited_error(node)
        if "populated_text" in self.inputs(node):
            return str(self._cached_output(node))
        if self.is_encoder(node):
            return self._encoder_text(node)
        if not (sources := self.conditioning_sources(node, output)):
            raise self._unsaved_error(node)
        return _join_texts(map(self.conditioning_text, sources))

    def picture_sources(self, node: str) -> list[str]:
        """Returns the nodes that this node's picture or latent comes from."""
        inputs = self.inputs(node)
        if self.class_type(node) == _SWITCH_NODE:
            links = [self._selected_input(node)]
        elif loop := inputs.get("loop") or inputs.get("plan"):
            links = [loop]
        else:
            links = [value for name, value in inputs.items() if _PICTURE_INPUT.fullmatch(name)]
        return [str(link[0]) for link in links if is_link(link)]

    def mask_sources(self, node: str) -> list[str]:
        """Returns the nodes that mask or inpaint the latent on its way to this one."""
        masking = []
        for source in self.picture_sources(node):
            if re.search("Mask|Inpaint", kind := self.class_type(source)):
                masking.append(source)
            elif "Latent" in kind and not self.draws(source):
                masking += self.mask_sources(source)
        return masking

    def _starts_afresh(self, node: str) -> bool:
        """Returns whether the node's prompt describes the whole picture, whatever came before."""
        is_full_denoise = self.inputs(node).get("denoise") == 1 and not self.mask_sources(node)
        return is_full_denoise or self.class_type(node).startswith(("GraPEFix", "GraPEPlan"))

    def draws(self, node: str) -> bool:
        """Returns whether the node draws a picture from a prompt."""
        names = {name for name, value in self.inputs(node).items() if value != ""}
        return bool(
            names & {*_PROMPT_INPUTS} and names & {"latent_image", "prompt", "positive_prompt"}
        )

    def _find_first_samplers(self, node: str) -> frozenset[str]:
        """Returns the nodes that first drew this node's picture.

        Later ones, such as a face detailer, have prompts for only a part of it.
        """
        if self.draws(node) and self._starts_afresh(node):
            return frozenset([node])
        earlier = frozenset[str]().union(*map(self.first_samplers, self.picture_sources(node)))
        if self.class_type(node) == "ImageCompositeMasked":
            under = self.first_samplers(str(self.inputs(node)["destination"][0]))
            if earlier and not under:
                raise self._edited_error(node)
            return under
        return earlier or frozenset([node] if self.draws(node) else [])

    def prompt(self, sampler: str) -> str:
        """Returns the positive prompt of a node that draws."""
        inputs = self.inputs(sampler)
        if "latent_image" in inputs and (mask_nodes := self.mask_sources(sampler)):
            raise self._edited_error(mask_nodes[0])
        is_ours = self.class_type(sampler).startswith("GraPE")
        if "latent_image" not in inputs and self.picture_sources(sampler) and not is_ours:
            raise self._edited_error(sampler)
        name = next(name for name in _PROMPT_INPUTS if name in inputs)
        is_text = "prompt" in name or isinstance(inputs[name], str)
        text = self.resolve(inputs[name]) if is_text else self.conditioning_text(inputs[name])
        return str(text).strip()

    def savers(self, file_name: str) -> list[str]:
        """Returns the nodes that may have written that file."""
        values = (value for node in self.graph for value in self.inputs(node).values())
        consumed = {str(value[0]) for value in values if is_link(value)}
        end_nodes = [
            node for node in self.graph if node not in consumed and self.picture_sources(node)
        ]
        save_nodes = [
            node
            for node in self.graph
            if "save" in self.class_type(node).lower() and self.picture_sources(node)
        ]

        def names_the_file(node: str) -> bool:
            prefix = PureWindowsPath(str(self.inputs(node).get("filename_prefix", "?"))).name
            return bool(re.fullmatch(rf"{re.escape(prefix)}_\d+_?\.\w+", file_name))

        return list(filter(names_the_file, save_nodes)) or save_nodes or end_nodes


def prompt_in_graph(graph: Json, file_name: str = "") -> str:
    """Returns the prompt that drew that file, or an empty string if nothing draws from text."""
    reader = GraphReader(
        {
            node_id: node
            for node_id, node in graph.items()
            if isinstance(node, dict) and isinstance(node.get("inputs"), dict)
        }
    )
    try:
        sources = (
            source
            for node_id in reader.savers(file_name)
            for source in reader.picture_sources(node_id)
        )
        samplers = frozenset[str]().union(*map(reader.first_samplers, sources))
        prompts = set(map(reader.prompt, sorted(samplers))) - {""}
    except (LookupError, TypeError, AttributeError, RecursionError):
        raise UnknowableError("the workflow inside it is damaged") from None
    if len(prompts) > 1:
        raise UnknowableError("its workflow draws from several prompts")
    return max(prompts, default="")
