"""One exchange with an OpenAI-compatible service: its deadline, retries, limits and secrecy."""

import asyncio
import json
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from threading import Lock
from typing import Any, TypeVar

from ..common.extras import require
from ..common.job import Job
from ..common.mllm import PlannerError
from .profiles import Profile

T = TypeVar("T")
Json = dict[str, Any]
MAX_RETRIES = 3
# The SDK adds headers from the environment, which are meant for OpenAI alone.
_SENT_HEADERS = ("host", "accept", "content-type", "content-length", "user-agent")
_OPENAI_HEADERS = ("openai-organization", "openai-project")
_OPTIONAL = ("temperature", "seed", "logprobs", "reasoning_effort")
_BILLING = re.compile(r"insufficient.(quota|credit|fund)|credit balance|hard.limit|spend", re.I)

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


@dataclass(frozen=True)
class _Failure:
    status: int
    text: str
    retry_after: str = ""

    @property
    def is_billing(self) -> bool:
        return self.status == 402 or bool(_BILLING.search(self.text))

    @property
    def is_passing(self) -> bool:
        return not self.is_billing and (self.status in (0, 408, 409, 429) or self.status >= 500)

    def pause(self, retry: int) -> float:
        with suppress(ValueError):
            return max(0.0, float(self.retry_after))
        with suppress(ValueError):
            return max(0.0, parsedate_to_datetime(self.retry_after).timestamp() - time.time())
        return 0.5 * 2.0**retry

    def explain(self, profile: Profile) -> PlannerError:
        said = " ".join(self.text.split())[:300]
        if self.status in (401, 403):  # Services quote the key, whole or in part.
            cause = f"refused the key ({self.status}). Check it, and that it may use this model."
        elif self.is_billing:
            cause = f"says that the account is out of credit: {said}"
        elif 300 <= self.status < 400:
            cause = "answered with a redirect, which is never followed. Correct its base_url."
        elif self.status == 0:
            cause = f"can't be reached at {profile.base_url}. Check that it is running."
        elif self.status == 404:
            pull = "`ollama pull` it" if profile.is_ollama else "check the name and the base_url"
            cause = f"has no such model: {pull}. It said: {said}"
        else:
            cause = f"failed ({self.status}): {said}"
        return PlannerError(f"The service '{profile.name}' {cause}")


def _understand(text: str) -> Json | _Failure:
    """Some services, and most proxies, report a failure with status 200."""
    try:
        body = json.loads(text)
    except ValueError:
        return _Failure(200, f"its answer is not JSON, so check the base_url. It began: {text}")
    if isinstance(body, dict) and not body.get("error"):
        return body
    code = re.search(r'"code":\s*"?([45]\d\d)\b', text)
    return _Failure(int(code[1]) if code else 400, text)


def _without(body: Json, complaint: str) -> Json:
    """The request less the optional parameters that a complaint names."""
    refused = {name for name in _OPTIONAL if name in complaint}
    refused |= {"top_logprobs"} if "logprobs" in refused else set()
    other = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
    misnamed = bool(re.search(r"(?:un|not )(?:support|recogni|known)", complaint, re.I))
    return {
        other[name] if misnamed and name in other and name in complaint else name: value
        for name, value in body.items()
        if name not in refused
    }


class Connection:
    def __init__(self, profile: Profile, key: str, job: Job) -> None:
        self.profile, self.job, self._key = profile, job, key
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
        allowed = _SENT_HEADERS + _OPENAI_HEADERS * (self.profile.name == "openai")
        for name in [name for name in request.headers if name.lower() not in allowed]:
            del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def _redact(self, text: str) -> str:
        # Local servers take placeholders such as "none", which are ordinary words.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text

    async def _send(self, body: Json) -> Json | _Failure:
        _spend(self.profile, self.job.run)
        try:
            text = await self.client.post("/chat/completions", cast_to=str, body=body)
        except self.sdk.APIStatusError as error:
            wait = error.response.headers.get("retry-after", "")
            return _Failure(error.status_code, self._redact(error.response.text), wait)
        except self.sdk.APIError:
            return _Failure(0, "")
        return _understand(self._redact(text))

    async def complete(self, body: Json) -> Json:
        retries = 0
        while isinstance(outcome := await self._send(body), _Failure):
            simpler = _without(body, outcome.text) if outcome.status in (400, 422) else body
            if retries == MAX_RETRIES or (simpler == body and not outcome.is_passing):
                raise outcome.explain(self.profile)
            pause = outcome.pause(retries) if simpler == body else 0
            if time.monotonic() + pause > self.ends:
                late = f"It asks for a wait of {pause:.0f} s, which is past the profile's deadline."
                raise PlannerError(f"{outcome.explain(self.profile)} {late}")
            await asyncio.sleep(pause)
            body, retries = simpler, retries + 1
        return outcome

    async def beside(self, path: str, body: Json | None = None) -> Json:
        """A request to the same server outside /v1. It is an extra, so a failure is just {}."""
        url = self.profile.base_url.rstrip("/").removesuffix("/v1") + path
        with suppress(self.sdk.APIError, ValueError):
            if body is None:
                return dict(await self.client.get(url, cast_to=object))
            await self.client.post(url, cast_to=object, body=body)
        return {}


def exchange(profile: Profile, key: str, job: Job, talk: Callable[[Connection], Awaitable[T]]) -> T:
    """Runs `talk` under one deadline, and drops it within a moment of Cancel."""

    async def supervise() -> T:
        connection = Connection(profile, key, job)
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
