"""Reads a plan out of a model's reply, or out of typed lines."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from ..common import markup
from ..common.markup import Line
from ..common.mllm import UnreadableError
from .plan import MAX_INSTRUCTION_CHARS, Plan

_STEPS_TITLE = re.compile(
    r"(?:(?:final|suggested|required|recommended|corrective|edit|editing) ){0,2}"
    r"(?:feedback|edits|instructions|steps|plan|corrections|fixes)(?: generation| \(.*\))?"
)
_MISTAKES_TITLE = re.compile(r"(?:\w+ )?(?:mistake|error)s?(?: \w+)?")
_OTHER_TITLE = re.compile(
    r"(?:\w+ ){0,2}(?:summary|notes?|analysis|comparison|elements|conclusion|explanation|verdict)"
)
_REGENERATE = re.compile(
    r"\W*regenerate(?: the image)?\W*|<regenerate>.*|.*[.:!] <regenerate>\.?", re.I
)
_NO_WORK = (
    r"(?:(?:there (?:are|is|were)|i (?:see|found)|(?:the image|it) \w+) )?no (?:\w+ ){0,2}"
    r"(?:mistake|error|feedback|edit|editing|change|correction|issue|discrepanc|action|fix)\w{0,3}"
)
_WHOLLY = (
    "(?:well|fully|perfectly|exactly|completely|entirely|accurately|correctly|precisely|faithfully)"
)
# These say that a section is empty, but not that the image is right.
_EMPTY = re.compile(r"\W*(?:none|n/a|nothing)\W*", re.I)
_CANNOT_SEE = re.compile(
    r"\b(?:can(?:no|['’])t|unable to|not able to) (?:\w+ )?(?:see|view|access|analy[sz]e|open)\b[^.\n]{0,30}"
    r"\b(?:image|picture)|\bno image (?:was|is|has been)\b|\bsee an(?:y)? (?:attached )?image",
    re.I,
)
_ALL_CLEAR = re.compile(
    rf"none(?: needed| required| found)?|n/a|aligned|nothing(?: needs)? to \w+(?: \w+ed)?"
    rf"|{_NO_WORK}(?: is| are| were)?(?: needed| necessary| required| \w+ed| found)?"
    r"(?: (?:\w+ ){1,3}the (?:\w+ )?(?:prompt|image))?"
    rf"|(?:the (?:generated )?image|everything|it|all \w+) (?:is |are )?(?:already |{_WHOLLY} )?"
    rf"(?:match|matches|aligns?|aligned|correct|consistent|reflects(?= the))(?: {_WHOLLY})?(?: with)?"
    rf"(?: the (?:\w+ )?(?:prompt|description))?(?: {_WHOLLY})?"
)
_RESERVATION = re.compile(r"\b(?:but|except|however|although|though|apart|besides|only)\b|\?")
_CHATTER = re.compile(
    r"(?:i|i['’]\w+|sorry|unfortunately|as an ai|let me|feel free|hope|here(?:['’]s| is| are)|"
    rf"would you|if you|please (?:upload|provide|attach|send|let)|these \w+|{_NO_WORK})\b",
    re.I,
)
# An instruction says what to do. A remark about the whole image only says how it is.
_REMARK = re.compile(
    r"(?:(?:the|this) (?:generated )?image|all|everything|overall)\b(?!.*\b(?:should|must|needs)\b)",
    re.I,
)
_COMMAND = re.compile(
    r"(?:just |please )?(?:add|remove|replace|change|make|move|turn|put|place|delete|give|fix|paint|write)\b(?! no\b)",
    re.I,
)
_IS_FINE = re.compile(
    r"\b(?:none|no (?:\w+ )?(?:mistake|error|issue)s?|(?<!not )(?:correct(?:ly)?|match(?:es)?|ok|fine))\b",
    re.I,
)
_TITLE_WORD = re.compile(
    r"\b(?:steps?|edits?|plan|instructions|feedback|fixes|changes|list|to.?do)\b"
)
_NO_MORE = re.compile(r"no (?:other|further|additional|more)\b", re.I)


@dataclass
class _Section:
    """A heading of a reply, in lower case, and the lines under it."""

    title: str
    lines: list[Line] = field(default_factory=list)


def _heading(line: Line, among_steps: bool = False) -> tuple[str, str] | None:
    """Returns the heading on a line and the text after it, or None if it is no heading."""
    label, colon, rest = line.text.replace("：", ":", 1).partition(":")
    name = re.sub(r"^\W+", "", label).strip().lower()
    if len(name) > 60:
        return None
    is_known_title = any(
        title.fullmatch(name) for title in (_STEPS_TITLE, _MISTAKES_TITLE, _OTHER_TITLE)
    )
    # "Add musical notes" is a step, however much it ends like a title.
    is_step = among_steps and (" " in name or (line.is_list_item and bool(rest)))
    if is_step and not _STEPS_TITLE.fullmatch(name):
        is_known_title = False
    may_be_heading = (
        not line.is_list_item
        and not _REGENERATE.fullmatch(line.text)
        and not _is_all_clear(line.text)
    )
    is_bare_label = colon and not rest and len(name.split()) <= 3 and line.follows_gap
    if is_known_title or (
        may_be_heading and (line.is_prominent or is_bare_label) and not name.endswith(".")
    ):
        return name, rest.strip()
    return None


def _prose_sections(text: str) -> list[_Section]:
    """Returns the text's sections. The first, with no title, is what precedes any heading."""
    sections = [_Section("")]
    for line in markup.lines(text):
        if heading := _heading(line, bool(_STEPS_TITLE.fullmatch(sections[-1].title))):
            sections.append(_Section(heading[0], markup.lines(heading[1])))
        else:
            sections[-1].lines.append(line)
    return sections


def _json_lines(value: Any) -> list[Line]:
    """Returns the instructions in a list of strings or of objects, or in one string."""
    if not isinstance(value, list):
        return markup.lines(value) if isinstance(value, str) else []
    lines = []
    for entry in value:
        record = markup.with_normalised_keys(entry) if isinstance(entry, dict) else {"text": entry}
        names = ("instruction", "edit", "text", "feedback", "description", "step", "action")
        text = next((record[name] for name in names if isinstance(record.get(name), str)), None)
        if text is None:
            raise UnreadableError("A step in its JSON has no instruction.")
        lines += [
            Line(line.text, is_list_item=True) for line in markup.lines(" ".join(text.split()))
        ]
    return lines


def _json_sections(data: Any) -> list[_Section]:
    """Returns a JSON reply's steps, mistakes and verdict, as the sections that prose has."""
    record = markup.with_normalised_keys(data) if isinstance(data, dict) else {"steps": data}
    for inner in [value for value in record.values() if isinstance(value, dict)]:
        record |= markup.with_normalised_keys(inner)
    sections = []
    for name, value in record.items():
        if _STEPS_TITLE.fullmatch(name) or name == "verdict":
            sections.append(_Section(name, _json_lines(value)))
        elif _MISTAKES_TITLE.fullmatch(name):
            sections.append(_Section(name, [Line("none" if value == [] else str(value))]))
        elif name in ("aligned", "regenerate") and value is True:
            sections.append(_Section("verdict", [Line(name)]))
    return sections


def _is_all_clear(text: str) -> bool:
    """Returns whether a line says, without reservation, that nothing in the image is wrong."""
    text = text.lower()
    if len(text) > MAX_INSTRUCTION_CHARS or _RESERVATION.search(text):
        return False
    opening = re.split(r"[.!;,]| [-–—] |—| and | so | as ", text)[0]
    return bool(_ALL_CLEAR.fullmatch(re.sub(r"^\W+|\W+$", "", opening[:200])))


def _without_remarks(line: Line) -> Line | None:
    """Returns the line without its opening remarks on the image, or None if that is all of it.

    In "The image nearly matches. Add a duck." the second sentence is still a step.
    """
    if not (_is_all_clear(line.text) or (not line.is_list_item and _REMARK.match(line.text))):
        return line
    sentences = re.split(r"(?<=[.!;]) ", line.text[: 2 * MAX_INSTRUCTION_CHARS])
    for index, sentence in enumerate(sentences):
        if _COMMAND.match(sentence):
            return replace(line, text=" ".join(sentences[index:]))
    return None


def _instructions(section: list[Line]) -> list[str]:
    """Returns a section's list items, each with what is indented under it, or its bare lines."""
    lines = [line for line in map(_without_remarks, section) if line]
    has_list = any(line.is_list_item for line in lines)
    items: list[list[Line]] = []
    for line in lines:
        is_open = has_list and items and items[-1][0].text.endswith(":")
        if is_open and (
            line.indent > items[-1][0].indent or not (line.is_list_item or items[-1][1:])
        ):
            items[-1].append(line)
        elif line.is_list_item or not has_list:
            items.append([line])
        elif items and line.indent and not line.follows_gap:
            items[-1].append(line)
    texts = (" ".join(line.text for line in item) for item in items)
    return [text for text in texts if not (text.endswith(":") or _CHATTER.match(text))]


def _is_mistake(line: Line) -> bool:
    return line.is_list_item and not _is_all_clear(line.text) and not _IS_FINE.search(line.text)


def _says_aligned(sections: list[_Section], feedback: list[Line]) -> bool:
    """Returns whether a reply that has no instructions says that the image matches."""
    mistakes = [section.lines for section in sections if _MISTAKES_TITLE.fullmatch(section.title)]
    # "N/A" is no verdict: it needs one from the list of mistakes, if there is any other text.
    if feedback and all(_EMPTY.fullmatch(line.text) for line in feedback):
        others = [line for section in sections for line in section.lines if line not in feedback]
        verdict_lines = mistakes[-1] if mistakes and mistakes[-1] else others[-1:]
        return all(_is_all_clear(line.text) for line in verdict_lines)
    if feedback and mistakes and any(_is_mistake(line) for line in mistakes[-1]):
        return False
    if feedback:
        # "No other changes" clears the image only if nothing came before it.
        before = [*feedback, *(mistakes[-1] if mistakes else ())]
        is_alone = all(_is_all_clear(line.text) for line in before)
        unreserved = (line.text for line in feedback if not _RESERVATION.search(line.text.lower()))
        sentences = (sentence for text in unreserved for sentence in text.split(". "))
        return any(
            _is_all_clear(sentence) and (is_alone or not _NO_MORE.match(sentence))
            for sentence in sentences
        )
    if mistakes and mistakes[-1]:
        return all(_is_all_clear(line.text) for line in mistakes[-1])
    # A list item speaks of one object; only a closing sentence speaks of the image.
    closing = [
        line
        for section in sections
        for line in section.lines
        if not line.is_list_item or section is sections[-1]
    ]
    closing = [
        line for line in closing if _is_all_clear(line.text) or not _CHATTER.match(line.text)
    ]
    verdicts = [
        line for section in sections if section.title == "verdict" for line in section.lines
    ]
    return any(
        _is_all_clear(line.text) and not line.is_list_item for line in verdicts or closing[-1:]
    )


def read_reply(reply: str) -> Plan:
    """Returns the plan in a model's reply. Raises UnreadableError if it has none."""
    text = markup.without_thinking(reply)
    if _CANNOT_SEE.search(text):
        raise UnreadableError("It says that it can't see the image.")
    # Before a Feedback heading, brackets belong to the analysis.
    data = markup.find_json(re.split(r"^[#*\d. ]{0,8}feedback\b", text, flags=re.I | re.M)[-1])
    sections = _prose_sections(text) if data is None else _json_sections(data)
    titled = [section.lines for section in sections if _STEPS_TITLE.fullmatch(section.title)]
    feedback = titled[-1] if titled else []
    if any(_REGENERATE.fullmatch(line.text) for section in sections for line in section.lines):
        return Plan("regenerate", analysis=text)
    if steps := _instructions(feedback):
        return Plan("edit", tuple(steps), analysis=text)
    if _says_aligned(sections, feedback):
        return Plan("aligned", analysis=text)
    raise UnreadableError(
        "It has no instructions under a Feedback heading, and does not say that the image matches."
        if text
        else "It is blank."
    )


def _typed_steps(text: str) -> list[str]:
    """Returns a step for each line but a title. A line that ends in a colon joins the next."""
    steps: list[str] = []
    lines = markup.lines(text)
    for index, line in enumerate(lines):
        is_heading = line.text.endswith((":", "：")) or (
            line.is_prominent and not line.is_list_item
        )
        name = line.text.rstrip(":： ").lower()
        is_title = is_heading and not _COMMAND.match(line.text)
        if steps and steps[-1].endswith((":", "：")):
            steps[-1] += f" {line.text}"
        elif not (is_title and lines[index + 1 :] and _is_title_of(name, line, lines[index + 1])):
            steps.append(line.text)
    return steps


def _is_title_of(name: str, line: Line, following: Line) -> bool:
    """Returns whether a line that looks like a heading is the title of the lines after it."""
    return (
        following.is_list_item
        or bool(_TITLE_WORD.search(name))
        or (line.is_prominent and not following.is_prominent and len(name.split()) <= 2)
    )


def read_typed_plan(text: str) -> Plan:
    """Returns the plan in typed text: one instruction a line, or JSON.

    Typing none is a choice, so it reads as aligned.
    """
    text = markup.without_thinking(text)
    data = markup.find_json(text) if text.startswith(("[", "{", "```")) else None
    if isinstance(data, dict):
        instruction = markup.with_normalised_keys(data).get("instruction")
        return Plan("edit", (instruction,)) if isinstance(instruction, str) else read_reply(text)
    steps = [line.text for line in _json_lines(data)] if data is not None else _typed_steps(text)
    if len(steps) == 1 and _REGENERATE.fullmatch(steps[0]):
        return Plan("regenerate")
    return Plan("edit" if steps else "aligned", tuple(steps), is_typed=True)
