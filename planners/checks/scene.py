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

# Of each kind of entry. Only a dozen checks are made of them.
MOST_ENTRIES = 200
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Quote = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
Number = Literal["a", "some", "exactly", "at least", "at most"]
Which = Annotated[str, Field(json_schema_extra={"enum": [*PLACES, *ORDINALS]})]


def _as_aspect(word: object) -> str:
    return {"color": "colour", "colour": "colour", "material": "material"}.get(
        str(word).lower(), "other"
    )


def _as_place(words: object) -> object:
    return "in the middle" if words in ("in the center", "in the centre") else words


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """A judge that is not held to the schema has its own ways to write "none"."""
        if not isinstance(given, dict):
            return given
        return {name: own for name, own in given.items() if own is not None and own != ""}


class Entry(_Strict):
    # The words of the prompt that it came from.
    quote: Quote


class Thing(Entry):
    id: Words
    one: Words
    many: Words
    number: Number = "a"
    count: Annotated[int, Field(ge=1)] | None = None
    # The ids of what it is worn by or part of, and of the group that it is one of.
    owner: Words | None = None
    among: Words | None = None
    which: Annotated[Which | None, BeforeValidator(_as_place)] = None
    minor: bool = False

    @model_validator(mode="after")
    def _is_whole(self) -> "Thing":
        if self.count is None and self.number not in ("a", "some"):
            raise ValueError(f"the number '{self.number}' needs a count")
        if self.which not in (None, *PLACES, *ORDINALS):
            raise ValueError(f"which must be null, or one of: {', '.join([*PLACES, *ORDINALS])}")
        return self


class Attribute(Entry):
    thing: Words
    aspect: Annotated[Literal["colour", "material", "other"], BeforeValidator(_as_aspect)]
    value: Words


class Lettering(Entry):
    thing: Words | None = None
    text: Words


class Relation(Entry):
    thing: Words
    relation: Words
    other: Words


class Forbidden(Entry):
    one: Words
    many: Words


class Extra(Entry):
    """Whatever fits no other kind of entry."""

    question: Words


_FEW = Field(default=(), max_length=MOST_ENTRIES)


class Scene(_Strict):
    things: tuple[Thing, ...] = Field(max_length=MOST_ENTRIES)
    attributes: tuple[Attribute, ...] = _FEW
    lettering: tuple[Lettering, ...] = _FEW
    relations: tuple[Relation, ...] = _FEW
    forbidden: tuple[Forbidden, ...] = _FEW
    extras: tuple[Extra, ...] = _FEW
    # Quotes, on how it is drawn.
    style: tuple[Quote, ...] = _FEW

    @model_validator(mode="after")
    def _names_its_things(self) -> "Scene":
        known = set[str | None]([None])
        for thing in self.things:
            if thing.id in known:
                raise ValueError(f"two things have the id '{thing.id}'")
            if not {thing.owner, thing.among} <= known:
                raise ValueError(f"the owner and group of '{thing.id}' must be listed before it")
            known.add(thing.id)
        for entry in (*self.attributes, *self.lettering, *self.relations):
            if unknown := mentioned_by(entry) - known:
                raise ValueError(f"no thing has the id '{min(unknown)}'")
        return self


def mentioned_by(entry: Entry) -> set[str]:
    """The ids of the things that it depends on."""
    named = entry.model_dump(include={"thing", "other", "owner", "among"})
    return set(filter(None, named.values()))


def _as_services_take_it(schema: Any, definitions: dict[str, Any]) -> Any:
    """Strict services want every field required, and no references, defaults or limits."""
    if "$ref" in schema:
        return _as_services_take_it(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    plain = {k: schema[k] for k in ("type", "enum", "additionalProperties") if k in schema}
    if "anyOf" in schema:
        plain["anyOf"] = [_as_services_take_it(own, definitions) for own in schema["anyOf"]]
    if "items" in schema:
        plain["items"] = _as_services_take_it(schema["items"], definitions)
    if fields := schema.get("properties"):
        plain["properties"] = {k: _as_services_take_it(v, definitions) for k, v in fields.items()}
        plain["required"] = list(fields)
    return plain


def scene_form() -> dict[str, Any]:
    schema = Scene.model_json_schema()
    return dict(_as_services_take_it(schema, schema["$defs"]))
