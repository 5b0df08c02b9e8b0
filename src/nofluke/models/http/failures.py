"""Deciding what a provider's failure means: retry, blame the request, or stop the run."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp

from nofluke.core.errors import AgentError, NoflukeError, TryAgain, Ungraded, causes, describe
from nofluke.core.secrets import MARK
from nofluke.files.descriptors import shortage_behind
from nofluke.models.http.endpoint import CONNECTION_ERRORS
from nofluke.models.http.error_body import ErrorBody, describe_status, message_of
from nofluke.models.http.retry import RateLimited, Unreachable, retry_after

_SPENT_CODES = r"insufficient_(user_)?quota|exceeded_current_quota|budget_exceeded|billing_|PerDay"
_SPENT = r"insufficient(_quota| balance| credit| funds)|credit balance is too low|budget has been exceeded"
_LIMIT_CODES = r"rate_?limit|in_flight|throttling|resource_exhausted|too_many_requests"
_KEY_CODES = r"api_key_(invalid|expired)|invalid_api_?key|authentication_?error|unauthenticated|expired_?key"
_KEY = (
    r"(invalid|incorrect|wrong|missing|expired|no) (x-)?api[ _-]?(key|token)|authentication ?(error|fail)"
    r"|api[ _-]?key (is |was |has )?(not valid|invalid|incorrect|missing|expired|not found)"
    r"|(missing|invalid) authorization header"
)
_MODEL_CODES = r"model_(not_found|not_supported|not_available|decommissioned)|(invalid|unknown)_model\b"
_MODEL = (
    r"(invalid|unknown|unsupported|no such) model\b(?! (output|response|input|param))|not a valid model"
    r"|\bmodel:?( \S+)? (is |was |does |has been )?(not found|not exist|decommissioned)"
    r"|\bmodel (name|id|identifier)( \S+)? is invalid"
)
_SETTING_CODES = r"unsupported_(parameter|value)|unknown_parameter|invalid_(function_parameters|json_schema)"
# The codes that blame the request, for an error that came with status 200.
_REQUEST_CODES = r"invalid|context_length|content_filter|policy|image"

_BAD_REQUEST = (400, 413, 414, 422, 424, 431)  # Any other 4xx would be the same for every case.
_TEMPORARY = (408, 409, 425, 498, 499)
# How httpx, aiohttp and urllib3 word a proxy's answer to CONNECT.
_PROXY_STATUS = re.compile(r"(?:^|Tunnel connection failed: )([345]\d\d)\b")
_CHECK_THE_PROXY = "check HTTPS_PROXY and HTTP_PROXY with their login, or list the host in NO_PROXY"


class AccessDenied(NoflukeError):
    """The key, the account or the network blocks every request, whatever it contains."""


@dataclass(frozen=True)
class Provider:
    """Classifies the failures of a service that runs the agent but is not itself under test."""

    host: str
    key: str
    key_source: str  # Where the user sets the key.
    if_not_found: str  # The fix for a 404.

    def failure(self, status: int, headers: Mapping[str, str], body: Any, sent: str = "") -> Exception:
        """Return the exception to raise for an error reply to the request `sent`."""
        problem, error = self.describe_reply(status, body), ErrorBody(body, sent)
        should_retry = headers.get("x-should-retry")
        if status in (407, 511):
            return AccessDenied(f"a proxy refused the request; {problem}", _CHECK_THE_PROXY)
        if status == 403 and error.has_field("flagged_input"):  # OpenRouter's moderation of this input.
            return AgentError(problem)
        if error.has_code(_SPENT_CODES) or (error.mentions(_SPENT) and not error.has_code("in_flight")):
            return self.out_of_credit(problem)
        if status == 401 or error.has_code(_KEY_CODES) or error.mentions(_KEY):
            return self.key_rejected(problem)
        if error.has_code(_MODEL_CODES) or error.mentions(_MODEL):
            return NoflukeError(problem, self.if_not_found)
        is_temporary_block = status in (402, 403) and "retry-after" in headers
        if status == 429 or is_temporary_block or error.has_code(_LIMIT_CODES):
            limited = RateLimited(problem, retry_after(headers), error.delay())
            return Ungraded(problem) if should_retry == "false" else limited
        if status == 402:
            return self.out_of_credit(problem)
        if status in (404, 405, 410) or 300 <= status < 400:
            return NoflukeError(problem, self.if_not_found)
        if status == 403 and not error.is_web_page:
            return self.key_rejected(problem)
        if should_retry == "true" or status in _TEMPORARY or status >= 500:
            after = retry_after(headers)
            if after is None and (hint := error.delay()) and should_retry != "false":
                return RateLimited(problem, None, hint)
            return Ungraded(problem) if should_retry == "false" else TryAgain(problem, after)
        if status not in _BAD_REQUEST or (status == 400 and error.is_web_page):
            fix = "check base_url, and any proxy or firewall on the way to it"
            return AccessDenied(f"the request was refused; {problem}", fix)
        if error.has_code(_SETTING_CODES):
            return NoflukeError(problem, "change that in `settings`, `tools` or `output_schema`")
        if error.has_code("failed_precondition"):  # Gemini's, for a country or an account without access.
            return AccessDenied(problem, "check that your account may use this model from here")
        return AgentError(problem)  # The request itself is at fault, as with a prompt that is too long.

    def describe_reply(self, status: int, body: Any) -> str:
        message = message_of(body)
        if len(self.key) > 3:  # A key from the environment may be too short to have been hidden.
            message = message.replace(self.key, MARK)
        return describe_status(self.host, status, message)

    def out_of_credit(self, problem: str) -> NoflukeError:
        return AccessDenied(f"the quota is spent; {problem}", "add credit")

    def key_rejected(self, problem: str) -> NoflukeError:
        return AccessDenied(f"the API key was rejected; {problem}", f"check {self.key_source}, or `api_key`")

    @contextmanager
    def connecting(self) -> Iterator[None]:
        """Translate aiohttp's connection errors into nofluke's own."""
        try:
            yield
        except aiohttp.ClientSSLError as error:
            fix = "check base_url, or point SSL_CERT_FILE at your certificate authority"
            raise AccessDenied(f"no secure connection to {self.host}: {error}", fix) from None
        except aiohttp.ClientHttpProxyError as error:
            raise self.proxy_refused(error.status) from None
        except aiohttp.ClientProxyConnectionError as error:
            problem = f"cannot connect to the proxy for {self.host}; {_CHECK_THE_PROXY}"
            raise shortage_behind(error) or Unreachable(problem) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise shortage_behind(error) or self.unreachable() from None
        except CONNECTION_ERRORS as error:
            raise TryAgain(f"no reply from {self.host}: {describe(error)}") from None

    def proxy_refusal_behind(self, error: BaseException) -> Exception | None:
        """Return the exception for a proxy that refused to connect, if that is what caused an SDK's error."""
        for cause in causes(error):
            if type(cause).__name__.endswith("ProxyError") and (found := _PROXY_STATUS.search(str(cause))):
                return self.proxy_refused(int(found[1]))
        return None

    def proxy_refused(self, status: int) -> Exception:
        """Return the exception for a proxy that answered `status` instead of connecting."""
        if status in (408, 429, 500, 502, 503, 504):  # It is busy, or it tried and failed.
            return Unreachable(f"the proxy cannot connect to {self.host}: it answered {status}")
        problem = f"the proxy refused to connect to {self.host}: it answered {status}"
        return AccessDenied(problem, _CHECK_THE_PROXY)

    def unreachable(self) -> Unreachable:
        return Unreachable(f"cannot connect to {self.host}; check the address, and that the server is up")


def status_within(body: Any) -> int:
    """Return the real status of an error inside a 200, which gateways send before the model answers."""
    error = body.get("error") if isinstance(body.get("error"), dict) else body
    code = str(error.get("code"))
    if code.isascii() and code.isdigit() and len(code) == 3 and code >= "400":
        return int(code)
    return 400 if ErrorBody(error).has_code(_REQUEST_CODES) else 502
