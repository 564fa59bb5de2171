"""Loads a user's folder of worked examples: each image beside a text file of the same name."""

import re
from pathlib import Path

from PIL import Image, ImageOps

from ..common.mllm import UnreadableError
from ..common.pixels.pictures import to_pil, to_tensor
from .prompts import Example
from .replies import read_reply

MAX_EXAMPLES = 16
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


def _load_example(image_file: Path, text_file: Path | None) -> Example:
    """Returns the example made of an image and its text file, which holds a prompt and a reply."""
    if text_file is None:
        raise ValueError(f"The example {image_file.name} has no {image_file.stem}.txt beside it.")
    try:
        prompt, _, reply = text_file.read_text(encoding="utf-8-sig").strip().partition("\n")
        read_reply(reply)
    except (UnreadableError, UnicodeError) as error:
        raise ValueError(
            f"{text_file.name} must be UTF-8 text with the prompt on its first line and a model "
            f"reply below. {error}"
        ) from None
    with Image.open(image_file) as opened:
        upright = ImageOps.exif_transpose(opened).convert("RGBA")
    upright.thumbnail((768, 768))
    (image,) = to_pil(to_tensor(upright, "RGBA"))
    return Example(re.sub(r"^prompt\s*:", "", prompt, flags=re.I).strip(), reply.strip(), image)


def load_examples(folder: Path) -> tuple[Example, ...]:
    """Returns the folder's examples, in the order of their file names."""
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    texts = {file.stem.lower(): file for file in files if file.suffix.lower() == ".txt"}
    images = [file for file in files if file.suffix.lower() in _IMAGE_SUFFIXES]
    if not 1 <= len(images) <= MAX_EXAMPLES:
        raise ValueError(
            f"The examples folder '{folder.name}' has {len(images)} images; "
            f"it needs 1 to {MAX_EXAMPLES} (PNG, JPEG or WebP)."
        )
    return tuple(_load_example(image, texts.get(image.stem.lower())) for image in images)
