"""A running ComfyUI, over its HTTP API."""

import base64
import http.client
import json
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib import error, parse, request

from ..common.job import FAILURES
from ..common.secrecy import Secret, scrubber

Json = dict[str, Any]
# Servers are on this machine or beside it, where a system proxy is only in the way.
_OPENER = request.build_opener(request.ProxyHandler({}))
_TIMEOUT = 120
_BOUNDARY = uuid.uuid4().hex
# What a proxy answers while the server behind it is busy or restarting. The 520s are Cloudflare's.
_PASSING = {429, 502, 503, 504, *range(520, 531)}
_PAUSES = (0.5, 1.0, 2.0, 4.0)


class UnreachableError(Exception):
    """The server is gone, or has forgotten the prompt. The prompt itself may be fine."""


class _BusyError(UnreachableError):
    pass


class PromptError(Exception):
    """The server refused the prompt, or a node failed."""


def _refusal(body: Json) -> str:
    causes = [
        f"{node['class_type']}: {problem['message']}: {problem['details']}"
        for node in body.get("node_errors", {}).values()
        for problem in node["errors"]
    ]
    if any("not in list" in cause for cause in causes):
        causes.insert(0, "This ComfyUI lacks a file or a choice that the workflow names.")
    return " ".join(dict.fromkeys(causes)) or str(body.get("error", {}).get("message"))


def failure(entry: Json) -> str:
    """Why a prompt in the history did not finish, or nothing if it did."""
    for event, details in entry["status"]["messages"]:
        if event == "execution_error":
            return f"{details['node_type']}: {details['exception_message'].strip()}"
        if event == "execution_interrupted":
            return "It was cancelled."
    return ""


def cut_short(entry: Json) -> str:
    """What nodes said that failed, but still gave a result."""
    return "\n".join(
        text for shown in entry["outputs"].values() for text in shown.get(FAILURES, ())
    )


def split_login(url: str) -> tuple[str, Secret]:
    """By hand, since a password as people type it may hold the characters that end a host."""
    scheme, slashes, rest = url.partition("://")
    login, _, address = rest.rpartition("@")
    return scheme + slashes + address, Secret(parse.unquote(login))


@dataclass(frozen=True)
class Server:
    # It may come with user:password@, which is taken out at once.
    url: str
    _login: Secret = field(init=False, compare=False)

    def __post_init__(self) -> None:
        for name, value in zip(("url", "_login"), split_login(self.url), strict=True):
            object.__setattr__(self, name, value)

    def _token(self) -> Secret:
        return Secret(base64.b64encode(self._login.reveal().encode()).decode())

    def _explain(self, refused: error.HTTPError, path: str) -> Exception:
        if refused.code in _PASSING:
            return _BusyError(f"{self.url} keeps answering {refused.code}.")
        if refused.code in (401, 407) or (refused.code == 403 and path == "/prompt"):
            advice = "Check the name and password" if self._login else "Give one"
            return UnreachableError(
                f"{self.url} asks for a login ({refused.code}). {advice}, as in "
                "--server http://NAME:PASSWORD@HOST:PORT."
            )
        if refused.code == 400 and path == "/prompt":
            password = Secret(self._login.reveal().partition(":")[2])
            with suppress(ValueError, AttributeError):  # A proxy's refusal has another form.
                cause = _refusal(json.load(refused))
                return PromptError(scrubber([password, self._token()])(cause))
        return PromptError(f"{self.url}{path} answered {refused.code}.")

    def _fetch_once(self, path: str, body: Json | bytes | None) -> bytes:
        if isinstance(body, bytes):
            data, kind = body or None, f"multipart/form-data; boundary={_BOUNDARY}"
        else:
            data, kind = None if body is None else json.dumps(body).encode(), "application/json"
        asked = request.Request(self.url + path, data, {"Content-Type": kind})
        if self._login:
            asked.add_unredirected_header("Authorization", f"Basic {self._token().reveal()}")
        try:
            with _OPENER.open(asked, timeout=_TIMEOUT) as response:
                return bytes(response.read())
        except error.HTTPError as refused:
            raise self._explain(refused, path) from None
        except (OSError, http.client.HTTPException) as cause:
            raise UnreachableError(f"{self.url} can't be reached ({cause}).") from None

    def fetch(
        self,
        path: str,
        body: Json | bytes | None = None,
        arrived: Callable[[], bool] = lambda: False,
    ) -> bytes:
        """`arrived` tells whether a request got through, though a proxy lost its answer."""
        for pause in _PAUSES:
            with suppress(_BusyError):
                return self._fetch_once(path, body)
            time.sleep(pause)
            if arrived():
                return b"{}"
        return self._fetch_once(path, body)

    def get(self, path: str) -> Any:
        try:
            return json.loads(self.fetch(path))
        except ValueError:
            raise UnreachableError(f"What answers at {self.url} is not ComfyUI.") from None

    def trouble(self) -> str:
        """Why it can't take prompts, or nothing if it can."""
        try:
            is_comfyui = "exec_info" in self.get("/prompt")
        except (UnreachableError, PromptError) as cause:
            return str(cause)
        return "" if is_comfyui else f"What answers at {self.url} is not ComfyUI."

    def is_up(self) -> bool:
        return not self.trouble()

    def has(self, prompt_id: str) -> bool:
        """Whether that prompt is under way, or has succeeded."""
        if prompt_id in self.queued():
            return True
        entry = self.get(f"/history/{prompt_id}").get(prompt_id)
        return bool(entry) and not failure(entry) and not cut_short(entry)

    def queued(self) -> list[str]:
        return [item[1] for items in self.get("/queue").values() for item in items]

    def submit(self, graph: Json, prompt_id: str = "") -> str:
        prompt_id = prompt_id or str(uuid.uuid4())
        body = {"prompt": graph, "prompt_id": prompt_id}
        answer = json.loads(self.fetch("/prompt", body, arrived=lambda: self.has(prompt_id)))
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

    def upload(self, name: str, content: bytes) -> str:
        """Into the server's temp folder. `name` must be ours. Returns what Load Image calls it."""
        fields = {'"type"': b"temp", '"overwrite"': b"true", f'"image"; filename="{name}"': content}
        start = f"--{_BOUNDARY}\r\nContent-Disposition: form-data; name="
        parts = (
            f"{start}{field}\r\n\r\n".encode() + value + b"\r\n" for field, value in fields.items()
        )
        self.fetch("/upload/image", b"".join(parts) + f"--{_BOUNDARY}--\r\n".encode())
        return f"{name} [temp]"

    def image(self, reference: Json) -> bytes:
        return self.fetch(f"/view?{parse.urlencode(reference)}")
