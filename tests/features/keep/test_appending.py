import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nofluke import NoflukeError
from nofluke.features.keep.yaml_append import append_item
from nofluke.files.yaml import read_yaml

TEXT = st.text() | st.text(" \n\t#:-'\"|>[]{},&*!%@`?~<=.0_1eEnul\\\x85\u2028\ufeff")
DATA = st.recursive(
    TEXT | st.none() | st.booleans() | st.integers() | st.floats(-1e50, 1e50).map(lambda x: round(x, 9)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("before", "addition", "after"),
    [
        (
            "# top\ncases:   # why\n  - id: 'a'   # one\n    # two\n",
            "  - id: new\n",
            "\n# The gate.\ngate: {}\n",
        ),
        ("cases:\n- id: a\n", "- id: new\n", "x: 1"),
        ("cases:\n    -   id: a\n\n    -   id: b\n", "\n    - id: new\n", ""),
        ("cases:\n  - id: a", "\n  - id: new\n", ""),
        ("\ufeffx: é\r\ncases:\r\n  - id: a\r\n", "  - id: new\r\n", "\r\ny: 2\r\n"),
        ("---\ncases:\n  - input: |\n      text\n      # kept\n", "  - id: new\n", "\n...\n"),
        ("cases:\n  - input: |+\n      text\n\n", "  - id: new\n", "x: 1\n"),
        ("x: &x {id: a}\ncases:\n  - *x\n", "  - id: new\n", "# end\n"),
        ("x: 1\n", "cases:\n  - id: new\n", "# end\n"),
        ("  x: 1\n", "  cases:\n    - id: new\n", ""),
        ("x: {cases: [1]}\ncases: [{id: a}", ', {"id": "new"}', "]  # why\n"),
        ("cases: [\n  {id: a},", ' {"id": "new"}', "  # why\n]\n"),
        ('{"x": 1, "cases": [', ' {"id": "new"}', "]}"),
        ('{"x": 1', ', "cases": [{"id": "new"}]', "}\n"),
    ],
)
def test_only_the_new_item_is_written(tmp_path, before, addition, after):
    path = tmp_path / "suite.yaml"
    path.write_bytes((before + after).encode())

    append_item(path, "cases", {"id": "new"}, head={})

    assert path.read_bytes().decode() == before + addition + after


def test_an_empty_list_becomes_a_block(tmp_path):
    path = tmp_path / "suite.yaml"
    path.write_text("cases: []  # none yet\nx: 1\n")

    append_item(path, "cases", {"input": "two\nlines"}, head={})

    assert path.read_text() == "cases:  # none yet\n  - input: |-\n      two\n      lines\nx: 1\n"


@pytest.mark.slow
@given(DATA)
@example(["?0", ":a"])
@example(
    ["0042", "1.10", "true", "no", "null", "", "2026-01-05", "1e3", ".5", "\ud800", "\0", "😀", {"<<": "="}]
)
@example({"a": " x\ny", "b": "x\n\n", "c": "x\n \ny\n", "d": "---\n...\n# no", "e" * 200: "a\r\nb"})
def test_any_data_reads_back_as_it_was(tmp_path_factory, value):
    folder = tmp_path_factory.mktemp("suite")
    block, brackets, item = folder / "suite.yaml", folder / "suite.json", {"input": value, "id": "a"}
    brackets.write_text('{"cases": []}')

    for path in (block, brackets):
        append_item(path, "cases", item, head={"name": "n"})
        assert read_yaml(path)["cases"] == [item]
    assert json.loads(brackets.read_text())["cases"] == [item]


@pytest.mark.parametrize("text", ["x: &x [1]\ncases: *x\n", "cases: &x [1]\nx: *x\n", "cases:\n- |\n  text"])
def test_a_change_that_would_reach_other_data_is_refused(tmp_path, text):
    path = tmp_path / "suite.yaml"
    path.write_text(text)

    with pytest.raises(NoflukeError, match="nothing was changed"):
        append_item(path, "cases", {"id": "new"}, head={})

    assert (path.read_text(), list(tmp_path.iterdir())) == (text, [path])


def test_a_link_stays_a_link_and_the_mode_stays(tmp_path):
    real, link = tmp_path / "real.yaml", tmp_path / "link.yaml"
    real.write_text("x: 1\n")
    real.chmod(0o640)
    link.symlink_to(real)

    append_item(link, "cases", {"id": "new"}, head={})

    assert link.is_symlink()
    assert (real.stat().st_mode & 0o777, read_yaml(real)["cases"]) == (0o640, [{"id": "new"}])
