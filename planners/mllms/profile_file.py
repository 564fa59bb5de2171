"""Reads profiles.yaml as it was typed.

An error names a place in the file and never quotes it, since it may hold a key.
"""

from pathlib import Path
from typing import Any, ClassVar

import yaml

from ...common.secrecy import looks_like_key

FORMAT_VERSION = 1
_MAX_BYTES = 1_000_000


class _AsTyped(yaml.SafeLoader):
    """A YAML loader that leaves numbers and booleans as strings.

    YAML would take the model 3.10 for 3.1, and the key 012345670 for an octal number.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def _parse(file: Path) -> Any:
    """Returns the file's YAML content, or raises a ValueError that says how to mend it."""
    if file.stat().st_size > _MAX_BYTES:
        raise ValueError(f"{file} is over {_MAX_BYTES:,} bytes, which no list of profiles is.")
    try:
        return yaml.load(file.read_bytes(), _AsTyped)
    except yaml.reader.ReaderError:
        raise ValueError(f"{file} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise ValueError(
            f"{file} is not valid YAML{place}. Indent with spaces, put a space after each colon, "
            "and put quotes around a value that has punctuation in it."
        ) from None


def read_entries(file: Path) -> dict[str, Any]:
    """Returns each profile's raw settings by its name in lower case, or {} with no file."""
    content = (_parse(file) if file.exists() else None) or {}
    if not isinstance(content, dict):
        raise ValueError(
            f"{file} must list profile names, each with `setting: value` indented below."
        )
    if any(looks_like_key(str(name)) for name in content):
        raise ValueError(f"{file} has a key where a profile's name belongs. Put it after `key:`.")
    entries = {str(name).strip().lower(): entry for name, entry in content.items()}
    if str(entries.pop("version", FORMAT_VERSION)).removesuffix(".0") != str(FORMAT_VERSION):
        raise ValueError(f"{file} is in a newer format. Update grape-moce.")
    return entries
