import json
import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grape_moce.common.markup import MAX_TEXT
from grape_moce.common.mllm import UnreadableError
from grape_moce.planners import prompts
from grape_moce.planners.checks.checklist import read_checklist
from grape_moce.planners.mllms.quiz import read_answers
from grape_moce.planners.plan import MAX_INSTRUCTION, MAX_STEPS
from grape_moce.planners.replies import read_lines, read_reply
from helpers import DATA

SAMPLES = json.loads((DATA / "planner-replies.json").read_bytes())
PIECES = [
    *("Feedback", "Mistakes", "No changes needed", "none", "<REGENERATE>", "Add a cup", "Is it?"),
    *("<think>", "</think>", "```", '{"steps": [', '{"question": ', "]", "}", '"', "**", "## "),
    *("1. ", "- ", ":", "|", "needs 1", ",", " ", "\n", "\r\n", "\t", "一、", "\ufeff"),
]
soup = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=40).map("".join)
steps = st.lists(
    st.sampled_from(["Add a 2.5 m pole.", 'Write "No. 1" on it', "把杯子变成红色", "Убери кота"]),
    min_size=1,
    max_size=6,
)
markers = st.sampled_from(["", "- ", "* ", "• ", "{n}. ", "{n}) ", "({n}) ", "Step {n}: "])
line_ends = st.sampled_from(["\n", "\r\n", "\n\n", " \n"])
READERS = read_reply, read_lines, read_checklist, lambda text: read_answers(text, 2)


def verdict(reply):
    try:
        return read_reply(reply).verdict
    except UnreadableError:
        return "error"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["name"])
def test_sample_reads_right(sample):
    expected = sample["expect"]
    assert verdict(sample["reply"]) == expected["verdict"]
    if expected["verdict"] == "edit":
        assert list(read_reply(sample["reply"]).steps) == expected["steps"]


@pytest.mark.parametrize(
    ("feedback", "expected"),
    [
        ("No changes needed.\nThe image accurately depicts a green bench.", "aligned"),
        ("The image shows three ducks. No changes needed.", "aligned"),
        ("All elements match the prompt.", "aligned"),
        ("The image has a brown bench.", "error"),
        ("I would make it green.\nNo other changes are needed.", "error"),
        ("<REGENERATE> It has little in common with the prompt.", "regenerate"),
        ("Nothing is right. <REGENERATE>", "regenerate"),
        ("Make it green.\n\n- No other changes needed.", ["Make it green."]),
        (
            "1. Add musical notes\n2. **Text error:** fix it",
            ["Add musical notes", "Text error: fix it"],
        ),
        (
            '1. Add a duck:\n   - Make it yellow\n2. Write:\n"OPEN"',
            ["Add a duck: Make it yellow", 'Write: "OPEN"'],
        ),
        ('```json\n["Add a duck"]\n```', ["Add a duck"]),
    ],
)
def test_remarks_are_not_steps_and_steps_are_not_titles(feedback, expected):
    reply = f'Textual elements:\n- sign: ["OPEN", "24 HOURS"]\nFeedback:\n{feedback}'
    assert (
        verdict(reply) if isinstance(expected, str) else list(read_reply(reply).steps)
    ) == expected


def test_no_edit_reply_cut_at_a_line_end_reads_as_aligned():
    replies = [s["reply"] for s in SAMPLES if s["expect"]["verdict"] == "edit"]
    for lines in (reply.splitlines(True) for reply in [*replies, prompts.EXAMPLES[0].reply]):
        assert "aligned" not in [verdict("".join(lines[:end])) for end in range(len(lines))]


def test_our_own_examples_read_as_meant():
    assert [verdict(e.reply) for e in prompts.EXAMPLES] == ["edit", "aligned", "regenerate"]


@given(soup)
def test_any_text_is_read_or_refused(text):
    for read in READERS:
        with suppress(UnreadableError):
            read(text)


@given(
    st.lists(
        st.sampled_from([" ", "\n", "\t", "```\n", "---", "Feedback:\n", "<think>none</think>"])
    )
)
def test_a_reply_that_says_nothing_is_an_error(pieces):
    assert verdict("".join(pieces)) == "error"


@given(
    steps,
    markers,
    line_ends,
    st.sampled_from(["Feedback:", "**Feedback**", "### FEEDBACK", "4. Edits:"]),
)
def test_list_style_does_not_matter(instructions, marker, end, heading):
    listed = end.join(marker.format(n=n) + step for n, step in enumerate(instructions, 1))
    assert list(read_lines(listed).steps) == instructions
    assert (
        list(read_reply(f"<think>Feedback: no</think>{heading}{end}{listed}").steps) == instructions
    )


@pytest.mark.timeout(240)
@settings(max_examples=40)
@given(
    st.sampled_from(["", "Feedback:\n"]),
    st.lists(
        st.sampled_from([*PIECES, "a", "1", "[", "<", "_", "?;", ". "]), min_size=1, max_size=3
    ).map("".join),
)
def test_reading_time_grows_linearly_up_to_the_limit(lead, piece):
    def work(size):
        started = time.thread_time()
        for read in READERS:
            with suppress(UnreadableError):
                read((lead + piece * size)[:size])
        return time.thread_time() - started

    # Ten times the text: quadratic growth would make this a hundred times.
    assert work(MAX_TEXT) < 40 * work(MAX_TEXT // 10) + 0.2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x" * (MAX_TEXT + 1), "limit is 100,000"),
        ("Add a cup\n" * (MAX_STEPS + 1), "65 steps"),
        ("x" * (MAX_INSTRUCTION + 1), "Step 1 has"),
    ],
    ids=["text", "steps", "instruction"],
)
def test_limits(text, cause):
    with pytest.raises(UnreadableError, match=cause):
        read_lines(text)


@pytest.mark.parametrize(
    "reply",
    [
        "1. Yes\n2. No",
        "1: yes, 2: no",
        '{"1": true, "2": false}',
        "Sure!\n- Is it no? **Yes**\n- Red? No.",
    ],
)
def test_answers_in_any_form(reply):
    assert read_answers(reply, 2) == [True, False]
