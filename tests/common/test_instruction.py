import pytest
from hypothesis import given
from hypothesis import strategies as st

from grape_moce.common.instruction import Instruction, Scope

CASES = {
    Scope.WHOLE: """Make it warmer | Increase the brightness by 9% | More contrast | Brighten the image
        | Make the whole picture slightly brighter | Add a warm tint | warmer colours | Turn up the contrast
        | Give the photo a vintage look | Make the lighting softer | Add fog | Make it black and white
        | Add a cup and make it night | Warm up the colors | Desaturate slightly | Golden hour lighting
        | Make the colours of the picture more vivid | Turn into a watercolour | Add a bit of warmth""",
    Scope.LARGE_PART: """Make the sky bluer | make the sky a little bluer | Darken the background
        | Make the brick wall red | Change the colour of the sea to green | The sky should be bluer
        | Make the grass greener | Replace the background with a beach | Darken the top half of the image
        | Make the blue sky deeper | Make the evening sky darker""",
    Scope.OBJECT: """Add a bird to the sky | Put a whale in the water. | Make the cup red
        | Make the cup sky blue | Make the cup light blue | Remove the wall clock | Brighten the lamp
        | Change the color of the car to red | Make the cup black and white | Add a water bottle
        | Add a cup. Keep the sky, the lighting and the background unchanged. | Make the wall clock red
        | Make the sign say "night sky" | Make the cup (on the left) red | Add a red ball on the grass
        | Let's add a drawing of a flower to the fridge. | Add a traffic light | Make the cup brighter
        | Give the man a hat | Make the flower warmer in tone | Make the teddy bear light brown
        | Make flower red | Make puppy bigger | Fix finger | Make the flower light blue | Brighten elephant""",
    Scope.FRAMING: "Zoom in on the cat | Crop to her face",
    Scope.UNKNOWN: " | 加一只猫 | a red cup",
}


@pytest.mark.parametrize(
    ("instruction", "scope"),
    [(text.strip(), scope) for scope, texts in CASES.items() for text in texts.split("|")],
)
def test_what_an_instruction_is_about(instruction, scope):
    assert Instruction.read(instruction).scope == scope


@given(st.lists(st.sampled_from('make add the of sky it color top in , and " keep a up'.split())))
def test_any_words_have_a_scope(words):
    assert Instruction.read(" ".join(words)).scope in Scope


@pytest.mark.parametrize(
    ("text", "verb", "subject"),
    [
        ("Remove the small flower", "remove", "the small flower"),
        ("Please erase the tiger next to the tower", "remove", "the tiger"),
        ("Make flower red", "change", "flower"),
        ("Make the small flower a bit bigger", "change", "the small flower"),
        ("Make the puppy fluffier", "change", "the puppy"),
        ("Make the cup light blue", "change", "the cup"),
        ("Make the light red", "change", "the light"),
        ("Turn the small flower into a rose", "change", "the small flower"),
        ("Brighten the old tower", "change", "the old tower"),
        ("Add an orange", "add", "an orange"),
    ],
)
def test_its_verb_and_subject(text, verb, subject):
    instruction = Instruction.read(text)
    assert (instruction.verb, " ".join(instruction.subject)) == (verb, subject)


def test_a_stated_scope_holds_and_changes_no_other_reading_of_those_words():
    stated = Instruction.of("Make it red", Scope.OBJECT)
    assert (Instruction.read(stated).scope, Instruction.read("Make it red").scope) == (
        Scope.OBJECT,
        Scope.WHOLE,
    )
