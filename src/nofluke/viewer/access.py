"""Decide which requests the viewer answers: those with its token, in the query or in a cookie."""

import re
import secrets

from aiohttp import web

_COOKIE = "nofluke"
# The start of a link that is not yet under the root. Users' text cannot match: its quotes are escaped.
_OWN_LINK = re.compile(rb' (?:href|action|data-next|data-trial)="(?=/(?!s-))')


def new_token() -> str:
    return secrets.token_hex(16)  # Hex, because a terminal would leave a final dash out of the link.


class Access:
    """Admits a request that has the token in its query, or in the cookie that an earlier one was given.

    A browser sends a host's cookies to all of its ports. So the cookie holds only under `root`, a path
    that the server on another port cannot guess.
    """

    def __init__(self, ticket: str | None) -> None:
        """`ticket` is a second token, which works only once."""
        self.token, self._ticket = new_token(), ticket
        self.root = f"/s-{secrets.token_hex(8)}"

    def admits(self, request: web.Request) -> bool:
        shown = request.query.get("token", "")
        if self._ticket and _same(shown, self._ticket):
            self._ticket = None
            return True
        return _same(shown, self.token) or _same(request.cookies.get(_COOKIE, ""), self.token)

    def remember(self, request: web.Request, response: web.Response) -> None:
        """Give an admitted browser the cookie, and move the response's links under its path."""
        if "token" in request.query:
            response.set_cookie(_COOKIE, self.token, path=self.root, httponly=True, samesite="Lax")
        if "Location" in response.headers:
            response.headers["Location"] = self.root + response.headers["Location"]
        if isinstance(response.body, bytes):
            response.body = _OWN_LINK.sub(rb"\g<0>" + self.root.encode(), response.body)


def _same(shown: str, wanted: str) -> bool:
    return secrets.compare_digest(shown.encode(errors="replace"), wanted.encode())
