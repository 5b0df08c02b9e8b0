"""The token without which the viewer answers nobody."""

import re
import secrets

from aiohttp import web


def new_token() -> str:
    return secrets.token_hex(16)  # With a dash at its end, a terminal would cut the link short.


class Access:
    """A request shows the token in its query, or in the cookie that an earlier such request was given."""

    def __init__(self, ticket: str | None) -> None:
        """`ticket` may stand in for the token, once."""
        self.token, self._ticket = new_token(), ticket

    def admits(self, request: web.Request) -> bool:
        shown = request.query.get("token", "")
        if self._ticket and _same(shown, self._ticket):
            self._ticket = None
            return True
        return _same(shown, self.token) or _same(request.cookies.get(_cookie_name(request), ""), self.token)

    def remember(self, request: web.Request, response: web.StreamResponse) -> None:
        """Give a browser that was admitted a cookie, so that links and forms need not carry the token."""
        if "token" in request.query:
            response.set_cookie(_cookie_name(request), self.token, httponly=True, samesite="Lax")


def _cookie_name(request: web.Request) -> str:
    # A browser keeps one set of cookies for all the ports of a host, so two viewers need two names.
    return "nofluke-" + re.sub(r"[^0-9A-Za-z]", "-", request.host)


def _same(shown: str, wanted: str) -> bool:
    return secrets.compare_digest(shown.encode(errors="replace"), wanted.encode())
