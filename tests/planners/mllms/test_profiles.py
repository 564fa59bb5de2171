import pytest

from grape_moce.planners.mllms.profiles import BUILT_IN, find_profile, profile_names, read_key


def load_profiles(file):
    return {name: find_profile(name, file) for name in profile_names(file)}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "profiles.yaml"


def test_a_key_in_the_environment_is_all_the_set_up(file, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", " sk-1\n")
    assert load_profiles(file) == BUILT_IN
    assert read_key(find_profile("openai", file), file) == "sk-1"
    assert read_key(find_profile("ollama", file), file) == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_spelling_and_encoding_do_not_matter(file, encoding):
    file.write_bytes(
        "# mine\r\nversion: 1\r\nOpenAI:\r\n  Key: sk-2\r\n  Max-Calls: '5'\r\n".encode(encoding)
    )
    profile = find_profile("openai", file)
    assert (read_key(profile, file), profile.max_calls) == ("sk-2", 5)


def test_a_services_key_does_not_follow_its_quirks_to_another_host(file, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-1")
    file.write_text("proxy: {like: openai, base_url: 'https://example.com/v1'}")
    profile = find_profile("proxy", file)
    assert (profile.token_parameter, read_key(profile, file)) == ("max_completion_tokens", "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("openai: sk-secret", "must list profile names"),
        ("openai: {sk-secret: 1}", "unknown setting"),
        ("openai: {base_url: 'http://example.com'}", "fixed address"),
        ("openai: {deadline: sk-secret}", "must be a number"),
        ("mine: {base_url: 'http://me:sk-secret@example.com'}", "no key in it"),
        ("version: 2", "newer format"),
    ],
)
def test_a_mistake_is_named_and_never_quoted(file, text, cause):
    file.write_text(text)
    with pytest.raises(ValueError, match=cause) as caught:
        load_profiles(file)
    assert "sk-secret" not in str(caught.value)


def test_values_stay_as_they_were_typed(file):
    file.write_text("openai:\n  model: 3.10\n  key: 012345670\n  models:\n  max_calls: 1_000")
    profile = find_profile("openai", file)
    assert (profile.model, profile.models, profile.max_calls) == ("3.10", (), 1000)
    assert read_key(profile, file) == "012345670"


def test_a_file_in_another_encoding_is_named(file):
    file.write_bytes("# café\nopenai: {}".encode("cp1252"))
    with pytest.raises(ValueError, match=r"profiles\.yaml is not UTF-8"):
        load_profiles(file)


def test_a_file_in_the_first_releases_form_opens(file):
    file.write_text(
        "openai:\n  key: sk-3\n  max_calls: 50\n  models: [gpt-6-luna]\n\n"
        "older-llama:\n  like: llama.cpp\n  base_url: http://localhost:8080/v1\n"
    )
    hosted, local = find_profile("openai", file), find_profile("older-llama", file)
    assert (read_key(hosted, file), hosted.max_calls, [*hosted.models]) == (
        "sk-3",
        50,
        ["gpt-6-luna"],
    )
    assert local.base_url == "http://localhost:8080/v1"
