"""Detects when Ollama has silently dropped the oldest messages of a long prompt."""

from collections.abc import Sequence

from ...common.mllm import Message, PlannerError
from .transport import Connection

_DEFAULT_CONTEXT_TOKENS = 4096
# The estimate of a prompt's tokens errs on the high side.
_BYTES_PER_TOKEN = 3
# Qwen's patches are 28 px.
_PIXELS_PER_TOKEN = 28 * 28
# Ollama reserves this many for any image.
_MIN_TOKENS_PER_IMAGE = 768
# No tokenizer packs this much into a token.
_MAX_BYTES_PER_TOKEN = 10


async def context_length(connection: Connection, model: str) -> int:
    """Returns the running model's context length in tokens, or Ollama's default."""
    running = (await connection.try_request("/api/ps")).get("models") or []
    names = (model.lower(), f"{model.lower()}:latest")
    lengths = [
        entry.get("context_length") for entry in running if str(entry.get("name")).lower() in names
    ]
    return int(next(filter(None, lengths), _DEFAULT_CONTEXT_TOKENS))


def refuse_truncation(conversation: Sequence[Message], context: int, tokens_read: int) -> None:
    """Raises if the conversation may not have fitted, or if Ollama read implausibly few tokens."""
    text_bytes = sum(len(message.text.encode(errors="replace")) for message in conversation)
    areas = [
        message.image.width * message.image.height for message in conversation if message.image
    ]
    image_tokens = sum(max(area // _PIXELS_PER_TOKEN, _MIN_TOKENS_PER_IMAGE) for area in areas)
    needed = text_bytes // _BYTES_PER_TOKEN + image_tokens
    read_too_few = 0 < tokens_read < text_bytes // _MAX_BYTES_PER_TOKEN
    if max(needed, tokens_read + 1) > context or read_too_few:
        enough = 2 ** max(needed + 1024, context).bit_length()
        raise PlannerError(
            f"Ollama may have dropped part of the prompt: it is about {needed:,} tokens, and the "
            f"model's context is {context:,}. Restart Ollama with OLLAMA_CONTEXT_LENGTH={enough}, "
            "or use fewer examples."
        )
