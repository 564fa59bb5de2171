"""ComfyUI's text encoders read (brackets) as emphasis, and embedding:name as a file to load."""

import re


def without_embeddings(text: str) -> str:
    """Returns the text with "embedding:" broken up, so that no tokenizer loads a file for it."""
    return text.replace("embedding:", "embedding :")


def as_plain_text(text: str) -> str:
    """Returns the text escaped, so that an encoder sees the words as they were written."""
    return re.sub(r"(?<!\\)[()]", r"\\\g<0>", without_embeddings(text))
