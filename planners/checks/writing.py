"""Has a judge read a prompt into a scene, and falls back to the rules where it can't."""

import json
import re
import unicodedata
from dataclasses import replace
from functools import partial

from pydantic import ValidationError

from ...common import markup
from ...common.job import Job
from ...common.judge import as_judge, written
from ...common.mllm import MLLM, Message, UnreadableError
from ..english.phrases import checklist_by_rule
from ..english.prompt_text import triggers
from ..english.setting import style_affixes
from . import brief, shorthand
from .checklist import Checklist
from .composing import compose
from .scene import Attribute, Entry, Lettering, Scene, Thing, referenced_ids

_MAX_REPORTED_ERRORS = 3
_MAX_SKIPPED_WORDS = 4
_STEM_LETTERS = 3


def _letters(text: str) -> str:
    """Returns only the text's letters and digits, casefolded, for comparing quotes.

    Models mend spacing and quotation marks as they copy, and JSON has them escaped.
    """
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold()) or text


def _unescaped(prompt: str) -> str:
    """Returns the prompt with Unicode escapes decoded, as a JSON prompt may hold them."""
    return re.sub(r"\\u[0-9a-fA-F]{4}", lambda escape: json.loads(f'"{escape[0]}"'), prompt)


def _is_marked_as_lettering(lettering: Lettering, prompt: str) -> bool:
    """Returns whether the prompt marks the text as lettering.

    It may do so by quotation marks, capitals, or words such as "says". A weak judge takes any
    phrase for lettering.
    """
    text = _letters(lettering.text)
    quotations = markup.QUOTATION.finditer(prompt)
    is_in_quotes = any(text in _letters(quotation[0]) for quotation in quotations)
    is_said = any(f"{verb}{text}" in _letters(prompt) for verb in ("says", "saying", "reads"))
    return (
        is_in_quotes or is_said or not lettering.text.islower() or text != _letters(lettering.quote)
    )


def _is_abridged(quote: str, prompt: str) -> bool:
    """Returns whether the quote skips only a few words, as "two dogs" of "two small dogs"."""
    quote_words, prompt_words = (re.findall(r"\w+", text.casefold()) for text in (quote, prompt))
    starts = (index for index, word in enumerate(prompt_words) if [word] == quote_words[:1])
    windows = (
        iter(prompt_words[start : start + len(quote_words) + _MAX_SKIPPED_WORDS])
        for start in starts
    )
    return any(all(word in window for word in quote_words) for window in windows)


def _grounded(scene: Scene, prompt: str) -> Scene:
    """Returns the scene without entries that don't quote the prompt, or that depend on those."""
    source = f"{_letters(prompt)} {_letters(_unescaped(prompt))} {prompt}"
    things: dict[str, Thing] = {}

    def is_grounded(entry: Entry) -> bool:
        if isinstance(entry, Lettering) and not (
            _letters(entry.text) in source and _is_marked_as_lettering(entry, prompt)
        ):
            return False
        # A look inside a thing has no quote of its own. In English, its words are the prompt's.
        if isinstance(entry, Attribute) and (thing := things.get(entry.thing)):
            is_english = _letters(thing.one)[:-1] in _letters(thing.quote) and thing.quote.isascii()
            look = entry.value.casefold().replace("gray", "gr").replace("grey", "gr")
            stems = (word[:_STEM_LETTERS] for word in look.split())
            if entry.quote == thing.quote and is_english and not any(s in source for s in stems):
                return False
        is_quoted = _letters(entry.quote) in source or _is_abridged(entry.quote, prompt)
        return is_quoted and referenced_ids(entry) <= things.keys()

    for thing in scene.things:
        if is_grounded(thing):
            things[thing.id] = thing
    list_names = ("attributes", "lettering", "relations", "forbidden", "extras")
    entries = {name: tuple(filter(is_grounded, getattr(scene, name))) for name in list_names}
    if scene.things and not things:
        raise UnreadableError("No quote is in the prompt. Copy its words, in its own language.")
    # A subject among the style words would be painted into every crop.
    subjects = [_letters(thing.quote) for thing in things.values()]
    quoted = (words for words in scene.style if _letters(words) in source)
    style = tuple(
        words for words in quoted if not any(subject in _letters(words) for subject in subjects)
    )
    return scene.model_copy(update={"things": tuple(things.values()), "style": style, **entries})


def read_scene(reply: str, prompt: str) -> Scene:
    """Returns the scene in a judge's reply. Raises UnreadableError to say what is wrong."""
    record = markup.read_form(reply, shorthand.schema())
    try:
        return _grounded(Scene.model_validate(shorthand.expand(record)), prompt)
    except ValidationError as invalid:
        errors = invalid.errors()[:_MAX_REPORTED_ERRORS]
        messages = (
            f"{'.'.join(map(str, error['loc']))[:80] or 'scene'}: {error['msg']}"
            for error in errors
        )
        raise UnreadableError(f"{'; '.join(messages)}.") from None


def write_scene(mllm: MLLM, prompt: str, job: Job) -> Scene:
    conversation = [
        *brief.BRIEFING,
        Message("user", brief.request(prompt), form=shorthand.schema()),
    ]
    return written(mllm, conversation, partial(read_scene, prompt=prompt), job, has_fallback=True)


def checklist_from_scene(scene: Scene, prompt: str) -> Checklist:
    """Returns the checklist for a judge's scene, with the style that it and the rules found.

    The rules know styles and trigger words that a judge may not, and the reverse.
    """
    before, after = style_affixes(prompt)
    judges_style = [
        words for words in scene.style if _letters(words) not in _letters(before + after)
    ]
    checklist = compose(scene, prompt, style=triggers(prompt))
    return replace(checklist, style=(before, ", ".join([after, *judges_style])))


def can_write_checks(mllm: MLLM) -> bool:
    """Returns whether the judge can be trusted to write checks. Small models can only answer."""
    return as_judge(mllm).grade == "mllm"


def checklist_by_judge(mllm: MLLM, prompt: str, job: Job) -> Checklist:
    """Returns the judge's checklist, or the rules' with a warning if its reply is unreadable."""
    try:
        return checklist_from_scene(write_scene(mllm, prompt, job), prompt)
    except UnreadableError as error:
        warning = f"The judge could not read the prompt, so the rules did. {error}"
        return replace(checklist_by_rule(prompt), warning=warning)


def best_checklist(mllm: MLLM, prompt: str, job: Job) -> Checklist:
    """Returns the judge's checklist if it is large enough to write one, or else the rules'."""
    if can_write_checks(mllm):
        return checklist_by_judge(mllm, prompt, job)
    return checklist_by_rule(prompt)


def with_prompt_style(typed: Checklist) -> Checklist:
    """Returns the typed checklist with the style of its prompt filled in."""
    return replace(typed, style=style_affixes(typed.prompt))


def verbatim_parts(prompt: str) -> list[str]:
    """Returns the quoted text and trigger words that a rewrite must keep letter for letter.

    Without them, the model would not act as it did.
    """
    quoted = [quotation[0][1:-1] for quotation in markup.QUOTATION.finditer(prompt)]
    return [*quoted, *triggers(prompt)]
