"""ComfyUI's text encoders read (brackets) as emphasis, and embedding:name as a file to load."""

import re


def without_embeddings(text: str) -> str:
    """The host's tokenizers would load the file that it names."""
    return text.replace("embedding:", "embedding :")


def as_plain_text(text: str) -> str:
    """Escaped, so that an encoder sees the words as they were written."""
    return re.sub(r"(?<!\\)[()]", r"\\\g<0>", without_embeddings(text))
