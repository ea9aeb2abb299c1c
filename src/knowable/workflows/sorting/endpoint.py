"""One request to a model behind an OpenAI-compatible endpoint.

The address may hold a key, and a server's error may repeat one. So every message here is in our own
words, and neither the address nor a server's text is ever shown.
"""

import logging
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from knowable.errors import InputError

if TYPE_CHECKING:
    from openai import OpenAI

# Seconds for one request. A small model on a laptop answers a batch within this.
_TIMEOUT = 120
_TIMEOUT_VARIABLE = "KNOWABLE_MODEL_TIMEOUT"
# The client waits longer before each, or for as long as a rate limit's Retry-After says.
_RETRIES = 3
# A shorter key is a placeholder such as "none", and to hide it would garble plain words.
_SHORTEST_SECRET = 8
# Servers that lack a feature say so with one of these, and not all of them name the feature.
_REFUSALS = (400, 422, 501)
_NAMES_THE_FORMAT = ("response_format", "schema", "grammar")
_NAMES_THE_LENGTH = ("context length", "context_length", "context size", "context window")
_CAUSES = {
    401: "It refused the key. Check OPENAI_API_KEY.",
    403: "It refused access. Check OPENAI_API_KEY, and that the key may use this model.",
    404: "It has no such model or path. Check the name, and that OPENAI_BASE_URL ends as it "
    "should, which is usually in /v1.",
    429: "Its rate limit or quota was still exceeded after several tries.",
}


class Reply(NamedTuple):
    text: str
    too_long: bool = False
    """Whether the request or the reply did not fit, so that a smaller batch may do better."""


class UnreachedError(Exception):
    """No reply came. The message is safe to show."""

    def __init__(self, message: str, *, may_pass: bool = False) -> None:
        super().__init__(message)
        self.may_pass = may_pass
        """Whether another batch could fare better."""


@dataclass(frozen=True)
class Endpoint:
    model: str
    url: SplitResult = field(repr=False)
    key: str = field(repr=False)
    timeout: float

    @classmethod
    def named(cls, model: str, *, private: bool) -> "Endpoint":
        """The model at the address that the environment gives now. Nothing is contacted yet."""
        if not (isinstance(model, str) and model.strip()):
            raise InputError("model is the name of a language model, as its endpoint knows it.")
        if not find_spec("openai"):
            raise InputError('To ask a model, install the extra: pip install ".[model]"')
        key = os.environ.get("OPENAI_API_KEY", "").strip()
        endpoint = cls(model.strip(), _base_url(), key, _timeout())
        if private:
            endpoint.refuse_if_remote()
        return endpoint

    @property
    def is_local(self) -> bool:
        try:
            return ip_address(self.url.hostname or "").is_loopback
        except ValueError:
            return self.url.hostname == "localhost"

    def refuse_if_remote(self) -> None:
        """In a private study, even a column's name may be about one participant."""
        if not self.is_local:
            raise InputError(
                "This study is private, so its columns go only to a model on this machine, and "
                "OPENAI_BASE_URL names another. Or print the request with knowable sort --prompt, "
                "review it, and pass the reply as --answers."
            )

    @property
    def identity(self) -> tuple[object, ...]:
        """What tells this model from others, whichever key is used."""
        return self.model, self.url.hostname, self.url.port, self.url.path.rstrip("/")

    def without_keys(self, text: str) -> str:
        url = self.url
        in_url = [url.username, url.password, *url.path.split("/")]
        secrets = [self.key, *(value for _, value in parse_qsl(url.query))]
        secrets += [spelled for part in in_url if part for spelled in (part, unquote(part))]
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "(hidden)")
        return text


class Conversation:
    """Requests to one endpoint. It learns what the server refuses, and stops asking for that."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._client: OpenAI | None = None
        self._formats = ["json_schema", "json_object"]
        self._settings: dict[str, Any] = {"temperature": 0}

    def ask(self, instructions: str, document: str, schema: Mapping[str, Any]) -> Reply:
        import openai

        messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": document},
        ]
        while True:
            try:
                return self._send(messages, schema)
            except openai.APIStatusError as error:
                status, said = error.status_code, str(error).casefold()
                if status == 413 or any(words in said for words in _NAMES_THE_LENGTH):
                    return Reply("", too_long=True)
                if self._gives_way(status, said):
                    continue
                failure = _refused(status)
            except openai.APITimeoutError:
                failure = UnreachedError(
                    f"The model's endpoint timed out. To wait longer, set {_TIMEOUT_VARIABLE}."
                )
            except openai.APIConnectionError:
                failure = UnreachedError(
                    "The model's endpoint could not be reached. Check OPENAI_BASE_URL, and that its "
                    "server is running."
                )
            # What else the client raises may quote a header or the address.
            except Exception as error:
                failure = UnreachedError(
                    f"The model's endpoint gave no chat completion ({type(error).__name__}). Check "
                    "OPENAI_BASE_URL and OPENAI_API_KEY."
                )
            # Outside the handler, so that the original is not even attached to it.
            raise failure

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _gives_way(self, status: int, said: str) -> bool:
        """Give up one thing that the server may have objected to. False if there is none."""
        if status in _REFUSALS and "temperature" in said and self._settings:
            self._settings = {}
            return True
        fails_on_format = status == 500 and any(word in said for word in _NAMES_THE_FORMAT)
        if (status in _REFUSALS or fails_on_format) and self._formats:
            self._formats.pop(0)
            return True
        return False

    def _send(self, messages: list[Any], schema: Mapping[str, Any]) -> Reply:
        settings = dict(self._settings)
        if self._formats:
            settings["response_format"] = {"type": self._formats[0]}
        if self._formats[:1] == ["json_schema"]:
            named_schema = {"name": "sorted_columns", "strict": True, "schema": schema}
            settings["response_format"]["json_schema"] = named_schema
        self._client = self._client or _client_of(self.endpoint)
        with _unlogged():
            completion = self._client.chat.completions.create(
                model=self.endpoint.model, messages=messages, **settings
            )
        choice = completion.choices[0]
        text = choice.message.content
        return Reply(text if isinstance(text, str) else "", choice.finish_reason == "length")


def _client_of(endpoint: Endpoint) -> "OpenAI":
    import openai

    # What is meant for this machine goes through no proxy, and follows no redirect off it.
    may_leave = not endpoint.is_local
    return openai.OpenAI(
        base_url=endpoint.url._replace(query="").geturl(),
        default_query=dict(parse_qsl(endpoint.url.query)),
        # A local server needs no key, but the client insists on one.
        api_key=endpoint.key or "none",
        timeout=endpoint.timeout,
        max_retries=_RETRIES,
        http_client=openai.DefaultHttpxClient(trust_env=may_leave, follow_redirects=may_leave),
    )


def _refused(status: int) -> UnreachedError:
    cause = _CAUSES.get(status, "The server's own log may say why.")
    says = f"The model's endpoint answered with HTTP {status}. {cause}"
    return UnreachedError(says, may_pass=status >= 500)


@contextmanager
def _unlogged() -> Iterator[None]:
    """The client logs each address in full, and watched code has often turned logging on."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.INFO))
    try:
        yield
    finally:
        logging.disable(before)


def _base_url() -> SplitResult:
    """There is no default, so that a forgotten variable sends nothing to a service nobody named."""
    try:
        url = urlsplit(os.environ.get("OPENAI_BASE_URL", "").strip())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    raise InputError(
        "Set OPENAI_BASE_URL to the address of the model's endpoint, such as "
        "http://localhost:8080/v1 for a local server or https://api.openai.com/v1 for OpenAI."
    )


def _timeout() -> float:
    try:
        seconds = float(os.environ.get(_TIMEOUT_VARIABLE) or _TIMEOUT)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise InputError(f"{_TIMEOUT_VARIABLE} is a number of seconds, such as 600.")
    return seconds
