"""The ways in which editors are told the instruction and shown the pictures, through stock nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from torch import Tensor

Conditioning = list[list[Any]]


class Stock(Protocol):
    def __call__(self, node: str, /, **inputs: Any) -> Sequence[Any]:
        """Runs one of the host's nodes, and gives its outputs."""


@dataclass(frozen=True)
class Request:
    stock: Stock
    clip: Any
    vae: Any
    clip_vision: Any
    # Remembers what it has encoded.
    encode: Callable[[str], Conditioning]
    # The instruction, and then the negative if there is guidance.
    words: Sequence[str]
    # The picture to edit, and then the references.
    pictures: Sequence[Tensor]

    @property
    def size(self) -> dict[str, int]:
        _, height, width, _ = self.pictures[0].shape
        return {"width": width, "height": height}

    @property
    def both(self) -> dict[str, Conditioning]:
        return {"positive": self.encode(self.words[0]), "negative": self.encode(self.words[-1])}

    def numbered(self, name: str, first: int) -> dict[str, Tensor]:
        return {f"{name}{number}": own for number, own in enumerate(self.pictures, first)}


class Conditioned(NamedTuple):
    # The positive, and then the negative if there is guidance.
    texts: Sequence[Conditioning]
    # None for an empty one of the picture's size.
    latent: Tensor | None = None
    # For guidance on two scales: what it is told with no picture.
    unseeing: Conditioning | None = None


Way = Callable[[Request], Conditioned]


def with_latents(stock: Stock, text: Conditioning, latents: Sequence[Tensor]) -> Conditioning:
    for latent in latents:
        (text,) = stock("ReferenceLatent", conditioning=text, latent={"samples": latent})
    return text


def by_reference(given: Request) -> Conditioned:
    texts = list(map(given.encode, given.words))
    latents = list(map(given.vae.encode, given.pictures))
    seeing = [with_latents(given.stock, text, latents) for text in texts]
    return Conditioned(seeing, latents[0].new_zeros(latents[0].shape))


def omnigen(given: Request) -> Conditioned:
    return by_reference(given)._replace(unseeing=given.encode(given.words[-1]))


def text_by_text(node: str, pictures: Callable[[Request], dict[str, Any]], **fixed: Any) -> Way:
    """The text encoder looks at the pictures, once for each text."""

    def way(given: Request) -> Conditioned:
        inputs = {"clip": given.clip, "vae": given.vae, **pictures(given), **fixed}
        encoded = (given.stock(node, prompt=text, **inputs) for text in given.words)
        return Conditioned([text for (text,) in encoded])

    return way


def in_one_node(node: str, more: Callable[[Request], dict[str, Any]] = lambda given: {}) -> Way:
    """One node gives both texts, and perhaps the latent."""

    def way(given: Request) -> Conditioned:
        instruction, *negative = given.words
        texts = {"prompt": instruction, "negative_prompt": "".join(negative)}
        seeing = {"clip": given.clip, "vae": given.vae, "images": given.numbered("image_", 1)}
        positive, against, *latents = given.stock(node, **texts, **seeing, **more(given))
        return Conditioned([positive, against], next((own["samples"] for own in latents), None))

    return way


def hidream_e1(unseeing: str) -> Way:
    """`unseeing` names the text that also goes without the picture. Its two templates differ."""

    def way(given: Request) -> Conditioned:
        inputs = {**given.both, "vae": given.vae, "pixels": given.pictures[0]}
        positive, negative, latent = given.stock("InstructPixToPixConditioning", **inputs)
        return Conditioned([positive, negative], latent["samples"], given.both[unseeing])

    return way


def hidream_o1(given: Request) -> Conditioned:
    images = given.numbered("image_", 1)
    return Conditioned(given.stock("HiDreamO1ReferenceImages", **given.both, images=images))


def as_a_video(node: str, frames: int) -> Way:
    """The picture is the first frame, and the edit the last."""

    def way(given: Request) -> Conditioned:
        (picture,) = given.pictures
        (seen,) = given.stock(
            "CLIPVisionEncode", clip_vision=given.clip_vision, image=picture, crop="none"
        )
        start = {"vae": given.vae, "start_image": picture, "clip_vision_output": seen}
        length = {"length": frames, "batch_size": 1, **given.size}
        positive, negative, latent = given.stock(node, **given.both, **start, **length)
        return Conditioned([positive, negative], latent["samples"])

    return way
