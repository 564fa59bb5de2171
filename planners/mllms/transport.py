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
_FIRST_PAUSE_SECONDS = 0.5
# The SDK adds headers from the environment, which are meant for OpenAI alone.
_ALLOWED_HEADERS = ("host", "accept", "content-type", "content-length", "user-agent")
_OPENAI_HEADERS = ("openai-organization", "openai-project")
_OTHER_LIMIT_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}

# The parameters that each model of each service has refused since ComfyUI started.
_refusals: dict[tuple[str, str, str], frozenset[str]] = {}
# The calls made so far, by run and profile name.
_call_counts: Counter[tuple[str, str]] = Counter()
_call_counts_lock = Lock()


def _count_call(profile: Profile, run: str) -> None:
    """Counts one call against the run's budget, and raises if the budget is already spent."""
    with _call_counts_lock:
        for stale_key in [key for key in _call_counts if key[0] != run]:
            del _call_counts[stale_key]
        if _call_counts[run, profile.name] >= profile.max_calls:
            raise PlannerError(
                f"This run has made the {profile.max_calls} calls that the profile "
                f"'{profile.name}' allows. Raise its max_calls in the profiles file to allow more."
            )
        _call_counts[run, profile.name] += 1


def _without_refused(body: Json, refused: frozenset[str]) -> Json:
    """Returns the request without the refused options, and with a refused token limit renamed."""
    dropped = refused - set(_OTHER_LIMIT_NAME)
    return {
        _OTHER_LIMIT_NAME[name] if name in refused else name: value
        for name, value in body.items()
        if name not in dropped
    }


class Connection:
    """A client for one exchange. The profile's deadline runs from when it is made."""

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
        self.ends_at = time.monotonic() + profile.deadline

    async def _sign(self, request: Any) -> None:
        """Strips the headers that are not allowed, then adds the key and the profile's headers."""
        allowed = _ALLOWED_HEADERS + (_OPENAI_HEADERS if self.profile.name == "openai" else ())
        for name in [name for name in request.headers if name.lower() not in allowed]:
            del request.headers[name]
        if key := self.credentials.key:
            request.headers["authorization"] = f"Bearer {key.reveal()}"
        for name, value in self.credentials.headers.items():
            request.headers[name] = value.reveal()

    def _parse_scrubbed(self, text: str) -> Any:
        """Returns the text without secrets, parsed if it is JSON.

        Everything that the service says comes in through here.
        """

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
        """Returns the completion from one request, or its failure."""
        _count_call(self.profile, self.job.run)
        try:
            text = await self.client.post("/chat/completions", cast_to=str, body=body)
        except self.sdk.APIStatusError as error:
            response = error.response
            return Failure.of(
                error.status_code, self._parse_scrubbed(response.text), response.headers
            )
        except self.sdk.APIError:
            return Failure(UNREACHABLE, "")
        answer = self._parse_scrubbed(text)
        return hidden_failure(answer) or answer

    async def _wait_or_raise(self, failure: Failure, retries: int, model: str) -> None:
        """Sleeps before the retry of a transient failure, and raises any other."""
        explanation = failure.explain(self.profile, self.credentials, model)
        if retries == MAX_RETRIES or not failure.is_transient:
            raise PlannerError(explanation)
        pause = _FIRST_PAUSE_SECONDS * 2**retries if failure.wait is None else failure.wait
        if time.monotonic() + pause > self.ends_at:
            raise PlannerError(
                f"{explanation} It asks for a wait of {pause:.0f} s, which is past the profile's deadline."
            )
        await asyncio.sleep(pause)

    async def complete(self, body: Json) -> Json:
        """Returns the completion, retrying transient failures and dropping refused parameters."""
        model_key = (self.profile.name, self.profile.base_url, body["model"])
        refused, retries = _refusals.get(model_key, frozenset()), 0
        while True:
            sent = _without_refused(body, refused)
            outcome = await self._send(sent)
            if not isinstance(outcome, Failure):
                break
            refused |= outcome.refused_parameters(sent)
            if _without_refused(body, refused) == sent:
                await self._wait_or_raise(outcome, retries, body["model"])
                retries += 1
        if refused:  # Only a success shows that these were the cause.
            _refusals[model_key] = refused
        return outcome

    async def try_request(self, path: str, body: Json | None = None) -> Json:
        """Returns the JSON from a GET of a path from the server's root, or {} after a POST.

        With a `body` it is a POST. These requests are extras, so a failure also returns just {}.
        """
        url = self.profile.base_url.rstrip("/").removesuffix("/v1") + path
        with suppress(self.sdk.APIError, ValueError):
            if body is None:
                answer = self._parse_scrubbed(await self.client.get(url, cast_to=str))
                return answer if isinstance(answer, dict) else {}
            await self.client.post(url, cast_to=object, body=body)
        return {}


def exchange(
    profile: Profile, credentials: Credentials, job: Job, talk: Callable[[Connection], Awaitable[T]]
) -> T:
    """Returns the result of `talk`, run under one deadline and dropped promptly on Cancel."""

    async def supervise() -> T:
        connection = Connection(profile, credentials, job)
        async with connection.client:
            task = asyncio.ensure_future(talk(connection))
            try:
                while not (await asyncio.wait([task], timeout=0.1))[0]:
                    job.stop_if_cancelled()
                    if time.monotonic() > connection.ends_at:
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
