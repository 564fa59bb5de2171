"""One exchange with an OpenAI-compatible service: its deadline, retries, limits and secrecy."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Lock
from typing import Any, TypeVar

from ...common.extras import require
from ...common.job import Job
from ...common.mllm import PlannerError
from ...common.secrecy import scrubber
from .failures import UNREACHABLE, Failure, hidden_failure
from .profiles import Credentials, Profile

T = TypeVar("T")
Json = dict[str, Any]
MAX_RETRIES = 3
_FIRST_PAUSE = 0.5
# The SDK adds headers from the environment, which are meant for OpenAI alone.
_SENT_HEADERS = ("host", "accept", "content-type", "content-length", "user-agent")
_OPENAI_HEADERS = ("openai-organization", "openai-project")
_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}

# The parameters that each model of each service has refused since ComfyUI started.
_refusals: dict[tuple[str, str, str], frozenset[str]] = {}
_spent: Counter[tuple[str, str]] = Counter()
_spending = Lock()


def _spend(profile: Profile, run: str) -> None:
    with _spending:
        for finished in [entry for entry in _spent if entry[0] != run]:
            del _spent[finished]
        if _spent[run, profile.name] >= profile.max_calls:
            raise PlannerError(
                f"This run has made the {profile.max_calls} calls that the profile "
                f"'{profile.name}' allows. Raise its max_calls in the profiles file to allow more."
            )
        _spent[run, profile.name] += 1


def _adapted(body: Json, refused: frozenset[str]) -> Json:
    """The request without the refused options, and with a refused limit under its other name."""
    dropped = refused - set(_OTHER_NAME)
    return {
        _OTHER_NAME[name] if name in refused else name: value
        for name, value in body.items()
        if name not in dropped
    }


class Connection:
    def __init__(self, profile: Profile, credentials: Credentials, job: Job) -> None:
        self.profile, self.credentials, self.job = profile, credentials, job
        self._scrub = scrubber(credentials.secrets)
        self.sdk = require("openai", "MLLM (API)")
        hooks = {"request": [self._sign]}
        http = self.sdk.DefaultAsyncHttpxClient(follow_redirects=False, event_hooks=hooks)
        # The SDK never holds the key, so it can neither log it nor find another in its place.
        self.client = self.sdk.AsyncOpenAI(
            base_url=profile.base_url, api_key="-", max_retries=0, timeout=None, http_client=http
        )
        # Last, since the SDK's first import takes seconds that are not the service's.
        self.ends = time.monotonic() + profile.deadline

    async def _sign(self, request: Any) -> None:
        allowed = _SENT_HEADERS + (_OPENAI_HEADERS if self.profile.name == "openai" else ())
        for name in [name for name in request.headers if name.lower() not in allowed]:
            del request.headers[name]
        if key := self.credentials.key:
            request.headers["authorization"] = f"Bearer {key.reveal()}"
        for name, value in self.credentials.headers.items():
            request.headers[name] = value.reveal()

    def _admit(self, text: str) -> Any:
        """Everything that the service says comes in here, as JSON if it is, and without secrets."""

        def scrubbed(value: Any) -> Any:
            if isinstance(value, dict):
                return {scrubbed(name): scrubbed(item) for name, item in value.items()}
            if isinstance(value, list):
                return [scrubbed(item) for item in value]
            return self._scrub(value) if isinstance(value, str) else value

        try:
            return scrubbed(json.loads(text))
        except (ValueError, RecursionError):
            return scrubbed(text)

    async def _send(self, body: Json) -> Json | Failure:
        _spend(self.profile, self.job.run)
        try:
            text = await self.client.post("/chat/completions", cast_to=str, body=body)
        except self.sdk.APIStatusError as error:
            response = error.response
            return Failure.of(error.status_code, self._admit(response.text), response.headers)
        except self.sdk.APIError:
            return Failure(UNREACHABLE, "")
        answer = self._admit(text)
        return hidden_failure(answer) or answer

    async def _wait(self, failure: Failure, retries: int, model: str) -> None:
        """Sits out a failure that may pass, and raises any other."""
        told = failure.explain(self.profile, self.credentials, model)
        if retries == MAX_RETRIES or not failure.is_passing:
            raise PlannerError(told)
        pause = _FIRST_PAUSE * 2**retries if failure.wait is None else failure.wait
        if time.monotonic() + pause > self.ends:
            raise PlannerError(
                f"{told} It asks for a wait of {pause:.0f} s, which is past the profile's deadline."
            )
        await asyncio.sleep(pause)

    async def complete(self, body: Json) -> Json:
        model = (self.profile.name, self.profile.base_url, body["model"])
        refused, retries = _refusals.get(model, frozenset()), 0
        while True:
            sent = _adapted(body, refused)
            outcome = await self._send(sent)
            if not isinstance(outcome, Failure):
                break
            refused |= outcome.refused_parameters(sent)
            if _adapted(body, refused) == sent:
                await self._wait(outcome, retries, body["model"])
                retries += 1
        if refused:  # Only a success shows that these were the cause.
            _refusals[model] = refused
        return outcome

    async def beside(self, path: str, body: Json | None = None) -> Json:
        """A request to the same server outside /v1. It is an extra, so a failure is just {}."""
        url = self.profile.base_url.rstrip("/").removesuffix("/v1") + path
        with suppress(self.sdk.APIError, ValueError):
            if body is None:
                answer = self._admit(await self.client.get(url, cast_to=str))
                return answer if isinstance(answer, dict) else {}
            await self.client.post(url, cast_to=object, body=body)
        return {}


def exchange(
    profile: Profile, credentials: Credentials, job: Job, talk: Callable[[Connection], Awaitable[T]]
) -> T:
    """Runs `talk` under one deadline, and drops it within a moment of Cancel."""

    async def supervise() -> T:
        connection = Connection(profile, credentials, job)
        async with connection.client:
            task = asyncio.ensure_future(talk(connection))
            try:
                while not (await asyncio.wait([task], timeout=0.1))[0]:
                    job.stop_if_cancelled()
                    if time.monotonic() > connection.ends:
                        raise PlannerError(
                            f"The service '{profile.name}' did not finish answering within "
                            f"{profile.deadline:g} s. Raise the profile's deadline if it is just slow."
                        )
                return task.result()
            finally:
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)

    job.stop_if_cancelled()
    # On a thread of its own, since the caller may be inside ComfyUI's event loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, supervise()).result()
