"""What a provider's failure means: try again, blame the request, or stop the run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp

from nofluke.core.data import clip, structured, text_of
from nofluke.core.errors import AgentError, NoflukeError, TryAgain, Ungraded, describe
from nofluke.core.secrets import MARK
from nofluke.files.descriptors import shortage_behind
from nofluke.models.retry import Unreachable, retry_after
from nofluke.models.web import LOST


@dataclass(frozen=True)
class Provider:
    """A service that runs the agent, but is not what is being tested."""

    host: str
    key: str
    key_source: str  # Where the user sets the key.
    if_not_found: str  # The fix for a 404.

    def failure(self, status: int, headers: Mapping[str, str], body: Any) -> Exception:
        said = self.answer(status, body)
        if status == 402 or "insufficient_quota" in text_of(body):
            return self.spent(said)
        if status == 403 and "flagged_input" in text_of(body):  # OpenRouter's moderation, of this input only.
            return AgentError(said)
        if status in (401, 403):
            return self.rejected(said)
        if status in (404, 405) or 300 <= status < 400:
            return NoflukeError(said, self.if_not_found)
        advice = headers.get("x-should-retry")
        if advice == "true" or status in (408, 409, 429) or status >= 500:
            return Ungraded(said) if advice == "false" else TryAgain(said, retry_after(headers))
        return AgentError(said)  # The request itself is at fault: a prompt too long, or a bad setting.

    def answer(self, status: int, body: Any) -> str:
        message = message_of(body)
        if len(self.key) > 3:  # A key from the environment may be too short to have been hidden.
            message = message.replace(self.key, MARK)
        return f"{self.host} answered {status}{message and ': '}{message}"

    def spent(self, said: str) -> NoflukeError:
        return NoflukeError(f"the quota is spent; {said}", "add credit")

    def rejected(self, said: str) -> NoflukeError:
        return NoflukeError(f"the API key was rejected; {said}", f"check {self.key_source}, or `api_key`")

    @contextmanager
    def connecting(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientSSLError as error:
            fix = "check base_url, or point SSL_CERT_FILE at your certificate authority"
            raise NoflukeError(f"no secure connection to {self.host}: {error}", fix) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise shortage_behind(error) or self.unreachable() from None
        except LOST as error:
            raise TryAgain(f"no reply from {self.host}: {describe(error)}") from None

    def unreachable(self) -> Unreachable:
        return Unreachable(f"cannot connect to {self.host}; check the address, and that the server is up")


def message_of(body: Any) -> str:
    """The words in an error's body, on one line."""
    data = structured(body)
    for key in ("error", "message", "detail"):
        if isinstance(data, dict) and data.get(key):
            data = data[key]
    return clip(" ".join(text_of("" if data is None else data).split()), 300)
