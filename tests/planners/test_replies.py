import json
import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grape_moce.common.markup import MAX_TEXT_CHARS
from grape_moce.common.mllm import Question, UnreadableError, likeliest_count
from grape_moce.planners import prompts
from grape_moce.planners.checks.checklist import read_checklist
from grape_moce.planners.grading import read_grade
from grape_moce.planners.mllms.quiz import read_replies
from grape_moce.planners.plan import MAX_INSTRUCTION_CHARS, MAX_STEPS
from grape_moce.planners.repairs.new_picture import read_rewrite
from grape_moce.planners.replies import read_reply, read_typed_plan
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


def read_answers(reply, count):
    return [answer == "yes" for answer in read_replies(reply, [Question("")] * count)]


READERS = read_reply, read_typed_plan, read_checklist, lambda text: read_answers(text, 2)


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
    assert list(read_typed_plan(listed).steps) == instructions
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
    assert work(MAX_TEXT_CHARS) < 40 * work(MAX_TEXT_CHARS // 10) + 0.2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x" * (MAX_TEXT_CHARS + 1), "limit is 100,000"),
        ("Add a cup\n" * (MAX_STEPS + 1), "65 steps"),
        ("x" * (MAX_INSTRUCTION_CHARS + 1), "Step 1 has"),
    ],
    ids=["text", "steps", "instruction"],
)
def test_limits(text, cause):
    with pytest.raises(UnreadableError, match=cause):
        read_typed_plan(text)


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


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (
            "Feedback: The image partially matches the prompt. Add three ducks.",
            ["Add three ducks."],
        ),
        ("Feedback: The image matches the prompt. Just add a duck.", ["Just add a duck."]),
        ("Feedback: The image barely matches the prompt.", "error"),
        ("Feedback: The image mostly matches the prompt.", "error"),
        ("I cannot view images. Feedback: N/A", "error"),
        ("I'm unable to see the image.\nFeedback: No changes needed.", "error"),
        ("Mistakes:\n- One duck is missing.\nFeedback: N/A", "error"),
        ("Mistakes:\n- One duck is missing.\nFeedback: No changes needed.", "error"),
        ("Mistakes:\n- None.\nFeedback: N/A", "aligned"),
        (
            "Feedback:\n1. Add a piano.\n2. Notes: make them yellow.\n3. Add a cat.",
            ["Add a piano.", "Notes: make them yellow.", "Add a cat."],
        ),
        ("Feedback:\n<|begin_of_box|>1. Add a cat.<|end_of_box|>", ["Add a cat."]),
        (
            "<|channel>thought\nFeedback:\n- A draft<channel|>Feedback:\n- Add a cat.",
            ["Add a cat."],
        ),
        ("<|channel>thought\nFeedback:\n- A draft", "error"),
        ("<thought>Feedback:\n- A draft</thought>", "error"),
    ],
)
def test_aligned_needs_the_words_for_it_and_no_step_vanishes(reply, expected):
    assert (
        verdict(reply) if isinstance(expected, str) else list(read_reply(reply).steps)
    ) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("2. no\n1. yes", [True, False]),
        ('{"2": "no", "1": "yes"}', [True, False]),
        ("1. No-entry sign visible? Yes\n2. No, it is blue.", [True, False]),
        ("1. 是\n2. 否", [True, False]),
        ("<|begin_of_box|>1. yes\n2. no<|end_of_box|>", [True, False]),
        ("1. yes\n1. no", None),
        ("1. yes\n7. no", None),
        ("1. No image was provided.\n2. No image was provided.", None),
        ("1. No idea\n2. yes", None),
    ],
)
def test_an_answer_goes_to_its_own_question_or_is_refused(reply, expected):
    if expected:
        assert read_answers(reply, 2) == expected
    else:
        with pytest.raises(UnreadableError):
            read_answers(reply, 2)


def test_open_answers_are_read():
    assert (
        likeliest_count({read_replies("1. Several", [Question("Ducks?", "number")])[0]: 1}) is None
    )
    asked = [Question("Ducks?", "number"), Question("Cats?", "number"), Question("Sign?", "words")]
    assert read_replies('1. There are five ducks.\n2. 12\n3. "No entry"', asked) == [
        "5",
        "12",
        "No entry",
    ]


@pytest.mark.parametrize(
    ("reply", "grade"), [("Score: 8/10", 80), ("Score: 4.5 out of 5", 90), ("Score: 8", 8)]
)
def test_a_grade_is_out_of_100(reply, grade):
    assert read_grade(reply) == grade


def test_a_rewritten_prompt_is_taken_whole_and_must_keep_its_tags():
    original = "ohwx cat, inkStyle <lora:ink:0.8>"
    whole = f"{original}\nIt is big."
    assert read_rewrite(f"Here: {json.dumps({'Prompt': whole})} I moved it.", original) == whole
    assert read_rewrite(f"**Prompt:** {original}\n\nNote: I moved it.", original) == original
    for lost in ("ohwx", "inkStyle", "<lora:ink:0.8>"):
        with pytest.raises(UnreadableError, match="It loses"):
            read_rewrite(f"Prompt: {original.replace(lost, '')}", original)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Change the sign to read:\nOPEN\nAdd a cat",
            ["Change the sign to read: OPEN", "Add a cat"],
        ),
        ("**Remove the bin**\nAdd a cat", ["Remove the bin", "Add a cat"]),
        ("My edits:\nAdd a cat", ["Add a cat"]),
        ("# Garden\n- Add a cat", ["Add a cat"]),
        ('{\n "steps": [\n  "Add a cat"\n ]\n}', ["Add a cat"]),
        ('```json\n[{"instruction": "Add a cat"}]\n```', ["Add a cat"]),
    ],
)
def test_typed_steps_neither_vanish_nor_fall_apart(text, expected):
    assert list(read_typed_plan(text).steps) == expected
