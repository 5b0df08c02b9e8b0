"""Whatever cases are written to a file, the same cases are read from it."""

import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML
from strategies import in_one_folder, texts, values

import nofluke
from nofluke.core.data import text_of, to_data
from nofluke.loading.planning import Planner


def read_back(project, name, text, zipped=False):
    path = project.write(name + ".gz" * zipped, gzip.compress(text.encode()) if zipped else text.encode())
    suite = nofluke.Suite(agent=str, checks=[{"min_length": 1}], cases=[{"file": path.name}])
    cases = [loaded.case for loaded in Planner(suite, with_agent=False).cases]
    return [{"id": c.id, "input": c.input, "expected": c.expected, "note": c.meta["note"]} for c in cases]


def rows_of(cells):
    rows = st.lists(st.fixed_dictionaries(dict.fromkeys(["input", "expected", "note"], cells)), min_size=1)
    return rows.map(lambda rows: [{"id": f"c{number}", **row} for number, row in enumerate(rows)])


def same(one, other):
    """Python takes 1, 1.0 and True for equal."""
    return json.dumps(to_data(one), sort_keys=True) == json.dumps(other, sort_keys=True)


@pytest.mark.slow
@in_one_folder
@given(
    rows=rows_of(texts),
    columns=st.permutations(["id", "input", "expected", "note"]),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    bom=st.sampled_from(["", "\ufeff"]),
    zipped=st.booleans(),
)
def test_csv_cells_are_the_text_as_typed(project, rows, columns, delimiter, quoting, bom, zipped):
    writer = csv.DictWriter(file := io.StringIO(), columns, delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)

    read = read_back(project, "cases.csv", bom + file.getvalue(), zipped)

    assert read == [{name: cell.replace("\r\n", "\n") for name, cell in row.items()} for row in rows]


@pytest.mark.slow
@in_one_folder
@given(rows=rows_of(values), escaped=st.booleans(), ending=st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_json_lines_keep_every_value(project, rows, escaped, ending):
    text = ending.join(json.dumps(row, ensure_ascii=escaped) for row in rows)

    assert same(read_back(project, "cases.jsonl", text), rows)


@pytest.mark.slow
@in_one_folder
@given(rows=rows_of(values), flow=st.booleans())
def test_yaml_keeps_every_value(project, rows, flow):
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width, yaml.allow_unicode = flow, 10**6, False
    yaml.dump(rows, file := io.StringIO())

    assert same(read_back(project, "cases.yaml", file.getvalue()), rows)


@pytest.mark.slow
@in_one_folder
@given(rows=rows_of(values), name=st.sampled_from(["cases.json", "cases.yaml"]))
def test_json_means_the_same_under_either_name(project, rows, name):
    assert same(read_back(project, name, json.dumps(rows, indent=1)), rows)


@in_one_folder
@given(typed=st.from_regex(r"[-+]?[0-9.][0-9_.:xoe+-]{0,9}[0-9]|yes|No|on|OFF|\.inf|\.NaN", fullmatch=True))
def test_yaml_that_looks_like_a_number_a_date_or_a_switch_keeps_its_spelling(project, typed):
    (case,) = read_back(project, "cases.yaml", f"- input: x\n  note: x\n  expected: {typed}\n")

    assert text_of(case["expected"]) == typed
