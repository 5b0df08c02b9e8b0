"""Hypothesis strategies for the property tests: awkward text, JSON values and damaged files."""

import json
from copy import deepcopy

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

# For a test whose examples may all share the `project` fixture.
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])

_PIECES = [
    *" \t\n\r,;|\"'\\#:-=[]{}&*!%@`\0\x1b\x85\xa0\u2028\ufeff\U0001f600",
    *["\r\n", "0042", "1.10", "1e3", "NA", "null", "true", "no", "<<", "---", "```", "input", "id"],
    *["$expected", "${HOME}", "{{x}}", '{"a": 1}'],
]
texts = st.text(max_size=8) | st.lists(st.sampled_from(_PIECES), max_size=4).map("".join)
# In YAML, 1e100 and beyond stay text: they are likelier to be ids.
_floats = st.floats(allow_nan=False, allow_infinity=False, width=32)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | _floats | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)
ODD = [
    *[
        None,
        True,
        -1,
        0,
        0.5,
        10**30,
        10**400,
        1e308,
        "",
        " ",
        "x",
        "\0",
        "\ud800",
        "x" * 300,
        "[1]",
        "(",
        ".",
    ],
    *["$input", "$meta.x", "$baseline", "$any", [], [None], [[]], [{}], {}, {"": 1}, {"file": []}],
]


def places(value):
    """Yield the container and the key of every value nested in `value`."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@st.composite
def damaged(draw, good):
    """Draw a copy of a JSON document with a few of its values replaced, moved or dropped."""
    document = json.loads(json.dumps(good))
    pieces = [parent[key] for parent, key in places(good)]
    choose = draw(st.randoms(use_true_random=True)).choice  # Evenly, so that every place gets its turn.
    for _ in range(draw(st.integers(1, 3))):
        if spots := list(places(document)):
            parent, key = choose(spots)
            if source := choose([ODD, ODD, pieces, None]):
                parent[key] = deepcopy(choose(source))
            else:
                del parent[key]
    return document


@st.composite
def garbled(draw, good):
    """Draw a file's bytes with a few stretches overwritten."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(good)))
        piece = draw(st.sampled_from(_PIECES).map(str.encode) | st.binary(max_size=2))
        good = good[:start] + piece + good[start + draw(st.sampled_from([0, 1, 5, 1000])) :]
    return good
