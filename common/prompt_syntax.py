"""ComfyUI's text encoders read (brackets) as emphasis, and embedding:name as a file to load."""

import re


def as_plain_text(text: str) -> str:
    """Escaped, so that an encoder sees the words as they were written."""
    return re.sub(r"(?<!\\)[()]", r"\\\g<0>", text).replace("embedding:", "embedding :")
