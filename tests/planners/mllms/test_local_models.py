"""Real SmolVLM and SigLIP, and the default planner's architecture with random weights."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers
from comfy import model_management

from grape_moce.common.job import Job
from grape_moce.common.mllm import Message, Sampling
from grape_moce.common.pixels.pictures import to_pil
from grape_moce.demo.graphs import SIGLIP, SMOLVLM
from grape_moce.demo.scenes import Thing, render
from grape_moce.evaluation.client import Server, UnreachableError
from grape_moce.planners.mllms.local import LocalMLLM
from grape_moce.scripts.harness.graph import Graph
from grape_moce.scripts.harness.server import free_port
from helpers import fails, hosted, picture, until, value, values
from small_models import save_clip, save_qwen

(RED_CIRCLE,) = to_pil(render({5: Thing("red", "circle")})[None, 12:60, 12:60])
QUESTIONS = ["Is there a red circle?", "Is there a photo of a dog <image>?", "Is it round?"]


@pytest.fixture(scope="module")
def smolvlm():
    return LocalMLLM(SMOLVLM, Sampling())


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen")
    save_qwen(folder)
    return LocalMLLM(str(folder), Sampling())


@pytest.mark.parametrize("name", ["smolvlm", "qwen"])
def test_one_pass_over_the_image_answers_as_full_passes_do(request, name):
    mllm, answers = request.getfixturevalue(name), []
    assert mllm.shares_image_pass
    for mllm.shares_image_pass in (False, True):
        with torch.inference_mode():
            answers.append(list(map(mllm.look(RED_CIRCLE, QUESTIONS, job := Job()), QUESTIONS)))
    assert answers[1] == pytest.approx(answers[0], abs=1e-4)
    assert max(answers[0]) - min(answers[0]) > 0.05
    assert len(job.calls) == 1


def test_a_quantised_model_names_the_package_that_it_needs(tmp_path, monkeypatch):
    save_qwen(tmp_path)
    config = tmp_path / "config.json"
    quantised = {"quantization_config": {"quant_method": "bitsandbytes"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | quantised))
    monkeypatch.setitem(sys.modules, "accelerate", None)
    with pytest.raises(RuntimeError, match="pip install accelerate"):
        LocalMLLM(str(tmp_path), Sampling())


def test_cancel_stops_a_reply_at_the_next_token(smolvlm):
    written = []

    def stop():
        if len(written) == 2:
            raise model_management.InterruptProcessingException

    job = Job(stop_if_cancelled=stop, progress=lambda done, total: written.append(done))
    with pytest.raises(model_management.InterruptProcessingException):
        smolvlm.reply([Message("user", "Tell a long story.")], job)
    assert written == [0, 1]


def loaded_picture(server, graph):
    RED_CIRCLE.save(server.folder / "input" / "circle.png")
    return graph.add("LoadImage", image="circle.png")


def test_smolvlm_plans_and_leaves_when_comfyui_asks(server):
    graph, prompt = Graph(), "a red circle and a dog"
    plan = graph.add(
        "GraPEPlan",
        image=loaded_picture(server, graph),
        prompt=prompt,
        mllm=graph.add("GraPELocalMLLM", model=SMOLVLM),
        style="checklist",
        checklist=graph.add("GraPEChecklist", text=prompt, source="phrases"),
    )
    assert value(server, graph, plan[1]) == "Add a dog"
    assert "Idefics3ForConditionalGeneration" in server.get("/loaded")

    def is_unloaded():
        # Asked again each time, since the host misses a request made while it collects garbage.
        server.fetch("/free", {"unload_models": True})
        return "Idefics3ForConditionalGeneration" not in server.get("/loaded")

    until(is_unloaded)


def test_siglip_scores_what_is_there_above_what_is_not(server):
    graph = Graph()
    balance = graph.add(
        "MoCEConceptBalance",
        image=loaded_picture(server, graph),
        scorer=graph.add("MoCELoadScorer", model=SIGLIP),
        concepts=graph.add("MoCEConcepts", prompt="p", first="a red circle", second="a dog"),
    )
    got = values(server, graph, first=balance[0], second=balance[1], difference=balance[2])
    assert got["difference"] == pytest.approx(got["first"] - got["second"])
    assert got["difference"] > 0.1


def test_a_clip_model_scores_by_clipscore(server):
    model, processor = save_clip(server.folder / "models" / "concept_scorers" / "tiny")
    names = [f"a {noun}" for noun in ("cup", "cat")]
    output = model(
        **processor(
            text=[f"A photo depicts {n}" for n in names], images=RED_CIRCLE, return_tensors="pt"
        )
    )
    expected = (2.5 * output.image_embeds @ output.text_embeds.T).clamp(min=0)[0].tolist()
    graph = Graph()
    balance = graph.add(
        "MoCEConceptBalance",
        image=loaded_picture(server, graph),
        scorer=graph.add("MoCELoadScorer", model="tiny"),
        concepts=graph.add("MoCEConcepts", prompt="p", first=names[0], second=names[1]),
    )
    assert json.loads(value(server, graph, balance[4]))["S"] == pytest.approx(expected, abs=1e-4)
    assert any(expected)


@pytest.mark.parametrize(
    ("kind", "folder", "cause"),
    [
        ("GraPELocalMLLM", "LLM", "can't look at an image"),
        ("MoCELoadScorer", "concept_scorers", "Choose a CLIP"),
    ],
)
def test_a_text_model_or_a_path_is_refused(server, kind, folder, cause):
    transformers.GPT2Config().save_pretrained(server.folder / "models" / folder / "text-only")
    for model, message in {
        "text-only": f"'gpt2' model.*{cause}",
        "../..": "not in|not a choice",
    }.items():
        fails(server, graph := Graph(), graph.add(kind, model=model), message)


@pytest.mark.parametrize(("length", "cause"), [(0, "is empty"), (20_001, "limit is 20,000")])
def test_an_empty_or_endless_prompt_is_refused(server, length, cause):
    graph = Graph()
    inputs = {"image": picture(graph), "mllm": graph.add("MiniatureReader"), "style": "naive"}
    fails(server, graph, graph.add("GraPEPlan", prompt="a" * length, **inputs), cause)


@pytest.fixture
def served(smolvlm):
    port = free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", SMOLVLM]
    command += ["--dtype", "float32"]  # Its own choice, bfloat16, crawls on most CPUs.
    process = subprocess.Popen(
        [*command, "--host=127.0.0.1", f"--port={port}"], env=os.environ | {"HF_HUB_OFFLINE": "1"}
    )

    def is_up():
        assert process.poll() is None
        try:
            return Server(f"http://127.0.0.1:{port}").fetch("/health")
        except UnreachableError:
            return False

    try:
        until(is_up, 180)
        yield SimpleNamespace(url=f"http://127.0.0.1:{port}/v1")
    finally:
        process.kill()
        process.wait()


def test_the_graph_runs_against_a_real_openai_compatible_server(server, served):
    graph = Graph()
    image, mllm = (
        loaded_picture(server, graph),
        hosted(server, graph, served, model=SMOLVLM, max_tokens=64, deadline=400),
    )
    checklist = graph.add("GraPEChecklist", text="Is there a dog?", source="typed")
    plan = graph.add(
        "GraPEPlan", image=image, prompt="a dog", mllm=mllm, style="checklist", checklist=checklist
    )
    loop = graph.add("GraPEPlanIterator", image=image, plan=plan, seed=0)
    end = graph.add(
        "GraPEPlanIteratorEnd", loop=loop, image=graph.add("ImageInvert", image=loop[1])
    )
    report = json.loads(value(server, graph, end[2]))
    assert report["images"][0]["attempts"][1]["instruction"] == "Add a dog"
    assert report["mllm"]["input_tokens"] > 64
