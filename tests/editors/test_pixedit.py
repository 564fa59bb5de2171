"""PixEdit against outputs of its authors' network, on weights made by a formula."""

import json
import zlib
from argparse import Namespace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch
import transformers
from comfy import sd, sd1_clip
from comfy.text_encoders import pixart_t5
from safetensors.torch import load_file
from torch.nn.functional import interpolate

from grape_moce.common.job import Job
from grape_moce.editors.editor import edit_images
from grape_moce.editors.loading import load_editor
from grape_moce.editors.sampling import schedule
from helpers import DATA

EXPECTED = load_file(DATA / "pixedit-expected.safetensors")
VAE = SimpleNamespace(
    latent_channels=4,
    encode=lambda image: image[:, ::8, ::8, [0, 1, 2, 0]].movedim(-1, 1),
    decode=lambda latent: interpolate(latent[:, :3].sigmoid(), scale_factor=8).movedim(1, -1),
)


def fill(name, shape, scale):
    numbers = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape) * scale
    return torch.from_numpy(numbers.astype(np.float32))


def distance(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.fixture(autouse=True)
def _inference():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def weights():
    shapes = json.loads((DATA / "pixedit-keys.json").read_text())
    return {name: fill(name, shape, 0.02) for name, shape in shapes.items()}


@pytest.fixture(scope="module")
def t5():
    torch.manual_seed(0)
    sizes = {"d_model": 4096, "d_kv": 8, "d_ff": 16, "num_layers": 2, "num_heads": 2}
    config = transformers.T5Config(**sizes, feed_forward_proj="gated-gelu")
    return transformers.T5EncoderModel(config).eval()


@pytest.fixture(scope="module")
def clip(t5):
    """What Load CLIP gives for PixArt, with that small T5 inside."""
    activation = {"dense_act_fn": "gelu_pytorch_tanh"}
    options = {"t5xxl_model_config": t5.config.to_dict() | activation, "dtype": torch.float32}
    target = SimpleNamespace(
        params={}, clip=pixart_t5.pixart_te(), tokenizer=pixart_t5.PixArtTokenizer
    )
    loaded = sd.CLIP(target, model_options=options)
    loaded.load_sd(t5.state_dict())
    return loaded


@pytest.fixture(scope="module")
def file(weights, tmp_path_factory):
    path = tmp_path_factory.mktemp("pixedit") / "epoch_40_step_90041.pth"
    torch.save(
        {"state_dict": weights, "optimizer": {"state": {0: torch.ones(9)}}, "args": Namespace()},
        path,
    )
    return path


@pytest.fixture(scope="module")
def editor(file, clip):
    return load_editor(file, clip, VAE)


NOISE, SOURCE = fill("noise", (1, 4, 64, 64), 1), fill("source", (1, 4, 64, 64), 5)
TEXT, EMPTY = (fill(name, (1, 300, 4096), 0.2)[:, :7] for name in ("instruction", "empty"))


def test_one_pass_matches(editor):
    network = editor.model.model.diffusion_model
    found = network(torch.cat([NOISE, SOURCE], 1), torch.tensor([500.0]), TEXT)
    assert distance(found, EXPECTED["eps_t500"][:, :4]) < 1e-4


def test_the_final_latent_matches(editor):
    found = editor.denoise(NOISE, SOURCE, ([[TEXT, {}]], [[EMPTY, {}]]), 0, editor.settings)
    assert len(schedule(editor.model, editor.settings)) == 15
    assert distance(found * 0.13025, EXPECTED["final_latent"]) < 0.005


def test_both_texts_match_transformers_t5(editor, t5, clip):
    (text,), (empty,) = editor.encode("Make the cup red")
    ids = [token for token, _ in clip.tokenize("Make the cup red")["t5xxl"][0]]
    for found, own in ((text[0], ids), (empty[0], [1])):
        padded = torch.tensor([own + [0] * (300 - len(own))])
        expected = t5(padded, attention_mask=padded > 0).last_hidden_state[:, : len(ids)]
        assert found.shape == expected.shape
        assert distance(found, expected) < 1e-4


def test_it_edits_any_shape_on_its_square_grid(editor):
    settings = editor.settings.overridden(steps=1, resolution=272)
    with patch.object(VAE, "encode", wraps=VAE.encode) as encode:
        edited, _ = edit_images(editor, torch.rand(1, 30, 71, 3), "Add a cup", 0, settings, Job())
    assert (encode.call_args[0][0].shape, edited.shape) == ((1, 272, 272, 3), (1, 30, 71, 3))


def test_wrong_companions_are_named(file, clip):
    clip_l = SimpleNamespace(tokenize=sd1_clip.SD1Tokenizer().tokenize_with_weights)
    for companions, cause in [
        ((None, VAE), "Connect T5-XXL"),
        ((clip_l, VAE), "needs T5-XXL alone, but the clip input holds: l"),
        ((clip, SimpleNamespace(latent_channels=16)), "16-channel latents, but the model needs 4"),
    ]:
        with pytest.raises(ValueError, match=cause):
            load_editor(file, *companions)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"t_block.1.bias": None}, "lacks 1 of the tensors.*t_block.1.bias"),
        ({"t_block.1.bias": torch.ones(3)}, "misshapen tensor.*t_block.1.bias"),
        (
            {"x_embedder.proj.weight": torch.ones(1152, 4, 2, 2)},
            "PixArt model with 4 input channels",
        ),
    ],
)
def test_a_damaged_or_wrong_file_is_an_error(weights, clip, tmp_path, change, cause):
    torch.save({"state_dict": weights | change}, tmp_path / "a.pth")
    with pytest.raises(ValueError, match=cause):
        load_editor(tmp_path / "a.pth", clip, VAE)


def authors_sample(noise, epsilon, steps=14):
    """DPM-Solver++ 2M (Lu et al., 2022) in its own terms, with a first-order step at each end."""
    log_alphas = np.cumsum(np.log1p(-np.linspace(1e-4, 0.02, 1000))) / 2
    times = np.linspace(999, 0, steps + 1)
    alpha = np.exp(np.interp(times, np.arange(1000), log_alphas))
    sigma = np.sqrt(1 - alpha**2)
    h = np.diff(np.log(alpha / sigma))
    x, earlier = noise, None
    for i in range(steps):
        data = (x - sigma[i] * epsilon(x, times[i])) / alpha[i]
        slope = 0 if i in (0, steps - 1) else (data - earlier) * h[i] / (2 * h[i - 1])
        x, earlier = (
            sigma[i + 1] / sigma[i] * x - alpha[i + 1] * np.expm1(-h[i]) * (data + slope),
            data,
        )
    return x


@pytest.mark.parametrize("spread", [0.4, 0.8])
def test_sampling_follows_the_authors_rule_with_an_exact_denoiser(editor, spread):
    """Random weights give latents hundreds of times too large, which hides the last step."""
    log_alphas, times = np.cumsum(np.log1p(-np.linspace(1e-4, 0.02, 1000))) / 2, []
    mean = fill("mean", NOISE.shape, 0.5)

    def epsilon(x, time):
        alpha = np.exp(np.interp(time, np.arange(1000), log_alphas))
        variance = 1 - alpha**2
        return variance**0.5 * (x - alpha * mean) / (alpha**2 * spread**2 + variance)

    def network(x, timesteps, **conditions):
        times.append(float(timesteps[0]))
        return epsilon(x[:, :4], times[-1]).float()

    with patch.object(editor.model.model.diffusion_model, "forward", network):
        found = editor.denoise(NOISE, SOURCE, ([[TEXT, {}]], [[EMPTY, {}]]), 0, editor.settings)
    assert distance(found * 0.13025, authors_sample(NOISE, epsilon)) < 0.01
    assert list(dict.fromkeys(times)) == pytest.approx(np.linspace(999, 0, 15)[:-1], abs=0.01)


def test_brackets_in_an_instruction_are_text(editor, t5, clip):
    instruction = "Make the cup (on the left) red"
    ids = getattr(clip.tokenizer, clip.tokenizer.clip).tokenizer(instruction)["input_ids"]
    (text,), _ = editor.encode(instruction)
    assert distance(text[0], t5(torch.tensor([ids])).last_hidden_state) < 1e-4
