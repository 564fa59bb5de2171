"""A folder of pictures with a labels.json, as several benchmarks take."""

import json
from pathlib import Path
from typing import Any

from PIL import Image

from ...common.pixels.pictures import to_pil, to_tensor

Label = dict[str, Any]


def labelled_pictures(
    folder: Path | None, labels: str = "labels.json"
) -> list[tuple[Image.Image, Label]]:
    if folder is None:
        raise SystemExit("This benchmark needs --folder, as docs/benchmarks.md describes.")
    try:
        pictures = []
        for label in json.loads((folder / labels).read_text(encoding="utf-8-sig")):
            with Image.open(folder / label["image"]) as opened:
                pictures.append((to_pil(to_tensor(opened, "RGBA"))[0], label))
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise SystemExit(
            f"{folder} needs pictures and a {labels}, as docs/benchmarks.md describes. {error!r}"
        ) from None
    return pictures
