"""A key is planted in each wrong place and each echo, and then looked for everywhere."""

import html
import json
import pickle
from contextlib import suppress
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grape_moce.common.secrecy import Secret, looks_like_key, scrubber
from grape_moce.demo.show import lasting_folders
from grape_moce.evaluation.client import PromptError
from grape_moce.scripts.harness.graph import Graph
from helpers import command, fails, fresh, picture, start_server, write_profiles
from service import error, raw, says

PLANTED = "sk-Zq7Xw2Lp/Vn4Rt8Ym+Kd5Hs9Bc3Jf6Gu1"
SPELLINGS = {
    "as it is": str,
    "slashes escaped": lambda key: key.replace("/", r"\/"),
    "escaped twice": lambda key: key.replace("/", r"\\\/"),
    "in code points": lambda key: "".join(f"\\u{ord(c):04x}" for c in key),
    "in an address": lambda key: quote(key, safe=""),
    "in entities": lambda key: "".join(f"&#{ord(c)};" for c in key),
    "cut short": lambda key: key[:19] + "...",
    "its tail": lambda key: "..." + key[-15:],
    "in capitals": str.upper,
}


def shows(text, key):
    plain = html.unescape(text).replace("\\", "").lower()
    return any(key[start : start + 8].lower() in plain for start in range(3, len(key) - 7))


@given(
    st.from_regex(r"sk-([a-z]{2,5}[0-9/+]){6,12}", fullmatch=True),
    st.sampled_from(list(SPELLINGS.values())),
    st.sampled_from(["Bad key: {}.", "key={}&x=1", '{{"sent": "Bearer {}"}}']),
)
def test_every_echo_is_scrubbed(key, spelling, form):
    scrubbed = scrubber([Secret(key)])(form.format(spelling(key)))
    assert "[key]" in scrubbed
    assert not shows(scrubbed, key)


def test_a_placeholder_key_hides_no_ordinary_word():
    scrub = scrubber([Secret("sk-no-key-required"), Secret("none")])
    assert scrub("none is required") == "none is required"


def test_a_secret_cannot_be_printed_or_serialised():
    secret = Secret(PLANTED)
    assert f"{secret} {secret!r} {[secret]}" == "[key] [key] [[key]]"
    with pytest.raises((AttributeError, pickle.PicklingError)):
        pickle.dumps(secret)


@pytest.mark.parametrize(
    "name",
    [
        "Qwen/Qwen3-VL-235B-A22B-Instruct-FP8",
        "ft:gpt-4o-2024-08-06:acme:mask-detectors:9abCDef1",
        "hf.co/unsloth/gemma-3-4b-it-GGUF:Q4_K_M",
        "/models/snapshots/0cfaf48183f594c314753d30a4c4974bc75f3ccb",
    ],
)
def test_a_models_name_is_not_taken_for_a_key(name):
    assert not looks_like_key(name)


def workflow(profile, model=""):
    """Its picture is saved whatever becomes of the plan."""
    graph = Graph()
    mllm = graph.add("GraPEApiMLLM", profile=profile, model=model)
    prompt, image = graph.add("PrimitiveString", "prompt", value="a cup"), picture(graph)
    graph.add("SaveImage", images=image, filename_prefix=fresh())
    plan = graph.add("GraPEPlan", image=image, prompt=prompt, mllm=mllm, style="naive")
    edited = graph.add("Brighten", label=fresh(), image=image, text=plan[3])
    graph.add("SaveImage", "after", images=edited, filename_prefix=fresh())
    graph.add("PreviewAny", source=plan[3])
    return graph


def test_a_planted_key_is_found_nowhere(server, service, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompts.txt").write_text("a cup")
    answers, usual = [], {"base_url": service.url, "model": "m"}

    def attempt(profiles, *node):
        write_profiles(server, **profiles)
        graph, folder = workflow(*node), f"runs/{fresh()}"
        with suppress(PromptError):
            answers.append(
                server.fetch(
                    "/prompt",
                    {
                        "prompt": graph.nodes,
                        "extra_data": {"extra_pnginfo": {"workflow": graph.nodes}},
                    },
                )
            )
            server.wait(json.loads(answers[-1])["prompt_id"])
        (tmp_path / "workflow.json").write_text(json.dumps(graph.nodes))
        flags = "--prompts=prompts.txt", f"--server={server.url}", f"--output={folder}"
        answers.append(command("run", "workflow.json", *flags))
        answers.append(command("report", folder, f"--output={folder}/report.html"))
        answers.append(server.fetch("/object_info/GraPEApiMLLM"))

    service.script = [error(404, f"Nothing for {PLANTED[:3]}")]
    for setting in (
        "key_env",
        "model",
        "models",
        "like",
        "base_url",
        "omit",
        "reasoning_effort",
        "deadline",
    ):
        attempt({"mine": {**usual, setting: PLANTED}}, "mine")
    attempt({"mine": {**usual, PLANTED: "1"}}, "mine")
    attempt({PLANTED: usual}, "mine")
    attempt({"mine": usual}, PLANTED)
    attempt({"mine": usual}, "mine", PLANTED)
    assert service.requests == []
    for spelling in SPELLINGS.values():
        echo = spelling(PLANTED)
        for reply in (
            raw(400, f'{{"error": "Bad key {echo}"}}'),
            says(f"Feedback:\n- Write {echo}"),
        ):
            service.script = [reply]
            attempt({(name := fresh()): {**usual, "key": PLANTED}}, name)
    service.script = [raw(403, f"<html>Denied: {PLANTED}</html>")]
    attempt({"mine": {**usual, "headers": {"X-Api-Key": PLANTED}}}, "mine")

    files = [
        *tmp_path.glob("runs/**/*.*"),
        *server.folder.glob("output/*.png"),
        *server.folder.glob("temp/*.png"),
    ]
    places = {str(file): file.read_bytes().decode("latin-1") for file in files}
    places |= {"log": server.log, "history": server.fetch("/history").decode()}
    places |= {"answers": str(answers), "terminal": str(capfd.readouterr())}
    assert {name.rpartition(".")[2] for name in places} >= {"png", "jsonl", "html", "csv"}
    assert "[key]" in places["history"]
    assert [name for name, text in places.items() if shows(text, PLANTED)] == []


def test_a_key_of_no_known_form_is_not_repeated_from_key_env(server, service):
    odd = "4f9c1d7e2b8a60354f9c1d7e2b8a6035"
    write_profiles(server, mine={"base_url": service.url, "model": "m", "key_env": odd})
    graph = workflow("mine")
    assert odd not in fails(
        server, graph, [graph.titled("prompt"), 0], "a name, not the key itself"
    )


def test_the_demos_server_serves_no_profile(tmp_path):
    (file := tmp_path / "kept" / "__grape_moce" / "profiles.yaml").parent.mkdir(parents=True)
    file.write_text(f"mine: {{base_url: 'http://127.0.0.1:1', key: {PLANTED}}}")
    with start_server(tmp_path / "server", lasting_folders(tmp_path / "kept")) as demo:
        assert b'"mine"' in demo.fetch("/object_info/GraPEApiMLLM")
        for folder in ("__grape_moce", "../__grape_moce"):
            with pytest.raises(PromptError):
                demo.image({"filename": "profiles.yaml", "subfolder": folder, "type": "output"})
