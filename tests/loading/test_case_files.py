import csv
import gzip
import io
import json

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nofluke import Suite

CLEAN = [("a", "one, two", "0042"), ("b", "línea\nnueva", "NA")]
ROWS = [dict(zip(("id", "input", "expected"), row, strict=True)) for row in CLEAN]
CSV = 'id,input,expected\na,"one, two",0042\nb,"línea\nnueva",NA\n'


def cases_in(project, name, **entry):
    seen = []
    suite = Suite(
        agent=str,
        trials=1,
        concurrency=1,
        checks=[lambda context: not seen.append(context.case)],
        cases=[{"file": name, **entry}],
    )
    project.run(suite)
    return seen


def refusal(project, name, **entry):
    return project.refusal(
        Suite(agent=str, checks=[{"contains": "$expected"}], cases=[{"file": name, **entry}])
    )


def workbook(*sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"s{number}")
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


FILES = {
    "clean.csv": CSV.encode(),
    "bom-crlf.csv": b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n").encode(),
    "semicolons.csv": 'id;input;expected\na;one, two;0042\nb;"línea\nnueva";NA\n'.encode(),
    "hinted.csv": 'sep=|\nid|input|expected\na|one, two|0042\nb|"línea\nnueva"|NA'.encode(),
    "titled.csv": (
        "Cases, March\n,,\n\n" + CSV.replace("input", " Input ").replace("\nb", "\n,,\n\nb")
    ).encode(),
    "fenced.csv": f"```csv\n{CSV}```\n".encode(),
    "spaced.csv": 'id, input, expected\na, "one, two", 0042\nb, "línea\nnueva", NA\n'.encode(),
    "tabs.tsv": 'id\tinput\texpected\na\tone, two\t0042\nb\t"línea\nnueva"\tNA\n'.encode(),
    "LOUD.CSV.gz": gzip.compress(CSV.encode()),
    "list.json": json.dumps(ROWS).encode(),
    "wrapped.json": json.dumps({"cases": ROWS}).encode(),
    "lines.jsonl.gz": gzip.compress("\r\n\r\n".join(map(json.dumps, ROWS)).encode()),
    "list.yaml": (
        '- {id: a, input: "one, two", expected: 0042}\n- {id: b, input: "línea\\nnueva", expected: NA}'
    ).encode(),
    "book.xlsx": workbook([["Notes"]], [["Title"], [], ["ID", "Input", "Expected"], *CLEAN]),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_as_people_save_it_gives_the_same_cases(project, name):
    project.write(name, FILES[name])

    assert [(case.id, case.input, case.expected) for case in cases_in(project, name)] == CLEAN


def test_cells_stay_the_text_that_was_typed(project):
    cells = ["0042", "NA", "null", "", "1.10", "x" * 200_000, "$expected", '{"a": 1}']
    with (project.folder / "c.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "input"), *enumerate(cells)])

    assert [case.input for case in cases_in(project, "c.csv")] == cells


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r")), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_a_csv(project, cells, delimiter):
    with (project.folder / "c.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("id", "input"), *enumerate(cells)])

    assert [case.input for case in cases_in(project, "c.csv")] == cells


def test_columns_are_mapped_and_the_rest_go_to_meta(project):
    project.write("c.csv", 'Query,want,Region,tags,kind\nhi,yes,EU,"a, b",greeting\n')

    (case,) = cases_in(
        project, "c.csv", columns={"input": "query", "expected": "want", "kind": None}, tags=["all"]
    )

    assert (case.input, case.expected, case.tags) == ("hi", "yes", ["all", "a", "b"])
    assert case.meta == {"Region": "EU", "kind": "greeting"}


def test_several_columns_make_an_object(project):
    project.write("c.csv", "city,days\nOslo,3\n")

    assert cases_in(project, "c.csv", columns={"input": ["city", "days"]})[0].input == {
        "city": "Oslo",
        "days": "3",
    }


def test_a_workbooks_numbers_read_as_they_are_shown(project):
    project.write("c.xlsx", workbook([["id", "input"], [1, 42], [2, 0.1 + 0.2], [3, True]]))

    assert [(case.id, case.input) for case in cases_in(project, "c.xlsx")] == [
        ("1", "42"),
        ("2", "0.3"),
        ("3", "true"),
    ]


def test_an_id_comes_from_the_input_and_not_from_the_row(project):
    project.write("one.csv", "input\nfirst\nsecond\n")
    project.write("two.csv", "input\nnew\nsecond\nfirst\n")

    one, two = ({case.input: case.id for case in cases_in(project, name)} for name in ("one.csv", "two.csv"))

    assert one.items() < two.items()


@pytest.mark.parametrize(
    ("name", "content", "place", "said"),
    [
        ("c.csv", "input,expected\na,b\ncafé,c\n".encode("cp1252"), "c.csv:3", "save the file as UTF-8"),
        ("c.csv", "input\na\n".encode("utf-16"), "c.csv:1", "save the file as UTF-8"),
        ("c.csv", b'input,expected\na,b\n"open,c\nd,e\n', "c.csv:3", "quotes"),
        ("c.csv", b"input,expected\na,b,c\n", "c.csv:2", "3 cells"),
        ("c.csv", b"question,answer\na,b\n", "c.csv:1", "found 'question', 'answer'"),
        ("c.csv", b"input,Input\na,b\n", "c.csv:1", "two columns"),
        ("c.csv", b"input,expected\na,b\na,c\n", "c.csv:3", "duplicate input"),
        ("c.csv", b"input,expected\n", "", "holds no cases"),
        ("c.csv", b"id,input,expected\nblank,a,\n", "", "in case 'blank'"),
        ("c.jsonl", b'{"input": "a"}\n{"input": \n', "c.jsonl:2", "one whole JSON object on each line"),
        ("c.jsonl", b'{"input": "a", "chekcs": [{"equals": 1}]}', "c.jsonl:1", "did you mean checks?"),
        ("c.jsonl", b'{"input": ' + b"[" * 5000 + b"]" * 5000 + b"}", "c.jsonl:1", "nested over 100"),
        ("c.json", b'{"input": "a"}\n{"input": "b"}', "c.json:2", "must end in .jsonl"),
        ("c.csv.gz", gzip.compress(CSV.encode())[:-12], "c.csv.gz", "not a whole gzip file"),
        ("c.xlsx", b"not a workbook", "c.xlsx", "not a readable xlsx"),
        ("c.xlsx", workbook([["input"], ["a"]], [["input"], ["b"]]), "", "choose one with `sheet:`"),
        ("c.txt", b"a", "", "cannot tell the format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_place(project, name, content, place, said):
    project.write(name, content)

    message = refusal(project, name)

    assert message.startswith(place)
    assert said in message


def test_several_columns_cannot_make_an_id(project):
    project.write("c.csv", CSV)

    assert "id should be text" in refusal(project, "c.csv", columns={"id": ["id", "expected"]})
