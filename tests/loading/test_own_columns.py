"""Files from other tools: their own column names, counts, rows of totals and cells that cannot be read."""

import csv
import gzip
import json

import openpyxl
import pytest
from support import DATA, needs_data

import nofluke

ECHO = "agent: {command: [cat]}\ntrials: 1\nchecks: [{contains: $expected}]\n"
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]


def refusal(project, text, **keywords):
    file = project.write("outcomes.csv", text)
    with pytest.raises(nofluke.NoflukeError) as refused:
        nofluke.compare(file, file, **keywords)
    return str(refused.value)


def test_a_recording_may_have_its_own_columns(project):
    project.write("r.csv", "Results\nQ id,output,gold,reply\na,draft,blue,blue\nb,red,red,green\n")

    run = project.run("""
        agent: {recorded: r.csv, columns: {case: q id, output: reply, expected: gold}}
        checks: [{equals: $expected}]
    """)

    assert {row["case"]: row["status"] for row in run.rows} == {"a": "passed", "b": "failed"}


def test_a_json_row_may_leave_out_a_named_field_but_some_row_must_have_it(project):
    project.write_rows("r.jsonl", [{"id": "a", "output": "x"}, {"id": "b", "crash": "boom"}])
    suite = "agent: {recorded: r.jsonl, columns: {case: id, error: %s}}\nchecks: [{equals: x}]"

    assert [row["status"] for row in project.run(suite % "crash").rows] == ["passed", "error"]
    assert "did you mean crash" in project.refusal(suite % "crsh")


@pytest.mark.slow
def test_outcomes_may_have_their_own_columns_in_every_command(project):
    project.write("theirs.csv", "task,n,ok\na,20,20\n")
    project.write("suite.yaml", ECHO + "cases: [{id: a, input: x, expected: y}]")
    flags = ("--columns", "case=task,trials=n", "--columns", "passed=ok")

    assert project.cli("show", "theirs.csv", *flags, "--json").json["trials"]["passed"] == 20
    assert project.cli("baseline", "theirs.csv", *flags, "--out", "b.json").code == 0
    assert (
        "Worse than"
        in project.cli("run", "suite.yaml", "--trials", 9, "--baseline", "theirs.csv", *flags).out
    )
    assert "Worse than" in project.cli("regrade").out
    assert project.cli("compare", "theirs.csv", "latest", *flags, "--out", "c.html").code == 1
    assert "none was named" in project.cli("show", "latest", *flags).err


@pytest.mark.slow
def test_labels_may_have_their_own_columns(project):
    rows = "".join(f"c{n},{'yes' if n % 2 else 'no'},{n % 2}\n" for n in range(30))
    project.write("labels.csv", f"item,gold,gpt\n{rows}Total,15,15\n")

    found = project.cli("calibrate", "labels.csv", "--columns", "human=gold,judge=gpt,case=item")

    assert (found.code, "30 labels" in found.out, "row of totals" in found.out) == (0, True, True)


@pytest.mark.slow
def test_labels_are_imported_from_renamed_columns(project):
    run = project.run(
        "agent: {command: [cat]}\ntrials: 1\ncases: [{id: a, input: x, checks: [{human: Good?}]}]"
    )
    project.write("labels.csv", "case,trial,check,Verdict\na,0,human,yes\n")

    saved = project.cli("label", run.id, "--from", "labels.csv", "--columns", "human=verdict", "--json").json

    assert (saved["labels"], saved["runs"][0]["verdict"]) == (1, "passed")


def test_counts_compare_as_the_trials_that_they_stand_for(project):
    def files(name, passed):
        rows = [f"{case},{index < passed}\n" for case in "ab" for index in range(20)]
        counts = f"case,trials,passed\na,20,{passed}\nb,20.0,{passed}\nTotal,40,{2 * passed}\n"
        return project.write(f"{name}.csv", counts), project.write(
            f"{name}2.csv", f"case,passed\n{''.join(rows)}"
        )

    counted, listed = (nofluke.compare(*pair) for pair in zip(files("old", 19), files("new", 1), strict=True))

    assert (counted.verdict, counted.p) == ("worse", listed.p)


@needs_data
def test_an_agent_of_forge_has_its_counts(project):
    with gzip.open(DATA / "forge/outcomes.csv.gz", "rt") as file:
        lines = file.readlines()
    project.write("one.csv", "".join(lines[:27]))

    trials = project.cli("show", "one.csv", "--json").json["trials"]

    assert (trials["total"], trials["passed"]) == (1300, sum(int(row[3]) for row in csv.reader(lines[1:27])))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("case,trials,passed\na,5,6\n", ":2: this row has 6 passes in 5 trials"),
        ("case,trials,passed\na,0,0\n", "0 passes in 0 trials"),
        ("case,trials,passed\na,5,0.8\n", "`passed` is '0.8'"),
        ("case,trials,passed\na,1.000,1\n", "`trials` is '1.000'"),
        ("case,trials,passed\na,,1\n", "`trials` is ''"),
        ("case,trials,passed\na,100001,1\n", "over 100,000 trials of one case"),
        ("case,trials,passed\n" + "".join(f"c{n},100000,1\n" for n in range(201)), "over 20,000,000 trials"),
        ("agent,case,trials,passed\nx,a,5,1\ny,a,5,4\n", "each agent a file of its own"),
        ("case,passed,score\na,true,0.6\nb,true,about 0.6\n", ":3: `score` is 'about 0.6'"),
        ("case,passed,score\na,true,0.6\nb,true,\n", "passed, but has no `score`"),
        ("case,passed,top_up\na,true,maybe\n", "`top_up` is 'maybe'"),
        ("task,passed\na,true\n", "--columns case=NAME"),
    ],
    ids=lambda value: value[:40],
)
def test_what_cannot_be_read_is_refused(project, text, said):
    assert said in refusal(project, text)


def test_ids_that_look_alike_are_pointed_out(project):
    project.write("r.csv", "case,output\nRefund,a\nrefund,a\n")

    run = project.run("agent: {recorded: r.csv}\nchecks: [{equals: a}]")

    assert "look alike, but count as two" in str(run.to_dict()["warnings"])


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("id,input,expected\n,,(USD)\na,x,1\n", "neither an id nor an input"),
        ('input,expected\nx,"4,5"\n', "such as 1234.5"),
    ],
)
def test_a_row_of_units_or_a_decimal_comma_is_refused(project, table, said):
    project.write("cases.csv", table)

    assert said in project.refusal(ECHO.replace("contains", "number") + "cases: [{file: cases.csv}]")


@pytest.mark.slow
def test_a_weight_that_could_be_a_thousand_times_larger_is_refused(project):
    project.write("labels.csv", "human;judge;weight\nyes;yes;1,5\nno;no;1.200\n")

    assert "labels.csv:3: `weight` is '1.200'" in project.cli("calibrate", "labels.csv").err


def test_a_key_that_is_not_read_is_refused(project):
    assert "did you mean passed" in refusal(project, "case,ok\na,1\n", columns={"pased": "ok"})


@pytest.mark.parametrize(
    ("table", "cases"),
    [
        ("id,input,expected\na,4,4\nb,5,5\nTotal,,9\n", 2),
        ("id,input,expected\na,x 4,4\nSubtotal:,,4\nb,x 5,5\n,,9\n", 2),
        ("input,expected\nx 4,4\nx 5,5\nGrand total,9\n", 2),
        ("id,input,expected\na,4,4\nb,5,5\ntotal,4 + 5,9\n", 3),
        ("id,input,expected\na,4,4\nb,5,5\nsum,7,7\n", 3),
        ("id,input,expected\na,4,4\nb,5,5\nempty,,9\n", 3),
    ],
)
def test_a_row_of_totals_is_no_case(project, table, cases):
    project.write("cases.csv", table)

    run = project.run(ECHO + "cases: [{file: cases.csv}]")

    assert (len(run.rows), "row of totals" in str(run.to_dict()["warnings"])) == (cases, cases == 2)


@pytest.mark.parametrize(("cell", "said"), [("#DIV/0!", "the error #DIV/0!"), ("=1+1", "never calculated")])
def test_a_workbooks_cell_with_no_value_is_not_taken_for_empty(project, cell, said):
    book = openpyxl.Workbook()
    for row in ([], [None, "input", "notes", "expected"], [None, "a", "#N/A", "a"], [None, "b", "", cell]):
        book.active.append(row)
    book.save(project.folder / "cases.xlsx")

    refused = project.refusal(ECHO + "cases: [{file: cases.xlsx}]")

    assert "cases.xlsx:4: under 'expected', cell D4" in refused
    assert said in refused


@pytest.mark.parametrize("name", ["cases.jsonl", "cases.csv"])
def test_an_input_of_chat_messages_is_the_conversation(project, name):
    project.write_rows("cases.jsonl", [{"input": CHAT}])
    project.write("cases.csv", f'input\n"{CHAT}"\n')
    project.write("bot.py", f"def answer(_): return {json.dumps(CHAT)}")

    run = project.run(
        f"agent: bot.py:answer\ntrials: 1\nchecks: [{{equals: $messages}}]\ncases: [{{file: {name}}}]"
    )

    assert run.verdict == "passed"
