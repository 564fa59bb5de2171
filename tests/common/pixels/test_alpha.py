import pytest
import torch

from grape_moce.common.instruction import Instruction
from grape_moce.common.job import Job
from grape_moce.common.pixels.alpha import on_plain_ground
from grape_moce.common.pixels.pictures import to_pil
from grape_moce.editors.editor import Settings, edit_images
from grape_moce.planners.loop.compositing import fit_edit, fit_new_image


def line_art(ink):
    """The ink's colour lies under the transparent ground too, as paint programs save it."""
    image = torch.full((1, 64, 64, 4), ink)
    image[..., 3] = 0
    image[:, 32:, 24:40, 3] = 1
    image[:, 32:, 23, 3] = 0.4
    return image


def with_hat(flat, drift=0.0):
    edited = (flat - drift).abs()
    edited[:, 16:32, 20:44] = torch.tensor([0.9, 0.1, 0.1])
    return edited


@pytest.mark.parametrize("ink", [0.0, 1.0])
def test_models_see_line_art_on_a_ground_that_shows_it(ink):
    (seen,) = to_pil(line_art(ink))
    assert (seen.getpixel((30, 50))[0], seen.getpixel((2, 2))[0]) == (255 * ink, 255 * (1 - ink))


@pytest.mark.parametrize("ink", [0.0, 1.0])
@pytest.mark.parametrize("drift", [0.0, 0.04])
def test_a_hat_outside_a_cut_out_shows_and_the_ground_stays_clear(ink, drift):
    source = line_art(ink)
    result = fit_edit(
        source, with_hat(on_plain_ground(source), drift), Instruction.read("Add a hat")
    )
    assert result[0, 20, 30].tolist() == pytest.approx([0.9, 0.1, 0.1, 1], abs=1e-5)
    result[:, 16:32, 20:44] = source[:, 16:32, 20:44]
    assert torch.equal(result[..., 3], source[..., 3])
    assert drift or torch.equal(result, source)


@pytest.mark.parametrize("keeps_unchanged", [False, True])
def test_instruct_edit_does_the_same(keeps_unchanged):
    class Hatter:
        def edit(self, images, *how):
            for image in images:
                assert image[0, 0, 0].tolist() == [1, 1, 1]
                yield with_hat(image)

    settings = Settings(1, resolution=64)
    result, _ = edit_images(
        Hatter(), line_art(0.0), "Add a hat", 0, settings, Job(), None, keeps_unchanged
    )
    assert (result[0, 20, 30, 3], result[0, 2, 2, 3]) == (1, 0)


def test_a_new_image_is_neither_stretched_nor_cut_to_the_old_outline():
    drawn = torch.zeros(1, 64, 128, 3)
    drawn[:, :, 32:96] = 0.5
    assert fit_new_image(line_art(0.0), drawn).mean((0, 1, 2)).tolist() == [0.5, 0.5, 0.5, 1]
