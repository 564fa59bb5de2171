"""Turns of phrase that would mislead the rules, each with plainer words for it."""

import re
from operator import methodcaller

from ...common.markup import sub_outside_quotes
from ...common.mllm import NUMBER_WORDS

_NUMBER = rf"(?:\d{{1,3}}|{'|'.join(NUMBER_WORDS)}|(?:thir|for|fif|six|seven|eigh|nine)ty)"
_UNIT = r"(?:years?|months?)[ -]old|y[./]?o\b\.?|inch|foot|feet tall|ml|cm|mm|oz|litre|liter|metre|meter|store?y|tier"
_PAIRED = (
    r"\w*(?:shoes|boots|glasses|phones)|sneakers|heels|sandals|slippers|socks|gloves|earrings|jeans|pants"
    r"|trousers|shorts|scissors|chopsticks|wings|eyes|hands|horns|skis|skates|goggles|binoculars"
)
_PLAINER = {
    # "A 7 year old boy" is not seven of anything.
    rf"\b{_NUMBER}(?:[ -]{_NUMBER})?[ -](?:{_UNIT})(?= \w)": "a",
    # Nor is "two or three cats" three.
    rf"\b(?:between {_NUMBER} and |{_NUMBER} (?:or |to )?){_NUMBER}\b": "several",
    r"\bhalf a dozen\b": "six",
    r"(?<!about )\b(?:a|one) dozen\b": "twelve",
    # A pair of shoes is one thing to a detector as often as two.
    rf"\ba pair of(?! (?:[\w-]+ ){{0,2}}(?:{_PAIRED})\b)": "two",
    r"\b(?:a few|a couple of|many|multiple|lots of|a lot of)\b": "several",
    rf"\b(?:{_NUMBER}|a) (?:dozen|hundred|thousand|million)\b": "several",
    rf"\bup to {_NUMBER}\b": "some",
    rf"\b(about|around|roughly|nearly|almost|approximately|over) {_NUMBER}\b": r"\1 several",
    rf"\b(each(?: \w+){{0,4}}?) {_NUMBER}\b": r"\1 some",
    r"\b(?:free|devoid|empty) of\b": "without",
    r"n['’]t\b|\bno (?=longer|other)": " not ",
    # In "a red haired woman", she is not red.
    r"(?<=\w) (haired|eyed|skinned|headed|winged|tailed|bearded|rimmed|sleeved)\b": r"-\1",
    r"\bmiddle aged\b": "middle-aged",
    r"\ba no [\w ,]{1,60} sign\b": "a sign",
    r"['’]s (?:face|head)\b": "",
}
_IDIOMS = [(re.compile(idiom, re.I), plainer) for idiom, plainer in _PLAINER.items()]
# In "no cars, buses or bicycles", the commas end no clause. Among tags, as in
# "no hat, cat and dog", they do.
_NEGATED_LIST = re.compile(
    r"\b(?:(?:no|not|without) [\w -]{1,40}(?:, [\w-]+(?: [\w-]+)?){1,9}?,? or"
    r"|(?:not|without) [\w -]{1,40}(?:, [\w-]+){1,9}?,? and) ",
    re.I,
)


def _as_one_clause(negated_list: re.Match[str]) -> str:
    """Returns a negated list with "or" in place of its commas."""
    return re.sub(r",(?: or\b| and\b)?", " or", negated_list[0])


def simplify_idioms(text: str) -> str:
    """Returns the text with misleading idioms reworded. Quotations stay as they are."""
    for idiom, plainer in _IDIOMS:
        text = sub_outside_quotes(idiom, methodcaller("expand", plainer), text)
    return sub_outside_quotes(_NEGATED_LIST, _as_one_clause, text)
