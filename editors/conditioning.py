"""The ways in which editors are conditioned on an instruction and pictures, using stock nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from torch import Tensor

Conditioning = list[list[Any]]


class Stock(Protocol):
    def __call__(self, node: str, /, **inputs: Any) -> Sequence[Any]:
        """Runs one of the host's nodes and returns its outputs."""


@dataclass(frozen=True)
class Request:
    """The texts and pictures of one edit, and the models that encode them."""

    stock: Stock
    clip: Any
    vae: Any
    clip_vision: Any
    # Encodes a text, through a cache.
    encode: Callable[[str], Conditioning]
    # The instruction, and then the negative prompt if there is guidance.
    prompts: Sequence[str]
    # The picture to edit, and then the references.
    pictures: Sequence[Tensor]

    @property
    def size(self) -> dict[str, int]:
        _, height, width, _ = self.pictures[0].shape
        return {"width": width, "height": height}

    @property
    def encoded_prompts(self) -> dict[str, Conditioning]:
        """Returns the encoded prompts, as a node's `positive` and `negative` inputs."""
        return {"positive": self.encode(self.prompts[0]), "negative": self.encode(self.prompts[-1])}

    def numbered_pictures(self, prefix: str, first: int) -> dict[str, Tensor]:
        """Returns the pictures as numbered node inputs, such as `image_1` and `image_2`."""
        return {f"{prefix}{number}": picture for number, picture in enumerate(self.pictures, first)}


class Conditioned(NamedTuple):
    """What the sampler needs for one edit."""

    # The positive, and then the negative if there is guidance.
    texts: Sequence[Conditioning]
    # The latent to start from. None means an empty one of the picture's size.
    latent: Tensor | None = None
    # For guidance on two scales: the conditioning that goes without the picture.
    text_only: Conditioning | None = None


# How one family of editors turns a request into conditioning.
Way = Callable[[Request], Conditioned]


def with_reference_latents(
    stock: Stock, text: Conditioning, latents: Sequence[Tensor]
) -> Conditioning:
    """Returns the conditioning with each latent attached as a reference."""
    for latent in latents:
        (text,) = stock("ReferenceLatent", conditioning=text, latent={"samples": latent})
    return text


def by_reference(request: Request) -> Conditioned:
    """Returns the texts with every picture attached as a reference latent, and a zero latent."""
    texts = list(map(request.encode, request.prompts))
    latents = list(map(request.vae.encode, request.pictures))
    with_pictures = [with_reference_latents(request.stock, text, latents) for text in texts]
    return Conditioned(with_pictures, latents[0].new_zeros(latents[0].shape))


def omnigen(request: Request) -> Conditioned:
    """Returns what `by_reference` does, plus the negative without pictures, for dual guidance."""
    return by_reference(request)._replace(text_only=request.encode(request.prompts[-1]))


def text_by_text(
    node: str, picture_inputs: Callable[[Request], dict[str, Any]], **fixed_inputs: Any
) -> Way:
    """Returns a `Way` that runs `node` once per text, so the text encoder sees the pictures."""

    def way(request: Request) -> Conditioned:
        inputs = {
            "clip": request.clip,
            "vae": request.vae,
            **picture_inputs(request),
            **fixed_inputs,
        }
        encoded = (request.stock(node, prompt=text, **inputs) for text in request.prompts)
        return Conditioned([text for (text,) in encoded])

    return way


def in_one_node(
    node: str, extra_inputs: Callable[[Request], dict[str, Any]] = lambda request: {}
) -> Way:
    """Returns a `Way` in which one `node` makes both texts, and perhaps the latent."""

    def way(request: Request) -> Conditioned:
        instruction, *negative_prompts = request.prompts
        texts = {"prompt": instruction, "negative_prompt": "".join(negative_prompts)}
        picture_inputs = {
            "clip": request.clip,
            "vae": request.vae,
            "images": request.numbered_pictures("image_", 1),
        }
        positive, negative, *latents = request.stock(
            node, **texts, **picture_inputs, **extra_inputs(request)
        )
        return Conditioned(
            [positive, negative], next((latent["samples"] for latent in latents), None)
        )

    return way


def hidream_e1(text_only: str) -> Way:
    """Returns HiDream-E1's `Way`, which is InstructPix2Pix conditioning.

    `text_only` names the text, "positive" or "negative", that is also passed without the picture.
    The templates of E1 and E1.1 differ in this.
    """

    def way(request: Request) -> Conditioned:
        inputs = {**request.encoded_prompts, "vae": request.vae, "pixels": request.pictures[0]}
        positive, negative, latent = request.stock("InstructPixToPixConditioning", **inputs)
        return Conditioned(
            [positive, negative], latent["samples"], request.encoded_prompts[text_only]
        )

    return way


def hidream_o1(request: Request) -> Conditioned:
    images = request.numbered_pictures("image_", 1)
    return Conditioned(
        request.stock("HiDreamO1ReferenceImages", **request.encoded_prompts, images=images)
    )


def as_video(node: str, frames: int) -> Way:
    """Returns a `Way` for video models: the picture is the first frame, and the edit the last."""

    def way(request: Request) -> Conditioned:
        (picture,) = request.pictures
        (vision_output,) = request.stock(
            "CLIPVisionEncode", clip_vision=request.clip_vision, image=picture, crop="none"
        )
        start = {"vae": request.vae, "start_image": picture, "clip_vision_output": vision_output}
        length = {"length": frames, "batch_size": 1, **request.size}
        positive, negative, latent = request.stock(
            node, **request.encoded_prompts, **start, **length
        )
        return Conditioned([positive, negative], latent["samples"])

    return way
