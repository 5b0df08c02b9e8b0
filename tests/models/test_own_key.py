"""A key that OpenAI issued does not go to another provider unasked. These tests send no request."""

import pytest

from nofluke.models.openai.client import OpenAIChat

OPENAIS = "sk-proj-Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4z"
OTHER = "https://other.example/v1"


@pytest.mark.parametrize(
    ("key", "base_url", "variable", "written", "is_sent"),
    [
        (OPENAIS, OTHER, "", None, False),
        (OPENAIS, "https://notopenai.com/v1", "", None, False),
        (OPENAIS, OTHER, "", OPENAIS, True),
        (OPENAIS, OTHER, OTHER, None, True),
        (OPENAIS, None, OTHER, None, True),
        (OPENAIS, "https://eu.api.openai.com/v1", "", None, True),
        (OPENAIS, "http://127.0.0.1:8000/v1", "", None, True),
        ("sk-or-v1-0123456789abcdef", OTHER, "", None, True),
    ],
)
def test_where_the_key_goes(monkeypatch, key, base_url, variable, written, is_sent):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    monkeypatch.setenv("OPENAI_BASE_URL", variable)

    endpoints = OpenAIChat("gpt-4o", base_url, written, {})._endpoints.values()

    assert {"authorization" in endpoint.headers for endpoint in endpoints} == {is_sent}
