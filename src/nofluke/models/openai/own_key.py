"""Keeps a key that OpenAI issued from a server that a suite names, such as another provider's."""

import os
from ipaddress import ip_address
from urllib.parse import urlsplit

_PREFIXES = ("sk-proj-", "sk-svcacct-", "sk-admin-")
_MARKER = "T3BlbkFJ"  # "OpenAI" in base64, which its older keys have in their middle.


def would_leak(key: str, host: str) -> bool:
    """Tell whether a key is OpenAI's, and the host is not OpenAI, this machine or that of OPENAI_BASE_URL."""
    if not key.startswith(_PREFIXES) and _MARKER not in key:
        return False
    if f".{host}".endswith((".openai.com", ".localhost")) or _is_loopback(host):
        return False
    try:
        return host != urlsplit(os.environ.get("OPENAI_BASE_URL", "")).hostname
    except ValueError:
        return True


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return False
