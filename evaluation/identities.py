"""Knows a folder's pictures again after they have been renamed, moved or saved anew."""

import json
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..common.files import named_by_us, write_file
from .store import Store

_RECORD_FILE = ".to-mend.json"


class Identity(NamedTuple):
    """A picture as it was last seen, and its row in to-mend.csv."""

    name: str
    # Of its bytes.
    digest: str
    # From outside the table.
    own_prompt: str
    # The file cell of its row, if it has ever had one. That stays when the picture is renamed.
    label: str = ""
    # The prompt that its row began with.
    row_prompt: str = ""


# The surest first. A name alone is not enough, since ComfyUI gives it to the next picture.
_KEYS: tuple[Callable[[Identity], Hashable], ...] = (
    lambda picture: (picture.digest, picture.name),
    lambda picture: (picture.digest, PurePosixPath(picture.name).name),
    lambda picture: (picture.digest, picture.own_prompt),
    lambda picture: picture.digest,
    lambda picture: picture.own_prompt and (picture.own_prompt, picture.name),
)


def recognise(
    present: Collection[Identity], earlier: Collection[Identity]
) -> tuple[dict[str, Identity], list[Identity]]:
    """Returns the pictures by name, each with the row that it had, and the absent ones with a row."""
    found: dict[str, Identity] = {}
    for key in _KEYS:
        claimed = set(found.values())
        free = {key(old): old for old in earlier if old not in claimed and key(old)}
        found |= {
            new.name: free[key(new)]
            for new in present
            if new.name not in found and key(new) in free
        }
    pictures = {new.name: new for new in present}
    absent = dict.fromkeys(earlier)
    for name, old in found.items():
        pictures[name] = pictures[name]._replace(label=old.label, row_prompt=old.row_prompt)
        absent.pop(old, None)
        if old.digest not in ("", pictures[name].digest):  # Its earlier bytes may come back.
            absent[old._replace(name="")] = None
    return pictures, [old for old in absent if old.label]


def _read_first_format(dry_runs: Path, present: Mapping[str, Identity]) -> list[Identity]:
    """Returns the pictures of a list that has only names. The dry runs have their rows' prompts."""
    stores = (Store(file.parent) for file in dry_runs.glob("*/run.json"))
    written = {result["name"]: result["prompt"] for store in stores for result in store.results()}
    own = written | {name: picture.own_prompt for name, picture in present.items()}
    return [
        Identity(name, "", own.get(name, ""), name, written.get(name, own.get(name, "")))
        for name in json.loads((dry_runs / "listed.json").read_bytes())
    ]


def _read_entry(
    present: Mapping[str, Identity], name: str, digest: str, prompt: str | None, *row: str
) -> Identity:
    """Returns a recorded picture. One with three fields was listed under its own name."""
    if prompt is None:  # It came from the first format.
        prompt = present[name].own_prompt if name in present else ""
    return Identity(name, digest, prompt, *(row or (name, prompt)))


def read_record(output: Path, present: Mapping[str, Identity]) -> list[Identity]:
    """Returns the pictures that the last run in that folder saw."""
    if (record := output / _RECORD_FILE).exists():
        entries = json.loads(record.read_bytes())
        return [_read_entry(present, *entry) for entry in entries]
    if (output / "dry-run" / "listed.json").exists():
        return _read_first_format(output / "dry-run", present)
    return []


def write_record(output: Path, pictures: Iterable[Identity]) -> None:
    write_file(output / _RECORD_FILE, json.dumps(list(pictures)).encode(), named_by_us)
