"""What the rules make of a prompt, with no judge to read it."""

import pytest

from grape_moce.planners.english.phrases import checklist_by_rule


@pytest.mark.parametrize(
    ("prompt", "questions"),
    [
        ("a 12 inch pizza", "Is there a pizza?"),
        ("iPhone 15 Pro", "Is there an iPhone?"),
        ("a castle, greg rutkowski, Alphonse Mucha", "Is there a castle?"),
        ("a cat. Negative prompt: dog, hat", "Is there a cat?"),
        ("une femme avec un chapeau rouge sur la plage", ""),
        ("🐱", ""),
        ("it is raining", ""),
        ("a cat, -1::hat::", "Is there a cat?"),
        ("a tea cup of iced coke", "Is there a tea cup of iced coke?"),
        (
            "Two dogs on a beach. The two dogs are running.",
            "Are there dogs? Are there exactly two dogs? Is there a beach? Are the dogs on the beach?",
        ),
        (
            "A woman in a cafe. She is a young woman with brown hair.",
            "Is there a woman? Is there a cafe?",
        ),
        (
            "two cats on a sofa, two cats on the floor",
            "Are there cats? Are there at least two cats? Is there a sofa? Are the cats on the sofa?",
        ),
        (
            "1girl, maid, elf, cherry blossoms",
            "Is there a girl? Is there exactly one girl? Are there cherry blossoms?",
        ),
        (
            "A street without people, cars or bicycles",
            "Is there a street? Is the image free of any people? Is the image free of any cars? Is the image free of any bicycles?",
        ),
        ("It doesn't contain any text, people or animals. A lake.", "Is there a lake?"),
        ("a garden. Avoid: people, cars", "Is there a garden?"),
        ("a beach free of people", "Is there a beach? Is the image free of any people?"),
        ("a man who isn't wearing a hat", "Is there a man?"),
        ("a man with no beard and a wizard", "Is there a man? Is there a wizard?"),
        (
            "two or three cats, twenty five candles, up to five birds, two dozen eggs",
            "Are there cats? Are there at least two cats? Are there candles? Are there at least two candles? "
            "Are there birds? Are there eggs? Are there at least two eggs?",
        ),
        ("Apollo 11 astronauts", "Are there astronauts?"),
        (
            "Two men, each holding one sword",
            "Are there men? Are there exactly two men? Is there a sword?",
        ),
        ("a red haired woman", "Is there a red-haired woman?"),
        ("a sports car and a Christmas tree", "Is there a sports car? Is there a Christmas tree?"),
        ("photo of 25 y.o man, taken with a Canon", "Is there a man?"),
        ("a cat taking a nap", "Is there a cat?"),
        (
            "a dog waiting for a bus, a cake in the shape of a castle",
            "Is there a dog? Is there a cake?",
        ),
        ("a woman with a dog on the left", "Is there a woman? Is there a dog?"),
        ("a teddy bear and a hat", "Is there a teddy bear? Is there a hat?"),
        ("a woman's face", "Is there a woman?"),
        (
            'a sign that says "12 inch pizza, made by Hand"',
            'Is there a sign? Does the sign say "12 inch pizza, made by Hand"?',
        ),
        ("a no parking sign", "Is there a sign?"),
        ("Windows 11 logo on a laptop", "Is there a laptop?"),
        (
            "three kiwis and a red traffic light",
            "Are there kiwis? Are there exactly three kiwis? Is there a traffic light? Is the traffic light red?",
        ),
        (
            "a man in a red jacket and a woman in a blue jacket",
            "Is there a man? Is the man's jacket red? Is there a woman? Is the woman's jacket blue?",
        ),
    ],
)
def test_the_rules_give_no_check_where_they_are_unsure(prompt, questions):
    assert " ".join(checklist_by_rule(prompt).questions) == questions
