from types import SimpleNamespace
from unittest.mock import MagicMock, Mock, patch

import pytest
import torch
from comfy import sd, sd1_clip
from PIL import Image

from grape_moce.common.job import Job
from grape_moce.common.mllm import Message, Question, Sampling
from grape_moce.common.pixels.pictures import to_tensor
from grape_moce.planners.mllms import host_logits
from grape_moce.planners.mllms.answering import OverflowedError
from grape_moce.planners.mllms.from_clip import ClipMLLM
from grape_moce.planners.mllms.host_logits import ChangedHostError, HostLogits, token_rows

can_generate = pytest.mark.skipif(not hasattr(sd.CLIP, "generate"), reason="no Generate Text node")


def clip_with(tokenizer):
    """The host's real tokenizer, before a network that only records its calls."""
    clip = Mock(sd.CLIP)
    clip.cond_stage_model = SimpleNamespace(clip_name="the_name", generate=None)
    clip.tokenize.side_effect = lambda text, **given: tokenizer.tokenize_with_weights(text, **given)
    clip.generate.return_value, clip.decode.return_value = [1, 2], "a reply"
    return clip


def plain(thing):
    if isinstance(thing, dict):
        return {name: plain(part) for name, part in thing.items()}
    if isinstance(thing, list | tuple):
        return list(map(plain, thing))
    return thing.tolist() if isinstance(thing, torch.Tensor) else thing


@can_generate
@pytest.mark.parametrize("temperature", [0.0, 0.7])
def test_it_makes_the_same_calls_as_generate_text(temperature):
    from comfy.text_encoders.qwen3vl import tokenizer
    from comfy_extras.nodes_textgen import TextGenerate

    ours, stock = (clip_with(tokenizer()()) for _ in range(2))
    image, mode = Image.new("RGB", (256, 256), "red"), {"sampling_mode": "off"}
    if temperature:
        (modes,) = [i for i in TextGenerate.define_schema().inputs if i.id == "sampling_mode"]
        defaults = {i.id: i.default for i in modes.options[0].inputs}
        mode = {**defaults, "sampling_mode": "on", "temperature": temperature, "seed": 5}
    mllm = ClipMLLM(ours, Sampling(temperature, 64, 5))
    ours.reset_mock()
    assert mllm.reply([Message("user", "What is it?", image)], Job()) == "a reply"
    TextGenerate.execute(stock, "What is it?", 64, mode, image=to_tensor(image))
    assert len(ours.mock_calls) == 3
    assert plain(ours.mock_calls) == plain(stock.mock_calls)


def qwen():
    from comfy.text_encoders.qwen3vl import tokenizer

    clip = clip_with(tokenizer()())
    clip.cond_stage_model.clip_name = "qwen3vl_4b"
    return clip, tokenizer()()


@can_generate
def test_qwen_instruct_gets_no_think_block_and_writes_as_its_makers_advise():
    clip, tokenizer = qwen()
    ClipMLLM(clip, Sampling(0.0, 64, 5)).reply([Message("user", "Hello, embedding:bad")], Job())
    (tokens,), settings = clip.generate.call_args
    text = getattr(tokenizer, tokenizer.clip).tokenizer.decode(
        [own for own, _ in token_rows(tokens)[0]]
    )
    assert text.endswith("assistant\n")
    assert (
        settings.items() >= {"do_sample": True, "temperature": 0.7, "top_k": 20, "seed": 5}.items()
    )


@can_generate
def test_the_hosts_queues_are_cleaned_after_every_reply(monkeypatch):
    monkeypatch.setattr("comfy.model_prefetch.cleanup_prefetch_queues", clean_up := Mock())
    mllm = ClipMLLM(qwen()[0], Sampling())
    for _ in range(2):
        mllm.reply([Message("user", "Hello")], Job())
    assert clean_up.call_count == 2


@can_generate
def test_probabilities_that_fail_their_check_are_given_up_for_words():
    (clip, _), said = qwen(), []
    clip.decode.return_value = "1. yes"
    mllm = ClipMLLM(clip, Sampling())
    vars(mllm)["_logits"] = MagicMock(answer=Mock(side_effect=ChangedHostError("they differ")))
    answers = mllm.answer(Image.new("RGB", (32, 32)), [Question("Is it?")], Job(say=said.append))
    assert answers == [{"yes": 1.0}]
    assert "(they differ). The judge answers in words." in said[0]


@can_generate
def test_a_clip_that_cannot_see_is_refused_by_name():
    with pytest.raises(ValueError, match="'the_name' can't see"):
        ClipMLLM(clip_with(sd1_clip.SD1Tokenizer()), Sampling())


def seeing(text_tokens, **flags):
    row = [({"type": "image"}, 1.0), *((token, 1.0) for token in text_tokens)]
    return clip_with(SimpleNamespace(tokenize_with_weights=lambda *_, **__: {"t": [row], **flags}))


@can_generate
def test_a_flag_among_the_tokens_is_not_counted_as_a_row():
    mllm, job = ClipMLLM(seeing([5, 6, 7, 8], keep_vision=True), Sampling()), Job()
    assert (mllm.reply([Message("user", "Hello")], job), job.calls) == ("a reply", [(5, 2)])


@can_generate
def test_a_clip_that_pads_for_a_generator_is_refused_by_name():
    with pytest.raises(ValueError, match="'the_name' pads its text"):
        ClipMLLM(seeing([5, 6, 0, 0, 0, 0]), Sampling())


def test_a_clip_that_cannot_generate_is_refused_by_name():
    clip = Mock(sd.CLIP, cond_stage_model=sd1_clip.SD1ClipModel(device="meta"))
    with pytest.raises(ValueError, match=r"can't generate text.*\(l\)|'l' can't generate"):
        ClipMLLM(clip, Sampling())


def test_half_precision_that_overflows_is_given_up_for_full():
    logits, tried = HostLogits.__new__(HostLogits), []
    logits._has_overflowed = False

    def answer(*given):
        tried.append(logits._dtype(torch.device("cpu")))
        if not logits._has_overflowed:
            raise OverflowedError
        return [{"yes": 1.0}]

    with (
        patch.object(logits, "_answer", answer),
        patch.object(host_logits, "judges_dtype", lambda _: torch.half),
    ):
        assert logits.answer(None, [], Job()) == [{"yes": 1.0}]
    assert tried == [torch.half, torch.float32]
