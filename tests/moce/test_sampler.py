import json
import runpy
from types import SimpleNamespace

import pytest
import torch
from comfy.samplers import KSampler
from comfy_extras.nodes_pag import PerturbedAttentionGuidance

from grape_moce.demo import graphs
from grape_moce.moce.guider import StagedGuider
from grape_moce.moce.sampling import StagedSampler, schedule
from grape_moce.scripts.harness.graph import Graph
from helpers import DATA, fails, fresh, picture, seen, value, values

tiny = SimpleNamespace(**runpy.run_path(DATA.parent / "support" / "stubs" / "tiny.py"))


class Bench:
    def __init__(self, kind="eps", batch=1, masked=0, lora=0, **settings):
        self.graph, self.calls, self.looks = Graph(), fresh(), fresh()
        self.model = self.graph.add("TinyModel", kind=kind, label=self.calls, lora=lora)
        self.inputs = {
            "model": self.model,
            "seed": 3,
            "steps": 8,
            "cfg": 3.0,
            "denoise": 1.0,
            "sampler_name": "euler",
            "scheduler": "normal",
            "positive": self.text("whole"),
            "negative": self.text(""),
            "latent_image": self.graph.add("TinyLatent", batch=batch, masked=masked),
            **settings,
        }

    def text(self, text, model=None):
        return self.graph.add("CLIPTextEncode", clip=(model or self.model)[1], text=text)

    def plain(self, **changes):
        return self.graph.add("KSampler", **self.inputs | changes)

    def staged(self, **changes):
        own = {"first": self.text("first"), "search": "off", "switch_step": 3}
        return self.graph.add("MoCESampler", **self.inputs | own | changes)

    def searching(self, search="binary", **changes):
        judge = {
            "concepts": self.graph.add("MoCEConcepts", prompt="whole", first="a", second="b"),
            "scorer": self.graph.add("TinyScorer", label=self.looks),
        }
        return self.staged(search=search, vae=self.model[2], **judge, **changes)

    def second(self, **settings):
        model = self.graph.add("TinyModel", **{"kind": "eps", "width": 24, **settings})
        texts = {
            "second_positive": self.text("whole", model),
            "second_negative": self.text("", model),
        }
        return {"second_model": model, **texts}

    def same(self, server, one, other):
        got = values(server, self.graph, one=one, other=other)
        return got["one"] == got["other"]


@pytest.mark.parametrize("name", KSampler.SAMPLERS)
def test_one_prompt_in_both_stages_equals_ksampler_bit_for_bit(server, name):
    bench = Bench(sampler_name=name)
    first = bench.inputs["positive"]
    assert bench.same(server, bench.plain(), bench.staged(first=first))


@pytest.mark.parametrize("search", ["binary", "fast"])
@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "v"},
        {"kind": "flow"},
        {"batch": 3},
        {"masked": 1},
        {"denoise": 0.6},
        {"lora": 1},
        {"cfg": 1.0},
    ],
    ids=str,
)
def test_a_search_works_wherever_ksampler_does(server, settings, search):
    bench = Bench(sampler_name="dpmpp_2m_sde", **settings)
    assert bench.same(
        server, bench.plain(), bench.searching(search, first=bench.inputs["positive"])
    )


def test_a_controlnet_acts_on_both_stages(server):
    bench = Bench()
    texts = {name: bench.inputs[name] for name in ("positive", "negative")}
    span = {"strength": 1.0, "start_percent": 0.0, "end_percent": 1.0}
    control = bench.graph.add(
        "ControlNetApplyAdvanced",
        **texts,
        control_net=bench.model[3],
        image=picture(bench.graph),
        **span,
    )
    texts = {"positive": control[0], "negative": control[1]}
    assert bench.same(server, bench.plain(**texts), bench.searching(first=control[0], **texts))
    assert not bench.same(server, bench.plain(**texts), bench.plain())


def test_the_switch_is_a_count_of_steps(server):
    bench = Bench()
    assert bench.same(server, bench.staged(switch_step=0), bench.plain())
    drawn = values(server, bench.graph, **{f"k{k}": bench.staged(switch_step=k) for k in range(8)})
    assert len(set(map(repr, drawn.values()))) == 8


@pytest.mark.parametrize(
    "name",
    [
        "euler",
        "euler_ancestral",
        "dpmpp_2m",
        "dpmpp_2m_sde",
        "dpmpp_sde",
        "heun",
        "uni_pc",
        "euler_cfg_pp",
        "lcm",
    ],
)
def test_probes_replay_stage_one_and_equal_an_uncached_run(server, name):
    bench = Bench(sampler_name=name, steps=20)
    report = json.loads(value(server, bench.graph, bench.searching()[3]))
    tried = [probe["switch"][0] for probe in report["searches"][0]["probes"]]
    calls, looks = list(seen(server, bench.calls)), seen(server, bench.looks)
    each = round(report["plain_model_calls"] / 20)
    assert len(calls) == report["model_calls"]
    assert len(calls) <= each * (max(tried) + sum(20 - step for step in tried))
    assert calls.count(calls[0]) == 1
    last = bench.graph.add(
        "VAEDecode", samples=bench.staged(switch_step=tried[-1]), vae=bench.model[2]
    )
    assert value(server, bench.graph, last)["hashes"] == looks[-1]["hashes"]


def test_a_second_model_of_another_width_draws_stage_two(server):
    bench, late = Bench(), fresh()
    value(server, bench.graph, bench.staged(**(second := bench.second(label=late))))
    early_steps, late_steps = seen(server, bench.calls), seen(server, late)
    assert (len(early_steps), len(late_steps)) == (3, 5)
    assert min(early_steps) > max(late_steps)
    alone = bench.plain(**{name.removeprefix("second_"): link for name, link in second.items()})
    assert bench.same(server, bench.staged(switch_step=0, **second), alone)
    step = value(server, bench.graph, (found := bench.searching(**second))[2])
    assert bench.same(server, found, bench.staged(switch_step=step, **second))


def test_a_searchs_plain_candidate_is_drawn_by_the_first_model(server):
    bench = Bench()
    assert bench.same(server, bench.searching("fast", **bench.second()), bench.plain())


def test_sigmas_and_the_guider_draw_what_the_sampler_does(server):
    bench = Bench(sampler_name="dpmpp_2m")
    graph, middle = bench.graph, {"middle": bench.text("middle"), "third_step": 5}
    sigmas = graph.add(
        "BasicScheduler", model=bench.model, scheduler="normal", steps=8, denoise=1.0
    )
    shared = {name: bench.inputs[name] for name in ("model", "positive", "negative", "cfg")}
    custom = graph.add(
        "SamplerCustomAdvanced",
        noise=graph.add("RandomNoise", noise_seed=3),
        guider=graph.add(
            "MoCEGuider", **shared, first=bench.text("first"), switch_step=3, **middle
        ),
        sampler=graph.add("KSamplerSelect", sampler_name="dpmpp_2m"),
        sigmas=sigmas,
        latent_image=bench.inputs["latent_image"],
    )
    assert bench.same(server, custom, bench.staged(steps=99, sigmas=sigmas, **middle))
    assert not bench.same(server, custom, bench.staged())


def test_bad_wiring_is_named(server):
    for change, cause in [
        (lambda b: {"search": "binary"}, "Connect vae, scorer, concepts"),
        (lambda b: {"second_model": b.model}, "Connect second_positive and second_negative"),
        (lambda b: b.second(kind="flow"), "second_model is a flow model"),
        (lambda b: {"middle": b.text("m"), "third_step": 1}, "comes before switch_step"),
    ]:
        bench = Bench()
        fails(server, bench.graph, bench.staged(**change(bench)), cause)


def miniature(**changes):
    graph = graphs.moce(exact=True)
    found = {node["class_type"]: node_id for node_id, node in graph.nodes.items()}
    graph.nodes[found["EmptyLatentImage"]]["inputs"]["batch_size"] = 8
    graph.nodes[found["MoCESampler"]]["inputs"] |= changes
    return graph, found


@pytest.mark.parametrize("search", ["binary", "fast"])
def test_a_blind_spot_is_rescued_with_a_step_for_each_image(server, search):
    graph, found = miniature(search=search, per_image=True)
    score = [found["GraPEScoreImage"], 3]
    got = values(server, graph, report=[found["MoCESampler"], 3], full_mark=score)
    searches = json.loads(got["report"])["searches"]
    assert (len(searches), got["full_mark"]) == (8, 1)
    assert search == "binary" or len({tuple(own["chosen"]) for own in searches}) > 1
    graph, _ = miniature(search="off", switch_step=0)
    assert value(server, graph, score) <= 0.25


def with_area(bench, text):
    whole, part = bench.text(text), bench.text("a corner")
    place = {"width": 0.5, "height": 0.5, "x": 0.0, "y": 0.0, "strength": 1.0}
    area = bench.graph.add("ConditioningSetAreaPercentage", conditioning=part, **place)
    return bench.graph.add("ConditioningCombine", conditioning_1=whole, conditioning_2=area)


def test_an_area_acts_in_its_own_stage_alone(server):
    bench = Bench()
    assert bench.same(
        server, bench.staged(first=with_area(bench, "first"), switch_step=0), bench.plain()
    )
    regional = with_area(bench, "whole")
    assert bench.same(
        server, bench.staged(first=regional, positive=regional), bench.plain(positive=regional)
    )
    assert not bench.same(server, bench.staged(first=with_area(bench, "first")), bench.staged())


PATCHES = {
    "EasyCache": lambda b: {
        "model": b.graph.add(
            "EasyCache",
            model=b.model,
            reuse_threshold=3.0,
            start_percent=0.1,
            end_percent=1.0,
            verbose=False,
        )
    },
    "random numbers": lambda b: {"model": b.graph.add("NoisyPatch", model=b.model)},
    "keyframes": lambda b: {"first": b.graph.add("Keyframed", conditioning=b.text("first"))},
}


@pytest.mark.parametrize("patch", PATCHES)
def test_under_a_patch_with_state_a_probe_is_the_fixed_run(server, patch):
    bench = Bench(steps=20)
    patched = PATCHES[patch](bench)
    report = json.loads(value(server, bench.graph, bench.searching(**patched).output("report")))
    *_, last = (probe["switch"][0] for probe in report["searches"][0]["probes"])
    fixed = bench.graph.add(
        "VAEDecode", samples=bench.staged(switch_step=last, **patched), vae=bench.model[2]
    )
    assert seen(server, bench.looks)[-1]["hashes"] == value(server, bench.graph, fixed)["hashes"]


def test_with_pag_each_image_is_guided_at_its_own_stage():
    def drawn(*switches):
        model = tiny.model("eps", 16, 0, lambda timestep: None)
        (guided,) = PerturbedAttentionGuidance.execute(model, 3.0).args
        first, whole, empty = (
            tiny.TextEncoder(16).encode_from_tokens_scheduled(n) for n in range(3)
        )
        guider, sigmas = (
            StagedGuider(guided, [first], whole, empty, 3.0),
            schedule(model, 8, "euler", "normal", 1.0),
        )
        return StagedSampler(guider, {"samples": torch.zeros(2, 4, 8, 8)}, 0, "euler", sigmas).draw(
            switches
        )

    with torch.inference_mode():
        assert torch.equal(drawn((6,), (1,)), torch.stack([drawn((6,))[0], drawn((1,))[1]]))


def test_a_switch_past_the_end_is_an_error_only_where_it_is_used(server):
    for change, name in [
        ({"switch_step": 8}, "switch_step is 8"),
        ({"middle": True}, "third_step is 10"),
    ]:
        bench = Bench()
        inputs = {key: bench.text("m") if own is True else own for key, own in change.items()}
        fails(server, bench.graph, bench.staged(**inputs), f"{name}, but there are only 8 steps")
    bench = Bench()
    assert bench.same(server, bench.staged(third_step=99), bench.staged())
    assert value(server, bench.graph, bench.searching(switch_step=99, middle=bench.text("m")))


@pytest.mark.parametrize(
    "name", ["euler", "euler_ancestral", "res_multistep", "heun", "dpmpp_2m_sde", "uni_pc"]
)
def test_a_short_search_that_never_passes_costs_under_two_and_a_quarter_and_says_so(server, name):
    bench = Bench(sampler_name=name)
    found = bench.searching("fast", latest=0.65)
    got = values(
        server, bench.graph, report=found.output("report"), verdict=found.output("verdict")
    )
    report = json.loads(got["report"])
    assert len(seen(server, bench.calls)) <= 2.25 * 8 * round(report["plain_model_calls"] / 8)
    assert (report["images"][0]["verdict"], "✗ It lacks a:" in got["verdict"]) == (
        "failed",
        True,
    )
    assert bench.same(server, found, bench.plain())
