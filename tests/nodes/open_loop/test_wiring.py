"""A loop that is wired wrongly gives the right picture, or an error that names the fix."""

import json
import re

import pytest

from grape_moce.evaluation.client import PromptError
from helpers import Loop, fails, fresh, hosted, picture, seen, value, values
from service import error, says

NAMES_A_FIX = re.compile(r"Connect|Required input is missing|Give each|Move it")


class FullLoop(Loop):
    """As the templates have it: Keep Unchanged, a second branch, and a picture outside."""

    def __init__(self, steps="Brighten it\nLighten it\nMake it paler"):
        super().__init__(steps, regenerates=True)
        self.other = picture(self.graph, 16, 16)
        self.prompt = self.graph.add("PrimitiveString", value="a cup")
        step = {"source": self.start[1], "instruction": self.start[2]}
        self.keep = self.graph.add("GraPEKeepUnchanged", edited=self.edit, **step)
        self.wire(self.end, image=self.keep[0])
        self.label = self.watch(self.end)

    def bypass(self, node, **passes):
        """As the page does: a reader gets the first input of its type, or else no wire."""
        inputs = self.graph.nodes.pop(node.id)["inputs"]
        through = {slot: inputs[name] for name, slots in passes.items() for slot in slots}
        for reader in (other["inputs"] for other in self.graph.nodes.values()):
            for name, link in list(reader.items()):
                if isinstance(link, list) and link[0] == node.id:
                    del reader[name]
                    reader |= {name: through[link[1]]} if link[1] in through else {}

    def outcome(self, server):
        try:
            server.run(self.graph.nodes)
        except PromptError as refusal:
            return str(refusal)
        (image,) = seen(server, self.label)
        return image["means"][0]


@pytest.mark.parametrize(
    ("part", "passes", "expected"),
    [
        ("start", {"image": [1], "seed": [3, 4]}, "Required input is missing: loop"),
        ("edit", {"image": [0]}, 0),
        ("keep", {"source": [0]}, r"Brighten \(#4\) makes never reaches .* Connect it"),
        ("draw", {"image": [0]}, 0.3),
        ("end", {"image": [0, 1]}, "has no End node, or it is bypassed. Connect"),
    ],
)
def test_bypassing(server, part, passes, expected):
    loop = FullLoop()
    loop.bypass(getattr(loop, part), **passes)
    got = loop.outcome(server)
    assert re.search(expected, got) if isinstance(expected, str) else got == expected


def moves():
    pictures = [("image", 0), ("other", 0), ("start", 1), ("edit", 0), ("keep", 0), ("draw", 0)]
    texts = [("prompt", 0), ("start", 5)]
    # No wire may close a circle.
    sockets = {
        ("edit", "image"): [p for p in pictures if p[0] not in ("edit", "keep")],
        ("keep", "source"): [p for p in pictures if p[0] != "keep"],
        ("keep", "edited"): [p for p in pictures if p[0] != "keep"],
        ("end", "image"): pictures,
        ("end", "regenerated"): pictures,
        ("edit", "text"): texts,
        ("keep", "instruction"): texts,
        ("edit", "seed"): [("start", 4)],
        ("draw", "text"): [("start", 2), ("prompt", 0)],
    }
    return [(*socket, *source) for socket, sources in sockets.items() for source in sources]


@pytest.mark.parametrize(("part", "socket", "source", "output"), moves())
def test_moving_a_wire(server, part, socket, source, output):
    loop = FullLoop()
    loop.wire(getattr(loop, part), **{socket: getattr(loop, source)[output]})
    got = loop.outcome(server)
    if isinstance(got, str):
        assert NAMES_A_FIX.search(got)
        assert seen(server, loop.edits) == seen(server, loop.draws) == []
    else:
        assert got == 0.3
        assert [edit["text"] for edit in seen(server, loop.edits)] == [
            "Brighten it",
            "Lighten it",
            "Make it paler",
        ]


def test_a_bypassed_editor_passes_the_picture_and_claims_no_edit(server):
    loop = Loop()
    loop.wire(loop.end, image=loop.start[1])
    del loop.graph.nodes[loop.edit.id]["inputs"]["text"]
    image, (report,) = loop.run(server)
    assert (image["means"], len(report["attempts"])) == ([0], 1)
    assert "no edit was made" in report["stopped_because"]


def test_a_filter_runs_and_the_report_says_that_no_step_was_followed(server):
    loop = Loop("a")
    del loop.graph.nodes[loop.edit.id]["inputs"]["text"]
    loop.wire(loop.end, image=loop.graph.add("ImageInvert", image=loop.start[1])[0])
    image, (report,) = loop.run(server)
    assert image["means"] == [1]
    assert "instruction output reaches no editor" in report["stopped_because"]


def test_a_step_that_changes_nothing_is_not_claimed(server):
    loop = Loop()
    unblended = {"blend_factor": 0.0, "blend_mode": "normal"}
    idle = loop.graph.add("ImageBlend", image1=loop.start[1], image2=loop.edit, **unblended)
    loop.wire(loop.end, image=idle[0])
    _, (report,) = loop.run(server)
    assert "changed nothing: 1, 2, 3" in report["stopped_because"]


def test_one_step_may_edit_the_original_directly(server):
    loop = Loop("a")
    loop.wire(loop.edit, image=loop.image[0])
    assert loop.run(server)[0]["means"] == [0.1]


def test_wiring_is_checked_before_anything_is_drawn_or_asked(server, service):
    loop, drawn = Loop(), fresh()
    first = loop.graph.add("Brighten", label=drawn, image=loop.image)
    mllm = hosted(server, loop.graph, service)
    plan = loop.graph.add("GraPEPlan", image=first, prompt="p", mllm=mllm, style="naive")
    loop.wire(loop.start, image=first[0], plan=plan[0])
    loop.wire(loop.edit, image=first[0])
    loop.watch(first)
    fails(server, loop.graph, loop.end, "steps would be lost")
    assert seen(server, drawn) == service.requests == []


def test_a_wrong_wire_is_noticed_after_a_good_run_and_so_is_a_new_preview(server):
    loop = Loop()
    loop.run(server)
    preview = loop.watch(loop.edit)
    loop.run(server)
    assert len(seen(server, preview)) == 3
    loop.graph.nodes = {i: n for i, n in loop.graph.nodes.items() if int(i) < int(loop.end.id)}
    fails(server, loop.graph, loop.edit, "has no End node")


def test_nodes_that_could_never_run_are_named(server):
    fails(server, (loop := Loop()).graph, loop.edit, "feeds no output that is being run")
    loop = Loop()
    beside = loop.graph.add("ImageBatch", image1=loop.start[1], image2=loop.end)
    fails(server, loop.graph, beside, "comes after the loop, but its image1 input")
    loop = Loop(regenerates=True)
    loop.watch(loop.graph.add("ImageBatch", image1=loop.edit, image2=loop.draw))
    fails(server, loop.graph, loop.end, "Give each a preview of its own")


def test_running_only_a_preview_inside_the_loop_is_explained(server):
    loop = Loop()
    loop.watch(loop.end), loop.watch(loop.edit)
    body = {"prompt": loop.graph.nodes, "partial_execution_targets": [str(len(loop.graph.nodes))]}
    with pytest.raises(PromptError, match="and run that too"):
        server.wait(json.loads(server.fetch("/prompt", body))["prompt_id"])


def test_one_of_the_hosts_own_loops_in_the_body_is_refused(server):
    loop = Loop()
    loop.graph.nodes[loop.edit.id]["_loop_body"] = []
    fails(server, loop.graph, loop.end, "a loop of ComfyUI's own")


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("nan", "NaN"),
        ("infinite", "infinite"),
        ("none", "nothing"),
        ("latent", "no image"),
        ("blocked", "blocked it"),
        ("loudly blocked", "blocked it"),
    ],
)
def test_a_step_without_a_picture_is_named(server, how, cause):
    loop = Loop("a\nb\nc\nd\nAdd a cup\nf")
    spoilt = loop.graph.add("Spoil", image=loop.edit, step=loop.start[4], at=5, how=how)
    loop.wire(loop.end, image=spoilt[0])
    fails(server, loop.graph, loop.end, rf"Step 5 \(Add a cup\) gave .*{cause}")
    assert len(seen(server, loop.edits)) == 5


def test_nan_is_named_on_its_way_into_keep_unchanged_too(server):
    loop = FullLoop()
    spoilt = loop.graph.add("Spoil", image=loop.edit, step=loop.start[4], at=2, how="nan")
    loop.wire(loop.keep, edited=spoilt[0])
    assert re.search(r"Step 2 \(Lighten it\).*NaN", loop.outcome(server))


def test_a_loop_that_was_cut_short_is_a_failure_and_is_tried_again(server, service):
    service.script, loop = [says("1. no"), error(402, "no credit")], Loop()
    checklist = loop.graph.add("GraPEChecklist", text="A cup?", source="typed")
    loop.wire(loop.start, checker=hosted(server, loop.graph, service)[0], checklist=checklist[0])
    report = json.loads(value(server, loop.graph, loop.end[2]))
    assert report["failed"]
    assert "out of credit" in report["images"][0]["error"]
    service.script = [says("1. yes")]
    assert not json.loads(value(server, loop.graph, loop.end[2]))["failed"]
    asked = len(service.requests)
    loop.run(server)
    assert len(service.requests) == asked


@pytest.mark.parametrize("seed", [-1, -(2**63), 2**64 - 1, 2**64, -(10**30)])
def test_any_integer_is_a_seed(server, seed):
    loop = Loop("a")
    loop.wire(loop.start, seed=seed)
    assert loop.run(server)[0]["means"] == [0.1]


def test_an_encoder_gets_brackets_as_text_and_other_editors_get_the_instruction_itself(server):
    loop, encoded = Loop("Make the cup (on the left) red"), fresh()
    longer = loop.graph.add("StringConcatenate", string_a=loop.start[2], string_b="!", delimiter="")
    loop.wire(loop.edit, model=loop.graph.add("NoteText", label=encoded, text=longer)[0])
    values(server, loop.graph, image=loop.end)
    assert seen(server, encoded) == [r"Make the cup \(on the left\) red!"]
    assert seen(server, loop.edits)[0]["text"] == "Make the cup (on the left) red"
