"""A client for a running ComfyUI's HTTP API."""

import json
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib import parse

import requests

from ..common.job import FAILURES_KEY
from ..common.secrecy import Secret, scrubber

Json = dict[str, Any]
_TIMEOUT_SECONDS = 120
# What a proxy answers while the server behind it is busy or restarting. The 520s are Cloudflare's.
_TRANSIENT_STATUSES = {429, 502, 503, 504, *range(520, 531)}
# The seconds to wait before each retry.
_RETRY_PAUSES_SECONDS = (0.5, 1.0, 2.0, 4.0)


class UnreachableError(Exception):
    """The server is gone, or has forgotten the prompt. The prompt itself may be fine."""


class _BusyError(UnreachableError):
    """The server is busy or restarting, so the request is worth trying again."""


class PromptError(Exception):
    """The server refused the prompt, or a node failed."""


def _refusal_message(body: Json) -> str:
    """Returns the reasons in ComfyUI's refusal of a prompt, as one message."""
    causes = [
        f"{node['class_type']}: {problem['message']}: {problem['details']}"
        for node in body.get("node_errors", {}).values()
        for problem in node["errors"]
    ]
    if any("not in list" in cause for cause in causes):
        causes.insert(0, "This ComfyUI lacks a file or a choice that the workflow names.")
    return " ".join(dict.fromkeys(causes)) or str(body.get("error", {}).get("message"))


def fatal_error(entry: Json) -> str:
    """Returns why a prompt in the history did not finish, or an empty string if it did."""
    for event, details in entry["status"]["messages"]:
        if event == "execution_error":
            return f"{details['node_type']}: {details['exception_message'].strip()}"
        if event == "execution_interrupted":
            return "It was cancelled."
    return ""


def partial_failures(entry: Json) -> str:
    """Returns the messages of the nodes that failed but still gave a result, one a line."""
    return "\n".join(
        text for output in entry["outputs"].values() for text in output.get(FAILURES_KEY, ())
    )


def split_login(url: str) -> tuple[str, Secret]:
    """Returns the URL without its login, and the login.

    It is split by hand, since a password as people type it may hold characters that end a host.
    """
    scheme, slashes, rest = url.partition("://")
    login, _, address = rest.rpartition("@")
    return scheme + slashes + address, Secret(parse.unquote(login))


@dataclass(frozen=True)
class Server:
    """A ComfyUI at a URL. A prompt here is ComfyUI's word for a queued graph."""

    # A user:password@ in the URL is moved to `_login` at once.
    url: str
    _login: Secret = field(init=False, compare=False)

    def __post_init__(self) -> None:
        for name, value in zip(("url", "_login"), split_login(self.url), strict=True):
            object.__setattr__(self, name, value)

    def _exception_for(self, response: requests.Response, path: str) -> Exception:
        status = response.status_code
        if status in _TRANSIENT_STATUSES:
            return _BusyError(f"{self.url} keeps answering {status}.")
        if status in (401, 407) or (status == 403 and path == "/prompt"):
            advice = "Check the name and password" if self._login else "Give one"
            return UnreachableError(
                f"{self.url} asks for a login ({status}). {advice}, as in "
                "--server http://NAME:PASSWORD@HOST:PORT."
            )
        if status == 400 and path == "/prompt":
            token = str(response.request.headers.get("Authorization", "")).rpartition(" ")[2]
            secrets = [Secret(self._login.reveal().partition(":")[2]), Secret(token)]
            with suppress(ValueError, AttributeError):  # A proxy's refusal has another form.
                return PromptError(scrubber(secrets)(_refusal_message(response.json())))
        return PromptError(f"{self.url}{path} answered {status}.")

    def _fetch_once(self, path: str, **content: Any) -> bytes:
        name, _, password = self._login.reveal().encode().partition(b":")
        with requests.Session() as session:
            # Servers are on this machine or beside it, where a system proxy is only in the way.
            session.trust_env = False
            session.auth = (name, password) if self._login else None  # type: ignore[assignment]
            try:
                method = "POST" if content else "GET"
                response = session.request(
                    method, self.url + path, timeout=_TIMEOUT_SECONDS, **content
                )
            except requests.RequestException as error:
                raise UnreachableError(
                    f"{self.url} can't be reached ({type(error).__name__})."
                ) from None
        if not response.ok:
            raise self._exception_for(response, path)
        return response.content

    def fetch(
        self,
        path: str,
        body: Json | None = None,
        has_arrived: Callable[[], bool] = lambda: False,
        **form: Any,
    ) -> bytes:
        """Returns the response's body, retrying while the server is busy. With a body, it POSTs.

        `has_arrived` tells whether a request got through although a proxy lost its answer, which is
        why the retries are not left to requests.
        """
        content = form if body is None else {"json": body}
        for pause in _RETRY_PAUSES_SECONDS:
            with suppress(_BusyError):
                return self._fetch_once(path, **content)
            time.sleep(pause)
            if has_arrived():
                return b"{}"
        return self._fetch_once(path, **content)

    def get(self, path: str) -> Any:
        """Returns the parsed JSON at that path."""
        try:
            return json.loads(self.fetch(path))
        except ValueError:
            raise UnreachableError(f"What answers at {self.url} is not ComfyUI.") from None

    def connection_problem(self) -> str:
        """Returns why the server can't take prompts, or an empty string if it can."""
        try:
            is_comfyui = "exec_info" in self.get("/prompt")
        except (UnreachableError, PromptError) as cause:
            return str(cause)
        return "" if is_comfyui else f"What answers at {self.url} is not ComfyUI."

    def is_pending_or_done(self, prompt_id: str) -> bool:
        """Returns whether that prompt is queued, is running or has succeeded."""
        if prompt_id in self.queued_ids():
            return True
        entry = self.get(f"/history/{prompt_id}").get(prompt_id)
        return bool(entry) and not fatal_error(entry) and not partial_failures(entry)

    def queued_ids(self) -> list[str]:
        """Returns the ids of the prompts that are running or waiting."""
        return [entry[1] for queue in self.get("/queue").values() for entry in queue]

    def submit(self, graph: Json, prompt_id: str = "") -> str:
        """Queues the graph, and returns its prompt id."""
        prompt_id = prompt_id or str(uuid.uuid4())
        body = {"prompt": graph, "prompt_id": prompt_id}
        answer = json.loads(
            self.fetch("/prompt", body, has_arrived=lambda: self.is_pending_or_done(prompt_id))
        )
        # ComfyUI runs whichever outputs are valid, and only mentions the others.
        if answer.get("node_errors"):
            self.fetch("/queue", {"delete": [prompt_id]})
            raise PromptError(_refusal_message(answer))
        return prompt_id

    def wait(self, prompt_id: str) -> Json:
        """Returns the prompt's history entry once it has finished, or raises if it failed."""
        pause = 0.02
        while prompt_id in self.queued_ids():
            time.sleep(pause)
            pause = min(pause * 1.2, 0.5)
        if not (entry := self.get(f"/history/{prompt_id}").get(prompt_id)):
            raise UnreachableError(f"{self.url} has lost the prompt. It may have restarted.")
        if cause := fatal_error(entry):
            raise PromptError(cause)
        return dict(entry)

    def run(self, graph: Json) -> Json:
        """Runs the graph, and returns its history entry."""
        return self.wait(self.submit(graph))

    def upload(self, name: str, content: bytes) -> str:
        """Uploads a picture to the server's temp folder, and returns its name for Load Image.

        A file of that name is overwritten, so `name` must be one that only we would choose.
        """
        fields = {"type": "temp", "overwrite": "true"}
        self.fetch("/upload/image", data=fields, files={"image": (name, content)})
        return f"{name} [temp]"

    def image(self, reference: Json) -> bytes:
        """Returns the bytes of an image that a history entry refers to."""
        return self.fetch(f"/view?{parse.urlencode(reference)}")
