"""Has a judge read a prompt into a scene, and falls back to the rules where it can't."""

import json
import re
import unicodedata
from dataclasses import replace
from functools import partial

from pydantic import ValidationError

from ...common import markup
from ...common.cache import tried_once, written_once
from ...common.job import Job
from ...common.judge import as_judge
from ...common.mllm import MLLM, Message, UnreadableError, ask
from ..english.phrases import from_phrases
from ..english.prompt_text import triggers
from ..english.setting import setting_of
from . import brief
from .checklist import Checklist
from .composing import compose
from .scene import Entry, Lettering, Scene, Thing, mentioned_by, scene_form

_MOST_ERRORS_TOLD = 3
_MOST_SKIPPED = 4


def _letters(text: str) -> str:
    """Models mend spacing and quotation marks as they copy, and JSON has them escaped."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold()) or text


def _spelt_out(prompt: str) -> str:
    """A JSON prompt may hold its letters as escapes."""
    return re.sub(r"\\u[0-9a-fA-F]{4}", lambda escape: json.loads(f'"{escape[0]}"'), prompt)


def _is_set_apart(lettering: Lettering, prompt: str) -> bool:
    """By quotation marks, capitals, or words such as "says". A weak judge takes any phrase for lettering."""
    text, quotations = _letters(lettering.text), markup.QUOTATION.finditer(prompt)
    is_in_quotes = any(text in _letters(own[0]) for own in quotations)
    is_said = any(f"{verb}{text}" in _letters(prompt) for verb in ("says", "saying", "reads"))
    return (
        is_in_quotes or is_said or not lettering.text.islower() or text != _letters(lettering.quote)
    )


def _is_abridged(quote: str, prompt: str) -> bool:
    """As "two dogs" is, of "two small dogs"."""
    own, every = (re.findall(r"\w+", text.casefold()) for text in (quote, prompt))
    starts = (place for place, word in enumerate(every) if [word] == own[:1])
    windows = (iter(every[start : start + len(own) + _MOST_SKIPPED]) for start in starts)
    return any(all(word in window for word in own) for window in windows)


def _grounded(scene: Scene, prompt: str) -> Scene:
    """Without the entries that don't quote the prompt, or that depend on one that doesn't."""
    source = f"{_letters(prompt)} {_letters(_spelt_out(prompt))} {prompt}"
    things: dict[str, Thing] = {}

    def stands(entry: Entry) -> bool:
        if isinstance(entry, Lettering) and not (
            _letters(entry.text) in source and _is_set_apart(entry, prompt)
        ):
            return False
        is_quoted = _letters(entry.quote) in source or _is_abridged(entry.quote, prompt)
        return is_quoted and mentioned_by(entry) <= things.keys()

    for thing in scene.things:
        if stands(thing):
            things[thing.id] = thing
    lists = ("attributes", "lettering", "relations", "forbidden", "extras")
    kept = {name: tuple(filter(stands, getattr(scene, name))) for name in lists}
    if scene.things and not things:
        raise UnreadableError("No quote is in the prompt. Copy its words, in its own language.")
    # A subject among the style words would be painted into every crop.
    subjects = [_letters(thing.quote) for thing in things.values()]
    quoted = (words for words in scene.style if _letters(words) in source)
    style = tuple(words for words in quoted if not any(own in _letters(words) for own in subjects))
    return scene.model_copy(update={"things": tuple(things.values()), "style": style, **kept})


def read_scene(reply: str, prompt: str) -> Scene:
    values = markup.every_json(markup.visible(reply))
    if len(values) != 1:
        raise UnreadableError("It must be one JSON object.")
    try:
        return _grounded(Scene.model_validate(values[0]), prompt)
    except ValidationError as invalid:
        errors = invalid.errors()[:_MOST_ERRORS_TOLD]
        told = (f"{'.'.join(map(str, own['loc']))[:80] or 'scene'}: {own['msg']}" for own in errors)
        raise UnreadableError(f"{'; '.join(told)}.") from None


def write_scene(mllm: MLLM, prompt: str, job: Job) -> Scene:
    conversation = [*brief.BRIEFING, Message("user", brief.request(prompt), form=scene_form())]
    return ask(mllm.reply, conversation, partial(read_scene, prompt=prompt), job)


def from_scene(scene: Scene, prompt: str) -> Checklist:
    """The rules know styles and trigger words that a judge may not, and the reverse."""
    before, after = setting_of(prompt)
    more = [words for words in scene.style if _letters(words) not in _letters(before + after)]
    checklist = compose(scene, prompt, triggers(prompt))
    return replace(checklist, style=(before, ", ".join([after, *more])))


def write_checklist(mllm: MLLM, prompt: str, job: Job) -> Checklist:
    return written_once(
        mllm, ("scene", prompt), lambda: from_scene(write_scene(mllm, prompt, job), prompt)
    )


def writes_well(mllm: MLLM) -> bool:
    """Small models answer questions, and can't be trusted to write any."""
    return as_judge(mllm).grade == "mllm"


def judges_checklist(mllm: MLLM, prompt: str, job: Job) -> Checklist:
    """By the judge, and by rule if its reply is no use."""
    try:
        return tried_once(mllm, prompt, lambda: write_checklist(mllm, prompt, job))
    except UnreadableError as error:
        warning = f"The judge could not read the prompt, so the rules did. {error}"
        return replace(from_phrases(prompt), warning=warning)


def best_checklist(mllm: MLLM, prompt: str, job: Job) -> Checklist:
    return judges_checklist(mllm, prompt, job) if writes_well(mllm) else from_phrases(prompt)


def typed_checklist(typed: Checklist) -> Checklist:
    """With the style of its prompt."""
    return replace(typed, style=setting_of(typed.prompt))


def verbatim(prompt: str) -> list[str]:
    """What a rewritten prompt must keep letter for letter, for the model to act as it did."""
    quoted = [quotation[0][1:-1] for quotation in markup.QUOTATION.finditer(prompt)]
    return [*quoted, *triggers(prompt)]
