"""Where captured calls go: the address that the user set, or else the provider's."""

import os
import re
import ssl
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from urllib.parse import unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from yarl import URL

from nofluke.core.errors import NoflukeError
from nofluke.core.secrets import hide, hide_in_url
from nofluke.models.http.endpoint import check_url

LOOPBACK = "127.0.0.1"
_DEFAULTS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
# The SDK's own variable, and then those that LangChain, LiteLLM and LlamaIndex read in its place.
_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
}
_CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


@dataclass(frozen=True)
class Upstream:
    """A base URL, and how to connect to it."""

    provider: str
    origin: str  # The scheme, host and port.
    path: str  # With no slash at its end.
    query: str
    login: str | None  # An Authorization header, if the URL has a user name.
    proxy: str | None
    certificates: tuple[str, ...]  # Files of certificate authorities to trust, besides the system's.

    @property
    def tls(self) -> ssl.SSLContext | bool:
        return _trusting(self.certificates) if self.certificates else True

    @property
    def host(self) -> str:
        return self.origin.partition("://")[2]

    def serves(self, path: str) -> bool:
        """Tell whether a path is under the base URL, however a server might decode it."""
        decoded = unquote(unquote(path))
        climbs = any(step.partition(";")[0].strip() == ".." for step in re.split(r"[/\\]", decoded))
        return not climbs and f"{path}/".startswith(f"{self.path}/")

    def url_of(self, path: str, query: str) -> URL:
        """Return the address to forward a request to. Its parts stay encoded as the agent sent them."""
        if self.origin == _DEFAULTS["anthropic"] and path == "/messages":
            path = "/v1/messages"  # Vercel's AI SDK takes the base URL to end in /v1.
        own = [pair for pair in self.query.split("&") if pair not in query.split("&")]
        query = "&".join(filter(None, [*own, query]))
        return URL(self.origin + path + (f"?{query}" if query else ""), encoded=True)


def upstreams_in(environment: Mapping[str, str]) -> dict[str, Upstream]:
    """Return each variable that must lead to the pass-through, and where its requests then go."""
    proxies = _proxies_in(environment)
    certificates = tuple(filter(None, map(environment.get, _CERTIFICATES)))
    upstreams = {}
    for provider, names in _VARIABLES.items():
        urls = {name: check_url(url, name) for name in names if (url := environment.get(name, "").strip())}
        # Some clients read both names, so the provider's address must not win over the user's.
        urls.setdefault(names[0], next(iter(urls.values()), _DEFAULTS[provider]))
        for name, url in urls.items():
            upstreams[name] = _upstream(provider, url, proxies, certificates)
    return upstreams


def check_upstreams(env: Mapping[str, str]) -> None:
    """Raise NoflukeError if an address is invalid. `env` is added to this process's environment."""
    upstreams_in({**os.environ, **env})


def proxy_exemption(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that keep the agent from asking its proxy for the pass-through."""
    proxies = _proxies_in(environment)
    exempt = proxies.pop("no", "")
    if not proxies or exempt == "*":
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt},{LOOPBACK}".lstrip(","))


def _upstream(
    provider: str, written: str, proxies: dict[str, str], certificates: tuple[str, ...]
) -> Upstream:
    url, login = _parsed(written)
    origin = str(url.origin())
    proxy = _proxy_for(url.scheme, origin.partition("://")[2], proxies)
    if url.scheme != "https":
        certificates = ()
    return Upstream(
        provider, origin, url.raw_path.rstrip("/"), url.raw_query_string, login, proxy, certificates
    )


@lru_cache(maxsize=64)
def _parsed(written: str) -> tuple[URL, str | None]:
    """Return a URL, and the Authorization header for its login."""
    try:
        url = URL(written)
    except ValueError:
        problem = f"{hide_in_url(written)} is not a URL"
        raise NoflukeError(problem, "write it like http://127.0.0.1:8000/v1") from None
    hide_in_url(written)
    if url.user is None:
        return url, None
    login = b64encode(f"{url.user}:{url.password or ''}".encode()).decode()
    hide(login)
    return url, f"Basic {login}"


def _proxies_in(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the proxy settings by scheme, as urllib reads them from this process's own environment."""
    proxies = {}
    for scheme in ("http", "https", "all", "no"):
        if value := environment.get(f"{scheme}_proxy", environment.get(f"{scheme.upper()}_PROXY")):
            proxies[scheme] = value
    return proxies


def _proxy_for(scheme: str, host: str, proxies: dict[str, str]) -> str | None:
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass_environment(host, proxies):
        return None
    if "://" not in proxy:
        proxy = f"http://{proxy}"
    if (kind := urlsplit(proxy).scheme) not in ("http", "https"):
        fix = f"set {scheme.upper()}_PROXY to an HTTP proxy, or list the host in NO_PROXY"
        raise NoflukeError(f"`capture` cannot reach {host} through a {kind} proxy", fix)
    hide_in_url(proxy)
    return proxy


@cache
def _trusting(files: tuple[str, ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for file in files:
        with suppress(OSError):  # It may be meant for another program. If it matters, connecting fails.
            context.load_verify_locations(file)
    return context
