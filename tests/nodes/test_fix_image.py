import json
import re
import shutil
from types import SimpleNamespace

import pytest
import torch

from grape_moce.common.job import Job
from grape_moce.common.pixels.layers import digest_of
from grape_moce.editors.families import OTHER_FAMILY
from grape_moce.editors.recognising import find_family
from grape_moce.evaluation.client import PromptError
from grape_moce.planners.loop.choices import read_choices, tag_of, with_choices
from grape_moce.planners.loop.fix import start, step
from grape_moce.planners.loop.image_store import ImageStore
from grape_moce.planners.loop.run import Run
from grape_moce.planners.loop.task import Task
from grape_moce.planners.plan import Plan
from grape_moce.scripts.harness.graph import Graph
from helpers import Fix, cancel, fails, fresh, hosted, seen, start_server, values
from service import says

TWO, THREE = (
    "red circle, red circle, blue square",
    "three red circles, a blue square and a green star",
)
either_loop = pytest.mark.parametrize("is_open", [False, True], ids=["Fix Image", "the open loop"])


def hopeless(**options):
    """Its editor never helps, so it spends its whole budget."""
    return Fix("red circle", "a red circle and a green star", mends=False, **options)


def instructions(report):
    return [attempt["instruction"] for attempt in report["attempts"][1:]]


def test_it_mends_a_batch_just_as_the_open_loop_does(server):
    image, reports = Fix(TWO, THREE, batch=2).run(server)
    assert [report["still_wrong"] for report in reports] == [[], []]
    assert all(report["chosen_step"] >= 2 for report in reports)
    same_image, same_reports = Fix(TWO, THREE, batch=2, is_open=True).run(server)
    assert image == same_image
    assert list(map(instructions, reports)) == list(map(instructions, same_reports))


def test_a_right_picture_comes_back_untouched_at_any_size_with_its_alpha(server):
    fix = Fix("red circle", "a red circle")
    big = fix.graph.add(
        "ImageScale",
        image=fix.image,
        upscale_method="bilinear",
        width=1501,
        height=1499,
        crop="disabled",
    )
    alpha = fix.graph.add("SolidMask", value=0.1, width=8, height=8)
    cut = fix.graph.add("JoinImageWithAlpha", image=big, alpha=alpha)
    got = values(server, fix.wire(fix.start, image=cut[0]).graph, before=cut, after=fix.end)
    assert (got["after"], seen(server, fix.edits)) == (got["before"], [])
    image, (report,) = fix.wire(fix.start, prompt="a red circle and a green star").run(server)
    assert (image["shape"], image["last_channel"], report["still_wrong"]) == (
        [1, 1499, 1501, 4],
        0.9,
        [],
    )


@pytest.mark.parametrize("may_redraw", [True, False, None])
def test_an_editor_that_can_draw_does_so_unless_the_picture_must_stay(server, may_redraw):
    fix = Fix("black star", "a red circle, a blue square, a green triangle and a yellow circle")
    parts = fix.graph.add("MiniatureLoader", model="generator")
    made = {"model": parts, "clip": parts[1], "vae": parts[2], "steps": 6, "resolution": 96}
    editor = fix.graph.add("GraPEMakeEditor", family=OTHER_FAMILY, **made)
    typed = {} if may_redraw is None else {"may_redraw": may_redraw}
    _, (report,) = fix.wire(fix.start, editor=editor[0], steps="<REGENERATE>", **typed).run(server)
    actions = [attempt["action"] for attempt in report["attempts"]]
    assert ("regenerate" in actions) == bool(may_redraw)
    assert report["still_wrong"] == []


def test_typed_checks_and_steps_need_no_prompt(server):
    _, (report,) = Fix(TWO, "", checks="Are there exactly three red circles?").run(server)
    assert (len(report["attempts"]), report["still_wrong"]) == (2, [])
    _, (report,) = Fix(TWO, "", steps="Remove the blue square").run(server)
    assert (instructions(report), report["chosen_step"]) == (["Remove the blue square"], 1)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"steps": "step\n" * 65}, "steps can't be read.*limit is 64"),
        ({"choices": "take 2"}, "choices is not JSON"),
        ({"choices": '{"take": {"1": -1}}'}, "wrong at take.1"),
        ({"choices": '{"pick": {}}'}, "wrong at pick"),
        ({"editor": "klein"}, "editor input needs GRAPE_EDITOR"),
    ],
)
def test_bad_input_is_named_before_any_edit(server, inputs, cause):
    fix = hopeless()
    fails(server, fix.wire(fix.start, **inputs).graph, fix.end, cause)
    assert seen(server, fix.edits) == []


@pytest.mark.parametrize(
    ("family", "cause"),
    [
        ("auto", "can't edit a picture"),
        ("FLUX.2 Klein", "but the model is"),
        (OTHER_FAMILY, "takes no reference latent"),
    ],
)
def test_a_model_that_cannot_edit_is_refused(server, family, cause):
    graph = Graph()
    tiny, small = (
        graph.add("TinyModel", kind="eps"),
        graph.add("MiniatureLoader", model="generator"),
    )
    fails(
        server,
        graph,
        graph.add("GraPEMakeEditor", model=tiny, clip=tiny[1], vae=small[2], family=family),
        cause,
    )


@pytest.mark.parametrize(
    ("network", "files", "loras", "steps", "cfg"),
    [
        ("Flux2", ["flux-2-klein-4b-fp8.safetensors"], ["base_style.safetensors"], 4, 1),
        ("Flux2", ["FLUX-2-Klein-Base-9B-Q4_K.gguf"], [], 20, 5),
        ("Flux2", ["flux2_dev_fp8mixed.safetensors"], [], 20, 1),
        ("QwenImage", ["qwen_image_edit_2511_bf16.safetensors"], [], 40, 4),
        (
            "QwenImage",
            ["qwen_image_edit_2509.safetensors"],
            ["Qwen-Lightning-8steps-V1.safetensors"],
            8,
            1,
        ),
        ("QwenImage", ["qwen_image_fp8.safetensors"], ["edit_helper.safetensors"], None, None),
        ("Flux", ["flux1-dev.safetensors"], [], None, None),
    ],
)
def test_a_files_name_tells_an_editor_from_its_twin(network, files, loras, steps, cfg):
    config = SimpleNamespace(unet_config={"guidance_embed": "flux2_dev" in files[0]})
    model = type(network, (), {"model_config": config})()
    if steps is None:
        with pytest.raises(ValueError, match="not named as an editor"):
            find_family("auto", model, files, loras)
    else:
        settings = find_family("auto", model, files, loras).settings
        assert (settings.steps, settings.text_guidance) == (steps, cfg)


@pytest.fixture(scope="module", params=["", "--cache-none"])
def cached(request, server, tmp_path_factory):
    if not request.param:
        yield server
        return
    with start_server(tmp_path_factory.mktemp("cached"), [request.param]) as other:
        yield other


@either_loop
def test_a_budget_of_4_after_3_costs_one_more_edit(cached, is_open):
    (fix := hopeless(is_open=is_open, budget=3)).run(cached)
    _, (report,) = fix.wire(fix.start, budget=4).run(cached)
    assert (len(report["attempts"]), len(seen(cached, fix.edits))) == (4, 3)
    assert report == hopeless(is_open=is_open, budget=4).run(cached)[1][0]


@either_loop
def test_another_picture_editor_or_seed_picks_up_nothing(server, is_open):
    (fix := hopeless(is_open=is_open, budget=2)).run(server)
    changes = [(fix.seed, {"value": 2}), (fix.editor, {"pause": 0.001}), (fix.start, {"seed": 6})]
    for count, (node, change) in enumerate(changes, 2):
        fix.wire(node, **change).run(server)
        assert len(seen(server, fix.edits)) == count


def test_a_file_that_changes_under_its_name_picks_up_nothing(cached):
    fix, name = hopeless(is_open=True, budget=2), f"{fresh()}.png"
    (edit,) = (n for n in fix.graph.nodes.values() if n["class_type"] == "GraPEInstructEdit")
    edit["inputs"]["mask"] = fix.graph.add("LoadImageMask", image=name, channel="red")[0]
    for count, source in enumerate(["grape.png", "moce.png"], 1):
        shutil.copy(
            cached.folder / "custom_nodes/grape-moce/docs/images" / source,
            cached.folder / "input" / name,
        )
        fix.run(cached)
        assert len(seen(cached, fix.edits)) == count


@pytest.mark.parametrize("is_open", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_batch_of_26_finishes_and_a_cancel_at_its_last_image_repeats_nothing(
    server, service, is_open
):
    fix = Fix("red circle", "a green star", batch=26, mends=False, is_open=is_open, budget=4)
    fix.wire(fix.editor, pause=0.02)
    checks = {} if is_open else {"checks": "Is there a green star?"}
    fix.wire(
        fix.start,
        **{"checker" if is_open else "mllm": hosted(server, fix.graph, service)[0]},
        **checks,
    )

    def sees_nothing(request):
        asked = re.findall(r"\\n(\d+)\. (How many)?", str(request.body))
        says("\n".join(f"{number}. {'0' if counts else 'no'}" for number, counts in asked))(request)

    service.script = [sees_nothing]
    cancel(
        server,
        Graph(dict(fix.graph.nodes)),
        fix.end,
        once=lambda: len(seen(server, fix.edits)) >= 26 * 3 - 4,
    )
    _, reports = fix.run(server)
    assert [(len(report["attempts"]), report["failed"]) for report in reports] == [(4, False)] * 26
    assert len(seen(server, fix.edits)) == 26 * 3
    asked = [json.dumps(request.body) for request in service.requests]
    # A call that was under way at the Cancel was never answered.
    assert len(asked) > 100
    assert len(asked) - len(set(asked)) <= 1


@either_loop
def test_an_editor_that_fails_at_the_last_image_loses_nothing(server, is_open):
    fix = hopeless(is_open=is_open, batch=3, budget=3)
    fix.wire(fix.editor, fails_at=6)
    if is_open:  # There the editor is a node of the user's, whose error ends the run.
        with pytest.raises(PromptError, match="out of memory"):
            fix.run(server)
    else:
        *_, last = reports = fix.run(server)[1]
        assert [report["status"] for report in reports] == ["wrong", "wrong", "failed"]
        assert re.search("editor.*out of memory", last["stopped_because"])
    assert [len(report["attempts"]) for report in fix.run(server)[1]] == [3, 3, 3]
    assert len(seen(server, fix.edits)) == 6


@either_loop
def test_choices_work_through_the_api(server, is_open):
    def run(**choices):
        return fix.wire(fix.end, choices=json.dumps(choices)).run(server)

    fix = hopeless(is_open=is_open, budget=4)
    _, (stopped,) = run(stop={"1": 1})
    assert (len(stopped["attempts"]), stopped["stopped_because"][:14]) == (2, "you stopped it")
    image, (taken,) = run(take={"1": 2})
    attempts = values(server, Graph(dict(fix.graph.nodes)), it=fix.end.output("attempts"))["it"]
    assert (image["hashes"], taken["chosen_step"]) == (attempts["hashes"][2:3], 2)
    assert "not among this run's" in run(take={"1": 9})[1][0]["notes"][0]
    assert run(take={"0123456789": 2})[1][0]["chosen_step"] == 0
    assert len(seen(server, fix.edits)) == 3
    _, (worded,) = run(steps={"Add a green star": "Paint a star"})
    assert instructions(worded)[0] == "Paint a star"
    _, (checked,) = run(checks={"Is there a star?": "Is there a square? | Put in a square"})
    assert instructions(checked)[0] == "Put in a square"
    assert checked["notes"] == ["You corrected or removed: Is there a star?"]
    twice = {"Is there a star?": "1. Is there a square?", "Is there a square?": "Is there a moon?"}
    assert instructions(run(checks=twice)[1][0])[0] == "Add a moon"
    _, (lapsed,) = run(checks=twice, seen={"prompt": "another"})
    assert (instructions(lapsed)[0], "another prompt" in lapsed["notes"][0]) == (
        "Add a green star",
        True,
    )


def test_checks_past_the_limit_are_named(server):
    prompt = ", ".join(f"a red {thing}" for thing in "cat dog hen pig owl cow fox bee".split())
    _, (report,) = Fix("red circle", prompt, budget=1).run(server)
    assert "Not checked" in report["stopped_because"]


def test_a_fault_that_no_edit_mends_stays_a_fault_however_large_the_budget(server):
    _, (report,) = hopeless(budget=40).run(server)
    assert "Is there a star?" in report["still_wrong"]
    assert "nothing is known" not in report["stopped_because"]


def test_a_grey_picture_comes_back_in_colour_like_its_edits():
    run = start(Run(Task(Plan("aligned"), 0)), torch.zeros(1, 8, 8, 1), Job())
    assert run.history.picture(0).shape == (1, 8, 8, 3)


def test_a_taken_attempt_lapses_once_another_picture_has_its_place(tmp_path):
    def chosen(taken_picture):
        tag = tag_of(("digest", "", 0))
        choices = read_choices(json.dumps({"take": {tag: 1}, "seen": {tag: taken_picture}}))
        run = Run(Task(Plan("edit", ("a", "b")), 0), store=ImageStore(tmp_path))
        (run,) = with_choices([run], ["digest"], choices)
        run = start(run, torch.zeros(1, 8, 8, 3), Job())
        for shade in (0.5, 1.0):
            run = step(run, torch.full((1, 8, 8, 3), shade), Job())
        return run.history.best

    assert (chosen(digest_of(torch.full((1, 8, 8, 3), 0.5))[:10]), chosen("0123456789")) == (1, 2)


@pytest.mark.parametrize(
    "path", ["runs/" + "0" * 32, "pictures/" + "0" * 64, "pictures/..%2F..%2Fserver.log"]
)
def test_the_routes_reach_nothing_but_runs(server, path):
    with pytest.raises(PromptError, match="404"):
        server.fetch(f"/grape_moce/{path}")
