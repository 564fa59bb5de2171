"""From a prompt to a scene, by a judge or by rule, and from a scene to checks."""

import json
from contextlib import suppress
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grape_moce.common.job import Job
from grape_moce.common.mllm import UnreadableError, cut_off_error
from grape_moce.common.pixels.boxes import Box
from grape_moce.planners.checks import shorthand
from grape_moce.planners.checks.checklist import read_checklist
from grape_moce.planners.checks.claims import DIRECTIONS, RELATIONS
from grape_moce.planners.checks.composing import compose
from grape_moce.planners.checks.nouns import ORDINALS, PLACES
from grape_moce.planners.checks.scene import Scene
from grape_moce.planners.checks.writing import best_checklist, read_scene
from grape_moce.planners.english.phrases import checklist_by_rule
from grape_moce.planners.seeing.identities import without_wanted_among_banned
from helpers import DATA

PROMPTS = json.loads((DATA / "prompts.json").read_text(encoding="utf-8"))
# For each prompt: a word that the rules must ask about, what they must not, and a judge's scene.
SCENES = json.loads((DATA / "scenes.json").read_text(encoding="utf-8"))
LABELLED = list(zip(PROMPTS, SCENES, strict=True))


class Writer:
    def __init__(self, *replies):
        self.replies, self.asked = list(replies), []

    def reply(self, conversation, job):
        self.asked.append(conversation)
        if isinstance(reply := self.replies.pop(0), Exception):
            raise reply
        return reply if isinstance(reply, str) else json.dumps(reply)


def thing(name, **more):
    return {"quote": name, "id": name, "one": name, "many": f"{name}s", **more}


@pytest.mark.parametrize(("label", "known"), LABELLED)
def test_the_rules_keep_the_subject_and_ask_nothing_forbidden(label, known):
    checklist = checklist_by_rule(label["prompt"])
    asked = " ".join(f"{check.question} {check.fix}" for check in checklist.checks).lower()
    assert known["subject"] in asked if known["subject"] else not asked
    assert [words for words in known["never"] if words.lower() in asked] == []
    assert checklist.checks or checklist.left_out


@pytest.mark.parametrize(("label", "known"), LABELLED)
def test_a_judges_scene_gives_the_wanted_checks_which_paste_back(label, known):
    checklist = best_checklist(judge := Writer(known["scene"]), label["prompt"], Job())
    assert judge.asked[0][-1].text == f"Prompt: {label['prompt']}"
    assert not checklist.warning
    assert set(known["wanted"]) <= set(checklist.questions)
    assert read_checklist(str(checklist)).checks == checklist.checks


def test_an_entry_that_does_not_quote_the_prompt_goes_with_all_that_depends_on_it():
    look = {"quote": "red", "thing": "hat", "aspect": "colour", "value": "red"}
    judge = Writer({"things": [thing("cat"), thing("hat")], "attributes": [look]})
    assert best_checklist(judge, "a red cat", Job()).questions == ["Is there a cat?"]


def test_a_judge_is_asked_again_once_with_the_error_and_held_to_the_schema():
    judge = Writer({"things": [thing("cat", number="exactly")]}, {"things": [thing("cat")]})
    assert best_checklist(judge, "a cat", Job()).questions == ["Is there a cat?"]
    complaint = judge.asked[1][-1]
    assert "things.0: Value error, the number 'exactly' needs a count" in complaint.text
    assert complaint.form == shorthand.schema()


@pytest.mark.parametrize("replies", [[cut_off_error(64)], ['{"things": [{"quote": "a', "No."]])
def test_a_reply_that_is_no_use_falls_back_to_the_rules_and_says_so(replies):
    checklist = best_checklist(Writer(*replies), "a cat", Job())
    assert checklist.questions == ["Is there a cat?"]
    assert "so the rules did" in checklist.warning


def test_a_long_scene_keeps_a_dozen_checks_and_names_the_rest():
    names = [f"box{'x' * n}" for n in range(20)]
    checklist = best_checklist(Writer({"things": list(map(thing, names))}), " ".join(names), Job())
    assert (len(checklist.checks), len(checklist.unchecked)) == (12, 8)


NAMES = st.sampled_from(["cup", "red cup", "man", "hat"])
COLOURS = st.sampled_from(["red", "blue"])


@st.composite
def scenes(draw):
    things = []
    for place in range(draw(st.integers(1, 5))):
        earlier = st.none() | st.sampled_from([None, *map(str, range(place))])
        own = thing(draw(NAMES), id=str(place), owner=draw(earlier), among=draw(earlier))
        own["number"] = draw(st.sampled_from(["a", "some", "exactly", "at least", "at most"]))
        own["count"] = None if own["number"] in ("a", "some") else draw(st.integers(1, 4))
        things.append(own | {"which": draw(st.none() | st.sampled_from([*PLACES, *ORDINALS[:2]]))})
    ids, quote = st.sampled_from([own["id"] for own in things]), st.just("cup")

    def some(**fields):
        return draw(st.lists(st.fixed_dictionaries({"quote": quote, **fields}), max_size=4))

    return {
        "things": things,
        "attributes": some(thing=ids, aspect=st.just("colour"), value=COLOURS),
        "relations": some(thing=ids, relation=st.sampled_from(RELATIONS), other=ids),
        "lettering": some(thing=ids | st.none(), text=st.sampled_from(["cup", "red cup"])),
        "forbidden": [{"quote": n, "one": n, "many": f"{n}s"} for n in draw(st.sets(NAMES))],
    }


def contradict(one, other):
    if not (one.subject and other.subject):
        return False
    is_same, kinds = one.subject.key == other.subject.key, (one.kind, other.kind)
    if one.kind == "absent" and other.kind != "absent":
        return any(noun.name.endswith(one.subject.name) for noun in other.nouns)
    if kinds == ("count", "count"):
        return is_same and set(one.counts).isdisjoint(other.counts)
    if kinds == ("attribute", "attribute"):
        return is_same and one.value != other.value
    if kinds == ("position", "position") and {one.value, other.value} <= DIRECTIONS.keys():
        (axis, sign), theirs = DIRECTIONS[one.value], DIRECTIONS[other.value]
        pair, other_pair = ([noun.key for noun in own.nouns] for own in (one, other))
        is_reversed = len(pair) == 2 and pair == other_pair[::-1] and theirs == (axis, sign)
        return is_reversed or (pair == other_pair and theirs == (axis, -sign))
    return False


@given(scenes())
def test_no_scene_gives_a_checklist_that_contradicts_itself(data):
    checklist = compose(Scene.model_validate(data), "a prompt")
    for one, other in combinations([check.claim for check in checklist.checks], 2):
        assert not contradict(one, other)
        assert not contradict(other, one)
    assert not checklist.checks or read_checklist(str(checklist)).checks == checklist.checks


@given(scenes(), st.data())
def test_any_reply_is_read_whole_or_refused(data, more):
    prompt, whole = '"red cup man blue hat"', json.dumps(data)
    cut = more.draw(st.integers(0, len(whole)))
    wrapped = f"Here it is:\n```json\n{whole}\n```"
    assert read_scene(wrapped, prompt) == Scene.model_validate(data)
    for reply in (whole[:cut], whole[cut:], f"{whole}\n{whole[: max(cut, 3)]}"):
        with suppress(UnreadableError):
            assert read_scene(reply, prompt) == Scene.model_validate(data)
            assert reply == whole


def test_a_weak_judges_lettering_and_style_are_held_to_the_prompt():
    prompt = "a boy on a beach, ink drawing"
    boy = {"quote": "a boy", "id": "boy", "one": "boy", "many": "boys"}
    lettering = [{"quote": "on a beach", "thing": "boy", "text": "on a beach"}]
    reply = {"things": [boy], "lettering": lettering, "style": [prompt, "ink drawing"]}
    scene = read_scene(json.dumps(reply), prompt)
    assert (scene.lettering, scene.style) == ((), ("ink drawing",))


def look(quote, name, value, aspect="colour"):
    return {"quote": quote, "thing": name, "aspect": aspect, "value": value}


def ban(one, many):
    return {"quote": many, "one": one, "many": many}


def two(name, **more):
    return thing(name, number="exactly", count=2, **more)


def written(prompt, **scene):
    checklist = best_checklist(Writer(scene), prompt, Job())
    assert not checklist.warning
    return checklist


def test_a_negative_prompt_bans_neither_the_subject_nor_its_parts_nor_a_quality():
    bans = [
        ("person", "people"),
        ("hand", "hands"),
        ("worst quality", "worst quality"),
        ("car", "cars"),
    ]
    prompt = "a woman. Negative prompt: people, bad hands, worst quality, cars"
    checklist = written(prompt, things=[thing("woman")], forbidden=[ban(*own) for own in bans])
    assert checklist.questions == ["Is there a woman?", "Is the image free of any cars?"]


def test_many_bans_leave_room_for_the_subject():
    names = "car bus van tram boat ship kite ball flag tent sign bench lamp fence".split()
    bans = [ban(name, f"{name}s") for name in names]
    checklist = written(f"a cat, no {'s, '.join(names)}s", things=[thing("cat")], forbidden=bans)
    assert checklist.questions[0] == "Is there a cat?"


def test_a_wanted_thing_is_not_the_banned_one_that_it_is_a_kind_of():
    corgi, cat = Box(0, 0, 0.4, 0.4), Box(0.5, 0.5, 1, 1)
    claims = [
        own.claim for own in read_checklist("Is there a corgi?\nAre there no animals?").checks
    ]
    located = without_wanted_among_banned({"corgi": (corgi,), "animal": (corgi, cat)}, claims)
    assert located == {"corgi": (corgi,), "animal": (cat,)}


def test_what_each_of_several_has_is_not_counted_over_them_all():
    checklist = written(
        "two girls, each with two braids", things=[two("girl"), two("braid", owner="girl")]
    )
    assert [own.claim.subject.name for own in checklist.checks if own.claim.kind == "count"] == [
        "girl"
    ]
    assert "braid" in checklist.left_out


@pytest.mark.parametrize(
    ("others", "looks"),
    [
        ([thing("cat", id="black", among="cat")], [look("black", "black", "black")]),
        ([thing("cat bowl")], []),
    ],
)
def test_a_count_stands_beside_one_of_its_own_and_a_namesake(others, looks):
    prompt = "two cats, one of them black, and a cat bowl"
    checklist = written(prompt, things=[two("cat"), *others], attributes=looks)
    assert "Are there exactly two cats?" in checklist.questions
    assert checklist.style == ("", "")


def test_a_judges_small_liberties_are_read():
    dogs = two("dog", quote="two dogs", owner="", minor=None, which=None)
    table = thing("table", which="in the center")
    checklist = written(
        "two small brown dogs left of a wooden table in the center",
        things=[dogs, table],
        attributes=[
            look("brown", "dog", "brown", "color"),
            look("wooden", "table", "wooden", "material"),
        ],
        relations=[{"quote": "left of", "thing": "dog", "relation": "left of", "other": "table"}],
        lettering=None,
    )
    assert set(checklist.questions) >= {
        "Are there exactly two dogs?",
        "Are the dogs brown?",
        "Is the table made of wood?",
        "Is the table in the middle?",
        "Are the dogs to the left of the table?",
    }


def test_lettering_is_no_style_and_two_signs_need_not_each_say_both():
    texts = [{"quote": own, "thing": "sign", "text": own} for own in ("LEFT", "RIGHT")]
    checklist = written(
        'two signs saying "LEFT" and "RIGHT"', things=[two("sign")], lettering=texts
    )
    assert checklist.style == ("", "")
    assert [own.claim.subject for own in checklist.checks if own.claim.kind == "text"] == [None] * 2
