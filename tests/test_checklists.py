import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from grape_moce.common.job import Job
from grape_moce.common.mllm import UnreadableError
from grape_moce.planners import styles
from grape_moce.planners.checks.checklist import Check, read_checklist
from grape_moce.planners.checks.faithfulness import dsg
from grape_moce.planners.checks.phrases import from_phrases
from grape_moce.planners.examples import load_examples

CUP = Check("Is there a cup?", "Add a cup"), Check("Is it red?", "Make it red", (0,))
WORDS = 'a the two no red and on next to cup cats , . " with there is photo of 8k'.split()


@pytest.mark.parametrize(
    "text",
    [
        "1. Is there a cup? | Add a cup\n2. Is it red? | Make it red | needs 1",
        "Is there a cup? — Add a cup | needs none\nIs it red? | Make it red (needs 1 and 1-1)",
        "Checks:\r\n\r\n- Is there a cup?\r\n\r\n- Is it red? -> Make it red -> depends on 1\r\n",
        "My list\nIs there a cup?\tAdd a cup\nIs it red?\tMake it red\t1",
        "| # | Question | Fix | Needs |\n|-|-|-|-|\n| 1 | Is there a cup? | Add a cup | none |\n| 2 | Is it red? | Make it red | 1 |",
        json.dumps(
            [{"Question": c.question, "Fix": c.fix, "needs": [1] * len(c.needs)} for c in CUP]
        ),
    ],
)
def test_typed_forms_read_alike(text):
    assert read_checklist(text).checks == CUP


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Red? | needs 2\nA cup?", "above it"),
        ("A cup?\n" * 65, "limit is 64"),
        (" ", "no questions"),
    ],
    ids=["order", "length", "empty"],
)
def test_a_bad_checklist_is_named(text, cause):
    with pytest.raises(UnreadableError, match=cause):
        read_checklist(text)


def test_phrases_ask_for_presence_before_attributes():
    assert str(from_phrases("A photo of two red cups on a table, no cat, 8k")).splitlines() == [
        "1. Are there cups? | Add two red cups",
        "2. Are there exactly two cups? | Show exactly two cups | needs 1",
        "3. Are the cups red? | Make the cups red | needs 1",
        "4. Is there a table? | Add a table",
        "5. Does the image show two red cups on a table? | Show two red cups on a table | needs 1, 4",
        "6. Is the image free of any cat? | Remove the cat",
    ]


@given(st.lists(st.sampled_from(WORDS), max_size=20).map(" ".join))
def test_any_prompts_checklist_can_be_pasted_back(prompt):
    with suppress(UnreadableError):
        made = from_phrases(prompt)
        assert read_checklist(str(made)).questions == made.questions


def test_the_colour_of_a_missing_cup_is_not_asked():
    class Blind:
        def look(self, image, questions, job):
            return {"Is there a cup?": 0.1}.__getitem__

    plan = styles.plan_by_checklist(Blind(), None, "", from_phrases("a red cup"), Job())
    assert plan.steps == ("Add a red cup",)


def test_dsg_zeroes_children_but_not_grandchildren():
    assert dsg([False, True, True, True], [(), (0,), (1,), ()]) == 0.5


def test_the_naive_style_has_no_lists_of_elements():
    def has_elements(style):
        return any("elements" in message.text for message in styles.briefing(style))

    assert has_elements("object-centric")
    assert not has_elements("naive")


def test_a_users_examples_and_system_prompt_replace_ours(tmp_path):
    Image.new("RGBA", (2000, 1000)).save(tmp_path / "Cup.PNG")
    with pytest.raises(ValueError, match=r"no Cup\.txt"):
        load_examples(tmp_path)
    (tmp_path / "cup.txt").write_text("\ufeffPrompt: a cup\r\nFeedback:\r\n- Add a cup", "utf-8")
    system, shown, reply = styles.briefing("object-centric", "Mine", load_examples(tmp_path))
    assert (system.text, shown.text, shown.image.size) == ("Mine", "Prompt: a cup", (768, 384))
    assert reply.text.endswith("Add a cup")
    for number in range(16):
        (tmp_path / f"{number}.png").touch()
    with pytest.raises(ValueError, match="has 17 images"):
        load_examples(tmp_path)
