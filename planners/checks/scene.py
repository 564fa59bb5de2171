"""What a prompt asks for, as data. A judge writes it, or else the rules do."""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from .nouns import ORDINALS, PLACES

# The limit for each kind of entry. Only a dozen checks are made of them.
MAX_ENTRIES = 200
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Quote = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
Number = Literal["a", "some", "exactly", "at least", "at most"]


def _normalise_aspect(word: object) -> str:
    aspects = {"color": "colour", "colour": "colour", "material": "material"}
    return aspects.get(str(word).lower(), "other")


def _normalise_place(words: object) -> object:
    return "in the middle" if words in ("in the center", "in the centre") else words


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        """Returns the input without its null and empty fields, so that they take their defaults.

        A judge that is not held to the schema has its own ways to write "none".
        """
        if not isinstance(data, dict):
            return data
        return {name: value for name, value in data.items() if value is not None and value != ""}


class Entry(_Strict):
    # The words of the prompt that it came from.
    quote: Quote


class Thing(Entry):
    """A person, animal or object that must be visible."""

    id: Words
    # Its noun in the singular and the plural.
    one: Words
    many: Words
    number: Number = "a"
    count: Annotated[int, Field(ge=1)] | None = None
    # The ids of what it is worn by or part of, and of the group that it is one of.
    owner: Words | None = None
    among: Words | None = None
    which: Annotated[str | None, BeforeValidator(_normalise_place)] = None
    minor: bool = False

    @model_validator(mode="after")
    def _validate_count_and_which(self) -> "Thing":
        if self.count is None and self.number not in ("a", "some"):
            raise ValueError(f"the number '{self.number}' needs a count")
        if self.which not in (None, *PLACES, *ORDINALS):
            raise ValueError(f"which must be null, or one of: {', '.join([*PLACES, *ORDINALS])}")
        return self


class Attribute(Entry):
    """One look of one thing, such as its colour."""

    thing: Words
    aspect: Annotated[Literal["colour", "material", "other"], BeforeValidator(_normalise_aspect)]
    value: Words


class Lettering(Entry):
    """Text that must be written in the picture, and the thing that bears it, if any."""

    thing: Words | None = None
    text: Words


class Relation(Entry):
    thing: Words
    relation: Words
    other: Words


class Forbidden(Entry):
    """An object that must not appear."""

    one: Words
    many: Words


class Extra(Entry):
    """A yes/no question for a demand that fits no other kind of entry."""

    question: Words


_OPTIONAL_ENTRIES = Field(default=(), max_length=MAX_ENTRIES)


class Scene(_Strict):
    """Everything that a prompt asks for. Entries refer to things by id."""

    things: tuple[Thing, ...] = Field(max_length=MAX_ENTRIES)
    attributes: tuple[Attribute, ...] = _OPTIONAL_ENTRIES
    lettering: tuple[Lettering, ...] = _OPTIONAL_ENTRIES
    relations: tuple[Relation, ...] = _OPTIONAL_ENTRIES
    forbidden: tuple[Forbidden, ...] = _OPTIONAL_ENTRIES
    extras: tuple[Extra, ...] = _OPTIONAL_ENTRIES
    # The prompt's demands for which the judge had no room.
    rest: tuple[Quote, ...] = _OPTIONAL_ENTRIES
    # The prompt's words on how the picture is drawn.
    style: tuple[Quote, ...] = _OPTIONAL_ENTRIES

    @model_validator(mode="after")
    def _validate_ids(self) -> "Scene":
        ids = set[str | None]([None])
        for thing in self.things:
            if thing.id in ids:
                raise ValueError(f"two things have the id '{thing.id}'")
            if not {thing.owner, thing.among} <= ids:
                raise ValueError(f"the owner and group of '{thing.id}' must be listed before it")
            ids.add(thing.id)
        for entry in (*self.attributes, *self.lettering, *self.relations):
            if unknown := referenced_ids(entry) - ids:
                raise ValueError(f"no thing has the id '{min(unknown)}'")
        return self


def referenced_ids(entry: Entry) -> set[str]:
    """Returns the ids of the things that the entry refers to."""
    references = entry.model_dump(include={"thing", "other", "owner", "among"})
    return set(filter(None, references.values()))
