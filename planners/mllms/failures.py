"""What a service's failure means: wait, ask for less, or tell the user why not."""

import json
import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from .profiles import Credentials, Profile, where_to_put_key

# Stands in for an HTTP status when nothing answered.
UNREACHABLE = 0
_OPTIONAL_PARAMETERS = ("temperature", "seed", "logprobs", "reasoning_effort", "response_format")
_LIMIT_PARAMETERS = ("max_tokens", "max_completion_tokens")
_UNSUPPORTED = re.compile(r"(?:un|not )(?:support|recogni|known)", re.I)
_NO_SCHEMAS = re.compile(r"schema|structured.output|grammar|json.mode", re.I)
_BILLING = re.compile(
    r"insufficient.(quota|credit|fund)|credit balance|hard.limit|\bspend(ing)?.(limit|cap)", re.I
)
_ASKS_TO_WAIT = re.compile(r"(?:retry|try again)(?: in| after|.?delay\W+)\s*(\d[\w. ]{0,24})", re.I)
_SECONDS_PER_UNIT = {"ms": 0.001, "milli": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}


def _wait_in_headers(headers: Mapping[str, str]) -> float | None:
    """Returns the seconds that a Retry-After header asks for, or None."""
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after", "")))
    with suppress(ValueError):
        moment = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0.0, moment.timestamp() - time.time())
    return None


def _wait_in_words(text: str) -> float | None:
    """Returns the seconds in "Please retry in 28.5s" or "try again in 1m30s", or None."""
    match = _ASKS_TO_WAIT.search(text)
    parts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|milli|s|m|h)", match[1].lower()) if match else []
    return sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in parts) if parts else None


@dataclass(frozen=True)
class Failure:
    """A failed request: its HTTP status and what the service said."""

    status: int
    text: str
    # Seconds, if the service asked for a wait.
    wait: float | None = None

    @classmethod
    def of(cls, status: int, answer: Any, headers: Mapping[str, str]) -> "Failure":
        """Returns the failure of a response, with any wait that its headers or text ask for."""
        text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
        wait = _wait_in_headers(headers)
        return cls(status, text, _wait_in_words(text) if wait is None else wait)

    @property
    def is_billing(self) -> bool:
        return self.status == 402 or (self.status < 500 and bool(_BILLING.search(self.text)))

    @property
    def is_transient(self) -> bool:
        """Returns whether the same request may succeed later."""
        may_pass = self.status in (UNREACHABLE, 408, 409, 429) or self.status >= 500
        return may_pass and not self.is_billing

    def refused_parameters(self, sent: Collection[str]) -> frozenset[str]:
        """Returns the parameters that the error names and that a request can drop or rename."""
        if self.status not in (400, 403, 422):
            return frozenset()
        candidates = _OPTIONAL_PARAMETERS + (
            _LIMIT_PARAMETERS if _UNSUPPORTED.search(self.text) else ()
        )
        named = {name for name in candidates if name in sent and name in self.text.lower()}
        if "response_format" in sent and _NO_SCHEMAS.search(self.text):
            named.add("response_format")
        return frozenset(named | {"top_logprobs"} if "logprobs" in named else named)

    def _cause(self, profile: Profile, credentials: Credentials, model: str) -> str:
        """Returns the rest of the sentence that `explain` begins with the service's name."""
        excerpt = " ".join(self.text.split())[:300]
        if self.status == UNREACHABLE:  # Some gateways take a token in the path.
            return f"can't be reached at {urlsplit(profile.base_url).netloc}. Check that it is running."
        if self.is_billing:
            return f"says that the account is out of credit: {excerpt}"
        if self.status in (401, 403) and not any(credentials.secrets):
            advice = where_to_put_key(profile, credentials.file)
            return f"answered {self.status}, and the profile has no key. It said: {excerpt} If it needs one, {advice}"
        if self.status == 401:  # Services quote the key's two ends, so nothing is repeated.
            return "refused the key (401). Check it, and that it may use this model."
        if self.status == 403:
            return f"does not allow this request (403): {excerpt}"
        if 300 <= self.status < 400:
            return "answered with a redirect, which is never followed. Correct its base_url."
        if self.status in (400, 404, 422) and not model and "model" in self.text.lower():
            return (
                f"needs the name of a model. Type one in the node's model box. It said: {excerpt}"
            )
        if self.status == 404:
            pull = "`ollama pull` it" if profile.is_ollama else "check the name and the base_url"
            return f"has no such model: {pull}. It said: {excerpt}"
        advice = "" if model or self.status != 400 else " If it serves several models, name one."
        return f"failed ({self.status}): {excerpt}{advice}"

    def explain(self, profile: Profile, credentials: Credentials, model: str) -> str:
        """Returns a message for the user that says what went wrong and what to do."""
        return f"The service '{profile.name}' {self._cause(profile, credentials, model)}"


def hidden_failure(answer: Any) -> Failure | None:
    """Returns the failure in a response with status 200, or None if it is a success.

    Some services, and most proxies, report failures that way.
    """
    if isinstance(answer, str):
        return Failure(200, f"its answer is not JSON, so check the base_url. It began: {answer}")
    if isinstance(answer, dict) and not answer.get("error"):
        return None
    code = re.search(r'"code":\s*"?([45]\d\d)\b', json.dumps(answer))
    return Failure.of(int(code[1]) if code else 400, answer, {})
