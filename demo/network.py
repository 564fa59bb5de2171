"""A small transformer that predicts the clean picture, for flow matching."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from .language import VOCABULARY
from .scenes import CELL, GRID, MAX_OBJECTS, from_cells, to_cells

WEIGHTS = Path(__file__).parent / "weights"
WIDTH, HEADS, DEPTH, COMPONENTS = 128, 4, 4, 80
# Faint latents spread the model's decisions over the schedule, as a large model's are.
LATENT_SCALE = 0.5


def to_latent(pictures: Tensor) -> Tensor:
    """Lossless, and an eighth of the picture's size like the latents of stock nodes."""
    return functional.pixel_unshuffle((pictures.movedim(-1, 1) - 1) * LATENT_SCALE, 8)


def to_pictures(latent: Tensor) -> Tensor:
    return (functional.pixel_shuffle(latent, 8).movedim(1, -1) / LATENT_SCALE + 1).clamp(0, 1)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.up = nn.Linear(WIDTH, 3 * WIDTH)
        self.down = nn.Linear(3 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(functional.layer_norm(x, [WIDTH])).unflatten(-1, (3, HEADS, -1))
        attended = functional.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4))
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        mixed: Tensor = x + self.down(functional.gelu(self.up(functional.layer_norm(x, [WIDTH]))))
        return mixed


class Denoiser(nn.Module):
    """Sees each cell through `basis`, the principal components of the training cells."""

    basis: Tensor

    def __init__(self, edits: bool) -> None:
        super().__init__()
        self.register_buffer("basis", torch.zeros(CELL * CELL * 3, COMPONENTS))
        self.cells = nn.Linear(COMPONENTS * (2 if edits else 1), WIDTH)
        self.words = nn.Linear(len(VOCABULARY), WIDTH)
        self.time = nn.Sequential(nn.Linear(8, WIDTH), nn.SiLU(), nn.Linear(WIDTH, 2 * WIDTH))
        self.positions = nn.Parameter(0.2 * torch.randn(GRID * GRID + MAX_OBJECTS, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(DEPTH)))
        self.head = nn.Linear(WIDTH, COMPONENTS)
        nn.init.normal_(self.words.weight, std=0.5)

    def project(self, latent: Tensor) -> Tensor:
        return to_cells(functional.pixel_shuffle(latent, 8).movedim(1, -1)) @ self.basis

    def expand(self, components: Tensor) -> Tensor:
        return functional.pixel_unshuffle(from_cells(components @ self.basis.T).movedim(-1, 1), 8)

    def predict(self, noisy: Tensor, t: Tensor, text: Tensor, source: Tensor | None) -> Tensor:
        """The clean picture's components, from those of the noisy one and of the source."""
        waves = torch.cos(t[:, None, None] * torch.arange(1, 9, device=t.device) * torch.pi / 2)
        gain, shift = self.time(waves).chunk(2, -1)
        cells = self.cells(noisy if source is None else torch.cat([noisy, source], -1))
        tokens = torch.cat([cells * (1 + gain), self.words(text)], 1) + self.positions + shift
        hidden = self.blocks(tokens)[:, : GRID * GRID]
        clean: Tensor = self.head(functional.layer_norm(hidden, [WIDTH]))
        return clean if source is None else clean + source

    def forward(self, latent: Tensor, t: Tensor, text: Tensor, source: Tensor | None) -> Tensor:
        seen = None if source is None else self.project(source)
        return self.expand(self.predict(self.project(latent), t, text, seen))


def load(name: str) -> Denoiser:
    network = Denoiser(edits=name == "editor")
    network.load_state_dict(load_file(WEIGHTS / f"{name}.safetensors"))
    return network.eval().requires_grad_(False)
