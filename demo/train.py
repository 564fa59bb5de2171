"""Trains the miniature models: `python -m demo.train generator`, or `editor`."""

import argparse
import time
from random import Random

import torch
from safetensors.torch import save_file
from torch import Tensor

from . import language
from .lessons import Lesson, editor_lesson, generator_lesson
from .network import COMPONENTS, LATENT_SCALE, WEIGHTS, Denoiser
from .reader import HOLDERS
from .scenes import THINGS, Grid, Holder, render, to_cells

BATCH = 96
STEPS = {"generator": 5000, "editor": 3000}
DROPOUT = 0.08


def cells_of(scenes: list[Grid | Holder]) -> Tensor:
    return to_cells((torch.stack([render(scene) for scene in scenes]) - 1) * LATENT_SCALE)


def principal_components() -> Tensor:
    cells = cells_of([*HOLDERS, *({0: thing} for thing in THINGS)]).flatten(0, 1).unique(dim=0)
    return torch.linalg.svd(cells, full_matrices=False).Vh[:COMPONENTS].T.contiguous()  # type: ignore[no-any-return]


def loss_on(network: Denoiser, lessons: list[Lesson]) -> Tensor:
    clean = cells_of([lesson.target for lesson in lessons]) @ network.basis
    text = torch.stack([language.encode(lesson.text) for lesson in lessons])
    # Guidance needs predictions without the text, and without both text and source.
    chance = torch.rand(len(lessons), 1, 1)
    sources: list[Grid | Holder] = [lesson.source for lesson in lessons if lesson.source]
    source = cells_of(sources) @ network.basis * (chance > DROPOUT / 4) if sources else None
    if source is not None:
        clean = torch.where(chance > DROPOUT, clean, source)
    # Layout is decided at high noise, so most training times lie there.
    t = 1 - torch.rand(len(lessons)) ** 1.7
    noisy = torch.lerp(clean, torch.randn_like(clean), t[:, None, None])
    error = network.predict(noisy, t, text * (chance > DROPOUT), source) - clean
    return (error.square().sum(-1).mean(-1) / t.clamp(min=0.25)).mean()


def orthogonalise(update: Tensor) -> Tensor:
    """Muon's Newton-Schulz iteration. torch's own uses bfloat16, which is slow on many CPUs."""
    if update.shape[0] > update.shape[1]:
        return orthogonalise(update.T).T
    x = update / (update.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x  # type: ignore[no-any-return]


def train(name: str, steps: int) -> Denoiser:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    rng, lesson = Random(0), editor_lesson if name == "editor" else generator_lesson
    network = Denoiser(edits=name == "editor")
    network.basis = principal_components()
    matrices = {p: torch.zeros_like(p) for p in network.blocks.parameters() if p.ndim == 2}
    optimizers = [
        torch.optim.SGD(list(matrices), lr=0.015, weight_decay=0.02),
        torch.optim.AdamW([p for p in network.parameters() if p not in matrices], lr=3e-3),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(o, lambda i: min((i + 1) / 100, 1, 1.5 * (1 - i / steps)))
        for o in optimizers
    ]
    start, recent = time.monotonic(), 0.0
    for step in range(1, steps + 1):
        loss = loss_on(network, [lesson(rng) for _ in range(BATCH)])
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for matrix, momentum in matrices.items():
            assert matrix.grad is not None
            matrix.grad = orthogonalise(matrix.grad.lerp(momentum.lerp_(matrix.grad, 0.05), 0.95))
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
        recent += loss.item() / 100
        if step % 100 == 0:
            print(
                f"{step}/{steps}  loss {recent:.3f}  {time.monotonic() - start:.0f} s", flush=True
            )
            recent = 0.0
    return network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=STEPS)
    model = parser.parse_args().model
    save_file(train(model, STEPS[model]).state_dict(), WEIGHTS / f"{model}.safetensors")
