"""The prompt that drew a picture, from the ComfyUI graph that was saved in it."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import PureWindowsPath
from typing import Any

from ..common.mllm import MAX_PROMPT
from .client import Json

_SWITCH = "ComfySwitchNode"
# The inputs by which a picture arrives. A reference or a ControlNet's hint comes by others.
_PICTURE = re.compile(r"(?:images?|samples?|latent(?:_image)?|pixels|destination|source)[\W_]?\d*")
# The inputs by which a node that draws is told what to draw, the most direct first.
_TOLD_BY = ("prompt", "positive", "guider", "positive_prompt")
_TYPED_IN = ("text", "prompt", "t5xxl", "text_g", "user_prompt", "clip_l", "text_l", "llama")
_CARRIES = ("positive", "conditioning", "cond1", "guider")
_JOINS = ("ConditioningCombine", "ConditioningConcat")
_SHOWS_A_PICTURE = ("ReferenceLatent", "InstructPixToPixConditioning")
_ENCODER = re.compile(r"text ?encode|encode ?text|^Power Prompt", re.I)
_TEXT_BOX = re.compile("text|string|literal|prompt", re.I)
_REWRITES = re.compile("wild|random|dynamic|translat|gener|enhanc|llm|gpt|file|load|styl", re.I)
_WILDCARD = re.compile(r"__[\w/-]{1,200}__|\{[^{}|]*\|")
_TRIMS = {"Both": str.strip, "Left": str.lstrip, "Right": str.rstrip}
_CASES = {
    "UPPERCASE": str.upper,
    "lowercase": str.lower,
    "Capitalize": str.capitalize,
    "Title Case": str.title,
}


class UnknowableError(ValueError):
    """The picture has a prompt, but which can't be told."""


def _replaced(text: str, old: str, new: str) -> str:
    if len(text) + text.count(old) * (len(new) - len(old)) > MAX_PROMPT:
        raise UnknowableError(f"its prompt is over the limit of {MAX_PROMPT:,} characters")
    return text.replace(old, new)


# What each stock node gives, from a way to read its inputs.
_STOCK: dict[str, Callable[[Callable[[str], Any]], Any]] = {
    "PreviewAny": lambda given: given("source"),
    "StringConcatenate": lambda given: given("delimiter").join(
        [given("string_a"), given("string_b")]
    ),
    "StringReplace": lambda given: _replaced(given("string"), given("find"), given("replace")),
    "StringTrim": lambda given: _TRIMS[given("mode")](given("string")),
    "StringSubstring": lambda given: given("string")[given("start") : given("end")],
    "CaseConverter": lambda given: _CASES[given("mode")](given("string")),
    _SWITCH: lambda given: given("on_true" if given("switch") else "on_false"),
}


def _is_link(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2


def _joined(texts: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(filter(None, map(str.strip, texts))))[: MAX_PROMPT + 1]


class _Reader:
    def __init__(self, graph: Json) -> None:
        self.graph = graph
        # A node that many others read is worked out once.
        self._output, self._said = cache(self._evaluate), cache(self._listen)
        self.drawers = cache(self._drawers)

    def kind(self, node: str) -> str:
        return str(self.graph[node].get("class_type", "nameless"))

    def inputs(self, node: str) -> Json:
        return dict(self.graph[node]["inputs"])

    def _unknowable(self, node: str) -> UnknowableError:
        return UnknowableError(
            f"its prompt was made by a {self.kind(node)[:80]} node, and not saved"
        )

    def _edited(self, node: str) -> UnknowableError:
        return UnknowableError(
            f"it was edited through a {self.kind(node)[:80]} node, so its prompt may be "
            "an instruction, or describe only a part"
        )

    def value(self, given: Any) -> Any:
        return self._output(str(given[0])) if _is_link(given) else given

    def _evaluate(self, node: str) -> Any:
        kind, inputs = self.kind(node), self.inputs(node)
        if kind in _STOCK:
            made = _STOCK[kind](lambda name: self.value(inputs[name]))
            return made[: MAX_PROMPT + 1] if isinstance(made, str) else made
        if kind.startswith("Primitive"):
            return self.value(inputs["value"])
        is_box = len(inputs) == 1 and _TEXT_BOX.search(kind) and not _REWRITES.search(kind)
        typed = next(iter(inputs.values())) if is_box else inputs.get("populated_text")
        if not isinstance(typed, str) or _WILDCARD.search(typed):
            raise self._unknowable(node)
        return typed

    def _side(self, node: str) -> Any:
        inputs = self.inputs(node)
        return inputs["on_true" if self.value(inputs["switch"]) else "on_false"]

    def said(self, link: Any) -> str:
        """The words of a conditioning or a guider."""
        return str(self._said(str(link[0]), link[1]))

    def _encoded(self, node: str) -> str:
        inputs = self.inputs(node)
        if any(_is_link(own) and _PICTURE.fullmatch(name) for name, own in inputs.items()):
            raise self._edited(node)
        texts = (str(self.value(inputs[name]) or "") for name in _TYPED_IN if name in inputs)
        # SDXL's two texts may share the prompt between them. Elsewhere the others are summaries.
        text = _joined(texts) if "SDXL" in self.kind(node) else next(filter(None, texts), "")
        if self.kind(node) != "CLIPTextEncode" and _WILDCARD.search(text):
            raise self._unknowable(node)
        return text

    def _listen(self, node: str, output: int) -> str:
        kind, inputs = self.kind(node), self.inputs(node)
        links = {name: own for name, own in inputs.items() if _is_link(own)}
        if kind == "ConditioningZeroOut":
            return ""
        if kind == _SWITCH:
            return self.said(self._side(node))
        if kind in _JOINS:
            return _joined(map(self.said, links.values()))
        if kind == "ConditioningAverage":
            ends = {0: "conditioning_from", 1: "conditioning_to"}
            if (strength := self.value(inputs["conditioning_to_strength"])) in ends:
                return self.said(links[ends[strength]])
            return _joined(self.said(links[end]) for end in reversed(ends.values()))
        if kind in _SHOWS_A_PICTURE and links.keys() & {"latent", "pixels"}:
            raise self._edited(node)
        if "populated_text" in inputs:
            return str(self._output(node))
        if _ENCODER.search(kind) and not _REWRITES.search(kind) and inputs.keys() & _TYPED_IN:
            return self._encoded(node)
        if output == 1 and {"positive", "negative"} <= links.keys() and "clip" not in links:
            return self.said(links["negative"])
        if carried := [links[name] for name in _CARRIES if name in links]:
            return self.said(carried[0])
        raise self._unknowable(node)

    def sources(self, node: str) -> list[str]:
        """The nodes that its picture comes from."""
        inputs = self.inputs(node)
        if self.kind(node) == _SWITCH:
            links = [self._side(node)]
        elif loop := inputs.get("loop") or inputs.get("plan"):
            links = [loop]
        else:
            links = [own for name, own in inputs.items() if _PICTURE.fullmatch(name)]
        return [str(link[0]) for link in links if _is_link(link)]

    def _maskers(self, node: str) -> list[str]:
        return [own for own in self.sources(node) if re.search("Mask|Inpaint", self.kind(own))]

    def _starts_afresh(self, node: str) -> bool:
        is_whole = self.inputs(node).get("denoise") == 1 and not self._maskers(node)
        return is_whole or self.kind(node).startswith(("GraPEFix", "GraPEPlan"))

    def _draws(self, node: str) -> bool:
        inputs = self.inputs(node)
        return bool(inputs.keys() & _TOLD_BY) and bool(
            inputs.keys() & {"latent_image", "prompt", "positive_prompt"}
        )

    def _drawers(self, node: str) -> frozenset[str]:
        """The first to draw its picture. Later ones, such as a face detailer, have prompts for a part."""
        if self._draws(node) and self._starts_afresh(node):
            return frozenset([node])
        earlier = frozenset[str]().union(*map(self.drawers, self.sources(node)))
        return earlier or frozenset([node] if self._draws(node) else [])

    def prompt(self, drawer: str) -> str:
        inputs = self.inputs(drawer)
        if "latent_image" in inputs and (maskers := self._maskers(drawer)):
            raise self._edited(maskers[0])
        name = next(name for name in _TOLD_BY if name in inputs)
        is_text = "prompt" in name or isinstance(inputs[name], str)
        return str(self.value(inputs[name]) if is_text else self.said(inputs[name])).strip()

    def savers(self, file_name: str) -> list[str]:
        """The nodes that may have written that file."""
        every = {node: self.inputs(node) for node in self.graph}
        read = {
            str(own[0]) for inputs in every.values() for own in inputs.values() if _is_link(own)
        }
        ends = [node for node in every if node not in read and self.sources(node)]
        saving = [
            node for node in every if "save" in self.kind(node).lower() and self.sources(node)
        ]
        prefixes = {
            node: PureWindowsPath(str(every[node].get("filename_prefix", "?"))).name
            for node in saving
        }
        named = [
            node
            for node in saving
            if re.fullmatch(rf"{re.escape(prefixes[node])}_\d+_?\.\w+", file_name)
        ]
        return named or saving or ends


def prompt_in(graph: Json, file_name: str = "") -> str:
    """Empty if nothing in it draws from words."""
    reader = _Reader(
        {
            node: own
            for node, own in graph.items()
            if isinstance(own, dict) and isinstance(own.get("inputs"), dict)
        }
    )
    try:
        sources = (source for node in reader.savers(file_name) for source in reader.sources(node))
        drawers = frozenset[str]().union(*map(reader.drawers, sources))
        prompts = set(map(reader.prompt, sorted(drawers))) - {""}
    except (LookupError, TypeError, AttributeError, RecursionError):
        raise UnknowableError("the workflow inside it is damaged") from None
    if len(prompts) > 1:
        raise UnknowableError("its workflow draws from several prompts")
    return max(prompts, default="")
