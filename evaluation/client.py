"""A running ComfyUI, over its HTTP API."""

import http.client
import json
import time
import uuid
from dataclasses import dataclass
from typing import Any
from urllib import error, parse, request

Json = dict[str, Any]
# Servers are on this machine or beside it, where a system proxy is only in the way.
_OPENER = request.build_opener(request.ProxyHandler({}))
_TIMEOUT = 120


class UnreachableError(Exception):
    """The server is gone, or has forgotten the prompt. The prompt itself may be fine."""


class PromptError(Exception):
    """The server refused the prompt, or a node failed."""


def _refusal(body: Json) -> str:
    causes = [
        f"{node['class_type']}: {problem['message']}: {problem['details']}"
        for node in body.get("node_errors", {}).values()
        for problem in node["errors"]
    ]
    return "\n".join(dict.fromkeys(causes)) or str(body.get("error", {}).get("message"))


def failure(entry: Json) -> str:
    """Why a prompt in the history did not finish, or nothing if it did."""
    for event, details in entry["status"]["messages"]:
        if event == "execution_error":
            return f"{details['node_type']}: {details['exception_message'].strip()}"
        if event == "execution_interrupted":
            return "It was cancelled."
    return ""


@dataclass(frozen=True)
class Server:
    url: str

    def fetch(self, path: str, body: Json | None = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        asked = request.Request(self.url + path, data, {"Content-Type": "application/json"})
        try:
            with _OPENER.open(asked, timeout=_TIMEOUT) as response:
                return bytes(response.read())
        except error.HTTPError as refused:
            if refused.code == 400 and path == "/prompt":
                raise PromptError(_refusal(json.load(refused))) from None
            raise PromptError(f"{self.url}{path} answered {refused.code}.") from None
        except (OSError, http.client.HTTPException) as cause:
            raise UnreachableError(f"{self.url} can't be reached ({cause}).") from None

    def get(self, path: str) -> Any:
        return json.loads(self.fetch(path))

    def is_up(self) -> bool:
        try:
            return "exec_info" in self.get("/prompt")
        except (UnreachableError, PromptError, ValueError):
            return False

    def queued(self) -> list[str]:
        return [item[1] for items in self.get("/queue").values() for item in items]

    def submit(self, graph: Json, prompt_id: str = "") -> str:
        prompt_id = prompt_id or str(uuid.uuid4())
        answer = json.loads(self.fetch("/prompt", {"prompt": graph, "prompt_id": prompt_id}))
        # ComfyUI runs whichever outputs are valid, and only mentions the others.
        if answer.get("node_errors"):
            self.fetch("/queue", {"delete": [prompt_id]})
            raise PromptError(_refusal(answer))
        return prompt_id

    def wait(self, prompt_id: str) -> Json:
        """The prompt's entry in the history."""
        pause = 0.02
        while prompt_id in self.queued():
            time.sleep(pause)
            pause = min(pause * 1.2, 0.5)
        if not (entry := self.get(f"/history/{prompt_id}").get(prompt_id)):
            raise UnreachableError(f"{self.url} has lost the prompt. It may have restarted.")
        if cause := failure(entry):
            raise PromptError(cause)
        return dict(entry)

    def run(self, graph: Json) -> Json:
        return self.wait(self.submit(graph))

    def image(self, reference: Json) -> bytes:
        return self.fetch(f"/view?{parse.urlencode(reference)}")
