"""The InstructPix2Pix family against diffusers, on the same random weights."""

import json
import shutil
from unittest.mock import Mock, patch

import pytest
import torch
from comfy import model_management
from comfy.k_diffusion import sampling

from grape_moce.common.job import Job
from grape_moce.demo import graphs
from grape_moce.editors.checkpoints import read_weights
from grape_moce.editors.editor import edit_images
from grape_moce.editors.loading import load_editor
from grape_moce.editors.pipelines import PipelineEditor
from grape_moce.scripts.benchmarks import lookalikes
from grape_moce.scripts.harness.graph import Graph
from helpers import fails, picture, value, values

UNET = "model.diffusion_model."


@pytest.fixture(scope="module")
def pipeline():
    return lookalikes.pipeline(0)


@pytest.fixture(scope="module")
def models(server, pipeline):
    """A training checkpoint whose only true UNet weights are the averaged ones, and a pipeline."""
    weights, folder = lookalikes.checkpoint(pipeline), server.folder / "models"
    for name in [name for name in weights if name.startswith(UNET)]:
        weights["model_ema." + name.removeprefix("model.").replace(".", "")] = weights[name]
        weights[name] = -weights[name]
    (folder / "checkpoints").mkdir(parents=True, exist_ok=True)
    torch.save({"state_dict": weights, "global_step": 42}, folder / "checkpoints" / "aurora.ckpt")
    pipeline.save_pretrained(folder / "diffusers" / "aurora")
    yield folder
    (folder / "checkpoints" / "aurora.ckpt").unlink()
    shutil.rmtree(folder / "diffusers")


@torch.no_grad()
def test_an_edit_matches_diffusers_through_the_ema_weights(models, pipeline):
    editor, image = load_editor(models / "checkpoints" / "aurora.ckpt"), torch.rand(1, 64, 64, 3)
    assert editor.settings.steps == 50
    settings, chance = (
        editor.settings.overridden(steps=6, resolution=64),
        torch.Generator().manual_seed(7),
    )
    expected = pipeline(
        "Add a cup", image.movedim(-1, 1), 6, generator=chance, output_type="pt"
    ).images
    # Both draw the first noise from the seed. The rest must come from one stream too.
    torch.randn(1, 4, 8, 8, generator=chance.manual_seed(7))

    def stream(x, seed):
        return lambda *sigmas: torch.randn(x.shape, generator=chance)

    with patch.object(sampling, "default_noise_sampler", stream):
        found, _ = edit_images(editor, image, "Add a cup", 7, settings, Job())
    expected = expected.movedim(1, -1)
    assert (found - expected).norm() / (expected - expected.mean()).norm() < 0.01


@pytest.mark.parametrize(
    ("kind", "name"), [("GraPELoadEditor", "aurora.ckpt"), ("GraPELoadDiffusersEditor", "aurora")]
)
def test_any_size_comes_back_as_it_went_in(server, models, kind, name):
    graph = Graph()
    editor, image = graph.add(kind, model=name), picture(graph, 77, 45, batch=2, channels=4)
    edit = graph.add(
        "GraPEInstructEdit",
        editor=editor,
        image=image,
        instruction="x",
        seed=0,
        steps=2,
        resolution=64,
    )
    got = values(server, graph, before=image, after=edit)
    assert (got["after"]["shape"], got["after"]["last_channel"]) == ([2, 45, 77, 4], 0.75)
    assert got["after"]["means"] != got["before"]["means"]


def test_a_pipeline_reports_progress_cancels_and_unloads(models):
    editor, steps = PipelineEditor(str(models / "diffusers" / "aurora"), "aurora"), []

    def stop():
        if len(steps) == 2:
            raise model_management.InterruptProcessingException

    job = Job(stop_if_cancelled=stop, progress=lambda *count: steps.append(count))
    with pytest.raises(model_management.InterruptProcessingException):
        next(editor.edit([torch.rand(1, 64, 64, 3)], "x", 0, editor.settings, job))
    assert steps == [(1, 50), (2, 50)]
    assert editor._residents["unet"].patcher in model_management.loaded_models()
    model_management.unload_all_models()
    assert editor._residents["unet"].patcher not in model_management.loaded_models()


def test_a_pipeline_that_takes_no_callback_can_be_cancelled(models):
    editor = PipelineEditor(str(models / "diffusers" / "aurora"), "aurora")
    editor.parameters = {"num_inference_steps"}
    stop = Mock(side_effect=[None, None, model_management.InterruptProcessingException])
    job = Job(stop_if_cancelled=stop)
    with pytest.raises(model_management.InterruptProcessingException):
        next(editor.edit([torch.rand(1, 64, 64, 3)], "x", 0, editor.settings, job))


def test_a_distilled_pipeline_takes_four_steps_without_guidance(pipeline, tmp_path):
    pipeline.save_pretrained(tmp_path)
    index = tmp_path / "model_index.json"
    index.write_text(json.dumps({**json.loads(index.read_text()), "is_distilled": True}))
    settings = PipelineEditor(str(tmp_path), "klein").settings
    assert (settings.steps, settings.text_guidance) == (4, 1.0)


def test_a_missing_tensor_is_an_error(pipeline, tmp_path):
    weights = lookalikes.checkpoint(pipeline)
    del weights[f"{UNET}out.2.bias"]
    with (
        patch("grape_moce.editors.loading.read_weights", return_value=weights),
        pytest.raises(ValueError, match=r"out\.2\.bias"),
    ):
        load_editor(tmp_path / "a.ckpt")


def test_code_in_a_checkpoint_never_runs(tmp_path):
    class Trap:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    torch.save({"state_dict": {"w": torch.ones(1)}, "x": Trap()}, tmp_path / "a.ckpt")
    assert list(read_weights(tmp_path / "a.ckpt")) == ["w"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("suffix", [".ckpt", ".safetensors"])
def test_a_truncated_or_foreign_file_is_named(tmp_path, suffix):
    torch.save({"lora.up": torch.ones(999)}, whole := tmp_path / "whole.pth")
    (cut := tmp_path / f"cut{suffix}").write_bytes(whole.read_bytes()[:2000])
    for file, cause in {cut: "may be cut short", whole: r"unknown model.*lora\.up"}.items():
        with pytest.raises(ValueError, match=cause):
            load_editor(file)


def test_a_model_that_cannot_edit_is_refused(server):
    graph = Graph()
    parts = graph.add("TinyModel", kind="eps")
    editor = graph.add("GraPEEditorFromModel", model=parts, clip=parts[1], vae=parts[2])
    fails(server, graph, editor, r"\(SD15\) takes no source image")


@pytest.mark.parametrize(("allowed", "verdict"), [(1.0, "aligned"), (0.0, "edit")])
def test_the_miniature_editor_obeys_within_its_mask(server, allowed, verdict):
    graph = Graph()
    image = graphs.draw(graph, graph.add("MiniatureLoader", model="generator"), "a blue star", 0)
    mask = graph.add("SolidMask", value=allowed, width=8, height=8)
    step = {"instruction": "Add a red circle", "seed": 1, "mask": mask, "keep_unchanged": True}
    edit = graph.add("GraPEInstructEdit", editor=graphs.editor(graph), image=image, **step)
    judge = {"mllm": graph.add("MiniatureReader"), "style": "naive"}
    plan = graph.add("GraPEPlan", image=edit, prompt="a blue star and a red circle", **judge)
    assert value(server, graph, plan[2]) == verdict
