"""What a weak language model makes of the brief for scenes. The scenes are printed, to be read."""

import json
from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path

from ...common.job import Job
from ...common.mllm import Message, UnreadableError, cut_off_error
from ...planners.checks.writing import checklist_from_scene, write_scene
from .measuring import progress, table

WRITER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_PROMPTS = Path(__file__).parents[2] / "tests" / "data" / "prompts.json"
_MAX_TOKENS = 450


class _Writer:
    concurrency = 1

    def __init__(self) -> None:
        import transformers

        self.tokenizer = transformers.AutoTokenizer.from_pretrained(WRITER)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(WRITER, dtype="float32")
        # What has been read of the last request is not read again.
        self.cache, self.read = transformers.DynamicCache(), list[int]()

    def reply(self, conversation: Sequence[Message], job: Job) -> str:
        chat = [{"role": message.role, "content": message.text} for message in conversation]
        given = self.tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        tokens = given["input_ids"][0].tolist()
        shared = takewhile(bool, map(eq, self.read, tokens))
        if unshared := self.cache.get_seq_length() - len(list(shared)):
            self.cache.crop(-unshared)
        settings = {"max_new_tokens": _MAX_TOKENS, "do_sample": False}
        # Guessing ahead from the brief gives the same reply, sooner.
        settings["prompt_lookup_num_tokens"] = 6
        whole = self.model.generate(**given, past_key_values=self.cache, **settings)
        self.read = whole[0, :-1].tolist()
        new = whole[0, given["input_ids"].shape[1] :]
        print(reply := str(self.tokenizer.decode(new, skip_special_tokens=True)), flush=True)
        if len(new) >= _MAX_TOKENS:
            raise cut_off_error(_MAX_TOKENS)
        return reply


def report() -> None:
    writer, valid = _Writer(), []
    for label in progress(json.loads(_PROMPTS.read_text(encoding="utf-8")), "scenes"):
        prompt = label["prompt"]
        try:
            scene = write_scene(writer, prompt, Job())  # type: ignore[arg-type]
            told = " ".join(checklist_from_scene(scene, prompt).questions)
            valid.append(True)
        except UnreadableError as error:
            told = f"Refused: {error}"
            valid.append(False)
        print(f"{prompt}\n  never: {'; '.join(label['never'])}\n  {told}\n", flush=True)
    table(f"Scenes by {WRITER}", ["prompts", "valid"], [[len(valid), valid.count(True)]])
