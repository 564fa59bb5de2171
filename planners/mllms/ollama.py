"""Ollama drops the oldest messages of a long prompt without a word. This notices."""

from collections.abc import Sequence

from ...common.mllm import Message, PlannerError
from .transport import Connection

_DEFAULT_CONTEXT = 4096
# On the high side: Qwen's patches are 28 px, and Ollama reserves 768 tokens for any image.
_BYTES_PER_TOKEN, _PIXELS_PER_TOKEN, _LEAST_PER_IMAGE = 3, 28 * 28, 768
# No tokenizer packs this much into a token.
_MOST_BYTES_PER_TOKEN = 10


async def context_length(connection: Connection, model: str) -> int:
    running = (await connection.beside("/api/ps")).get("models") or []
    names = (model.lower(), f"{model.lower()}:latest")
    lengths = [m.get("context_length") for m in running if str(m.get("name")).lower() in names]
    return int(next(filter(None, lengths), _DEFAULT_CONTEXT))


def refuse_truncation(conversation: Sequence[Message], context: int, tokens_read: int) -> None:
    text = sum(len(message.text.encode(errors="replace")) for message in conversation)
    areas = [m.image.width * m.image.height for m in conversation if m.image]
    images = sum(max(area // _PIXELS_PER_TOKEN, _LEAST_PER_IMAGE) for area in areas)
    needed = text // _BYTES_PER_TOKEN + images
    if max(needed, tokens_read + 1) > context or 0 < tokens_read < text // _MOST_BYTES_PER_TOKEN:
        enough = 2 ** max(needed + 1024, context).bit_length()
        raise PlannerError(
            f"Ollama may have dropped part of the prompt: it is about {needed:,} tokens, and the "
            f"model's context is {context:,}. Restart Ollama with OLLAMA_CONTEXT_LENGTH={enough}, "
            "or use fewer examples."
        )
