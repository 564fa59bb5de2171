"""Parts of editors that can't be made small. What each gives depends on what it is given."""

import zlib

import torch
from comfy.clip_vision import Output
from torch.nn import functional


def _noise(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


class Text:
    def tokenize(self, text):
        return text

    def encode_from_tokens_scheduled(self, text):
        seed = zlib.crc32(text.encode())
        more = {"pooled_output": _noise(seed, 1, 2048)}
        return [
            [_noise(seed, 1, 4, 4096), more | {"conditioning_llama3": _noise(seed, 1, 2, 4, 4096)}]
        ]


class Vision:
    def __init__(self, width):
        self.width = width

    def encode_image(self, image, crop):
        seen = Output()
        states = _noise(int(1000 * image.mean()) + crop, 1, 257, self.width)
        seen.last_hidden_state = seen.penultimate_hidden_states = states
        return seen


class VideoAutoencoder:
    latent_channels, latent_dim = 32, 3

    def encode(self, frames):
        small = functional.avg_pool2d(frames.movedim(-1, 1), 16).movedim(0, 1)
        return small.repeat(11, 1, 1, 1)[None, :32]

    def decode(self, latent):
        frames = latent[0, :3].movedim(1, 0).float().sigmoid()
        return functional.interpolate(frames, scale_factor=16).movedim(1, -1)[None]
