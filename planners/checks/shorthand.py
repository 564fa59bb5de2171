"""The short form in which a judge writes a scene, since each token costs it a pass of its network."""

from typing import Any

from ...common.mllm import strict_object_schema
from ..english.grammar import noun
from .nouns import ORDINALS, PLACES

_ASPECTS = {"colour": "colour", "color": "colour", "material": "material", "looks": "other"}
_RELATION_FIELDS = "quote", "thing", "relation", "other"


def expand(written: Any) -> Any:
    """Returns the input for a `Scene`. What is no shorthand is left for that to take or refuse."""
    if not (isinstance(written, dict) and isinstance(written.get("things"), list)):
        return written
    scene = {name: value for name, value in written.items() if value not in (None, "")}
    lists = {name: _listed(scene.get(name)) for name in ("attributes", "lettering")}
    things: list[Any] = []
    for thing in scene["things"]:
        things.append(_thing(thing, things, lists) if isinstance(thing, dict) else thing)
    lists["lettering"] = [
        {"quote": e, "text": e} if isinstance(e, str) else e for e in lists["lettering"]
    ]
    relations = (
        dict(zip(_RELATION_FIELDS, entry, strict=False)) if isinstance(entry, list) else entry
        for entry in _listed(scene.get("relations"))
    )
    forbidden = map(_with_plural, _listed(scene.get("forbidden")))
    return (
        scene
        | lists
        | {"things": things, "relations": list(relations), "forbidden": list(forbidden)}
    )


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [] if value in (None, "") else [value]


def _with_plural(entry: Any) -> Any:
    if not (isinstance(entry, dict) and isinstance(one := entry.get("one"), str) and one.strip()):
        return entry
    is_mass = entry.get("number") == "some" and one in str(entry.get("quote")).split()
    return entry | {"many": entry.get("many") or (one if is_mass else noun(one).many)}


def _thing(written: dict[str, Any], earlier: list[Any], lists: dict[str, list[Any]]) -> Any:
    """Returns the thing alone, and moves its looks and lettering to their own lists."""
    thing = _with_plural(dict(written))
    is_taken = any(isinstance(other, dict) and other["id"] == thing.get("one") for other in earlier)
    thing["id"] = thing.get("id") or (
        f"{thing.get('one')} {len(earlier) + 1}" if is_taken else thing.get("one")
    )
    thing["number"] = thing.get("number") or ("exactly" if thing.get("count") else "a")
    about = {"quote": thing.get("quote"), "thing": thing["id"]}
    for field, aspect in _ASPECTS.items():
        looks = _listed(thing.pop(field, None))
        lists["attributes"] += [about | {"aspect": aspect, "value": look} for look in looks]
    lists["lettering"] += [
        about | {"quote": text, "text": text} for text in _listed(thing.pop("says", None))
    ]
    return thing


def schema() -> dict[str, Any]:
    """Returns the JSON schema of the short form. Strict services want every field, null or not."""
    text: dict[str, Any] = {"type": "string"}

    def many(item: dict[str, Any]) -> dict[str, Any]:
        return {"type": "array", "items": item}

    def optional(kind: dict[str, Any]) -> dict[str, Any]:
        return {"anyOf": [kind, {"type": "null"}]}

    thing = strict_object_schema(
        quote=text,
        one=text,
        id=optional(text),
        count=optional({"type": "integer"}),
        number=optional({**text, "enum": ["some", "at least", "at most"]}),
        colour=optional(text),
        material=optional(text),
        looks=many(text),
        says=many(text),
        owner=optional(text),
        among=optional(text),
        which=optional({**text, "enum": [*PLACES, *ORDINALS]}),
        minor={"type": "boolean"},
    )
    return strict_object_schema(
        things=many(thing),
        relations=many(many(text)),
        lettering=many(text),
        forbidden=many(strict_object_schema(quote=text, one=text)),
        extras=many(strict_object_schema(quote=text, question=text)),
        rest=many(text),
        style=many(text),
    )
