import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from grape_moce.common.job import Job
from grape_moce.common.mllm import UnreadableError
from grape_moce.planners import styles
from grape_moce.planners.checks.check import Check
from grape_moce.planners.checks.checklist import Checklist, read_checklist
from grape_moce.planners.checks.nouns import indefinite
from grape_moce.planners.english.phrases import checklist_by_rule
from grape_moce.planners.examples import load_examples
from grape_moce.planners.seeing.faithfulness import dsg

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
    assert str(
        checklist_by_rule("A photo of two red cups on a table, no cat, 8k")
    ).splitlines() == [
        "1. Are there cups? | Add two red cups",
        "2. Are there exactly two cups? | Show exactly two cups | needs 1",
        "3. Are the cups red? | Make the cups red | needs 1",
        "4. Is there a table? | Add a table",
        "5. Are the cups on the table? | Move the cups onto the table | needs 1, 4",
        "6. Is the image free of any cat? | Remove the cat",
    ]


@given(st.lists(st.sampled_from(WORDS), max_size=20).map(" ".join))
def test_any_prompts_checklist_can_be_pasted_back(prompt):
    made = None
    with suppress(UnreadableError):
        made = checklist_by_rule(prompt)
    if made:
        assert not made.checks or read_checklist(str(made)).checks == made.checks


def test_the_colour_of_a_missing_cup_is_not_asked():
    class Blind:
        def look(self, image, questions, job):
            return {"Is there a cup?": 0.1}.__getitem__

    plan = styles.plan_by_checklist(Blind(), None, "", checklist_by_rule("a red cup"), Job())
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


PIECES = [
    *WORDS,
    *"| -> ? ; 1 needs nice ** ` : # ' <think> </think> [ { Is 1. \\ 猫".split(),
    "\t",
    '"a | b"',
]
cells = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map(" ".join).filter(str.strip)


@given(
    st.lists(
        st.tuples(cells, cells, st.sets(st.integers(0, 4)), st.sampled_from(["must", "nice"])),
        min_size=1,
        max_size=5,
    )
)
def test_any_checklist_pastes_back_without_loss(rows):
    checks = tuple(
        Check(question, fix, tuple(sorted(n for n in needs if n < index)), weight)
        for index, (question, fix, needs, weight) in enumerate(rows)
    )
    assert read_checklist(str(Checklist(checks))).checks == checks


def test_a_dependency_follows_its_number_when_a_line_is_deleted():
    checks = read_checklist("1. A cup?\n3. A cat?\n4. Black? | Blacken it | needs 2, 3").checks
    assert [check.needs for check in checks] == [(), (), (1,)]


def test_no_typed_line_is_dropped_or_cut_in_silence():
    typed = ["A red cup", "Is there a dog?", 'Does the sign say "SALE | 50% OFF"?']
    checklist = read_checklist("\n".join(typed))
    assert checklist.questions == typed
    assert str(checklist).startswith("1. A red cup | Add a red cup\n")
    assert read_checklist("Kitchen scene\nA cup?").left_out == (
        "Kitchen scene (taken for a title)",
    )


@pytest.mark.parametrize(
    ("question", "kind", "fix"),
    [
        ("Are there exactly three ducks?", "count", "Show exactly three ducks"),
        ("Does the image show 3 red circles?", "count", "Show exactly three red circles"),
        ("Is there only one cat in the image?", "count", "Show exactly one cat"),
        ("Are there more than two people?", "count", "Show at least three people"),
        ("How many sheep are in the image? four", "count", "Show exactly four sheep"),
        ("Are there no people?", "absent", "Remove the people"),
        ("Is the image free of any text?", "absent", "Remove the text"),
        ("Are there any pigs in the image?", "present", "Add pigs"),
        ("Is there a cup on the table?", "present", "Add a cup on the table"),
        ("Is the teddy bear light brown?", "attribute", "Make the teddy bear light brown"),
        ("Are the clocks sparkling?", "attribute", "Make the clocks sparkling"),
        ("Is the cat on the left of the dog?", "position", "Move the cat to the left of the dog"),
        ("Is the cat on the left?", "position", "Move the cat to the left"),
        ("Does the sign read 'Open'?", "text", 'Make the sign say "Open"'),
        (
            "Is the dog chasing the cat?",
            "other",
            "Edit the image so this is true: Is the dog chasing the cat?",
        ),
    ],
)
def test_a_plain_question_gives_its_kind_and_a_fix(question, kind, fix):
    assert (Check(question).claim.kind, Check(question).fix) == (kind, fix)


@pytest.mark.parametrize(
    ("prompt", "fixes"),
    [
        (
            "(masterpiece:1.2), score_9, 35mm, a red cup,a blue hat BREAK <lora:x:0.8>",
            "Add a red cup; Make the cup red; Add a blue hat; Make the hat blue",
        ),
        ("a cat on the left", "Add a cat; Move the cat to the left"),
        (
            "a sign that says 'Fish and Chips, Open Late'",
            'Add a sign; Make the sign say "Fish and Chips, Open Late"',
        ),
        ("a man without a beard", "Add a man; Remove the beard"),
        ("an orange tree", "Add an orange tree"),
        ("one cat", "Add one cat; Show exactly one cat"),
        ("photo of ohwx woman, soft lighting, depth of field, by some artist", "Add a woman"),
        (
            "a cat under two dogs behind a cow",
            "Add a cat; Add two dogs; Show exactly two dogs; Move the cat under the dogs; Add a cow",
        ),
        ("masterpiece, 8k", ""),
    ],
)
def test_phrases_read_prompts_as_people_write_them(prompt, fixes):
    assert "; ".join(check.fix for check in checklist_by_rule(prompt).checks) == fixes


def test_a_long_prompt_keeps_its_dozen_most_important_checks_and_names_the_rest():
    things = "cup hat dog cat cow pig bus car van bed fox owl".split()
    checklist = checklist_by_rule(", ".join(f"a red {thing}" for thing in things) + ", three ducks")
    assert len(checklist.checks) == 12
    assert {"Are there exactly three ducks?", "Is there a bed?"} <= set(checklist.questions)
    assert "Is there an owl?" in checklist.left_out


@pytest.mark.parametrize(
    ("fix", "is_used"),
    [
        ("Put exactly three ducks on the left bank", True),
        ("Draw exactly three yellow ducks", True),
        ("Make sure there are exactly three ducks", False),
    ],
)
def test_a_typed_fix_is_used_unless_it_only_repeats_the_count(fix, is_used):
    checklist = read_checklist(f"Are there exactly three ducks? | {fix}")
    assert checklist.has_users_fix(checklist.checks[0]) == is_used


@pytest.mark.parametrize(
    "named",
    """a unicorn|a ukulele|a uniform|a ewe|a one-eyed cat|a UFO|a utensil|a house|an hourglass
    |an umbrella|an urn|an uncle|an onion|an unimpressed cat|an 8-ball|an usher""".split("|"),
)
def test_the_article_goes_by_sound(named):
    assert indefinite(named.strip().partition(" ")[2]) == named.strip()


def test_a_position_may_be_measured_from_a_bare_noun():
    claim = Check("Is there a bird above water?").claim
    assert (claim.kind, claim.subject.name, claim.other.name) == ("position", "bird", "water")
