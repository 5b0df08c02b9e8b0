import csv
import json
import os
import re
import subprocess
import sys

import pytest
from scripted import scripted

NASTY = "=cmd() [red]x[/red] :smile: \x1b[2J \x00 \ud800 </script>"


def recorded(project, scripts, **fields):
    rows = [
        {"case": case, "input": f"ask {case}", "output": out, **fields}
        for case, outs in scripts.items()
        for out in outs
    ]
    project.write_rows("r.jsonl", rows)
    project.write("s.yaml", "agent: {recorded: r.jsonl}\nchecks: [{equals: ok}]\n")


@pytest.mark.slow
def test_the_summary_tells_flaky_from_broken_and_ends_with_the_verdict(project):
    recorded(
        project, {"sound": ["ok"] * 4, "wobbly": ["ok", "ok", "ok", "no"], "dead": ["no"] * 4}, tags=["unit"]
    )

    finished = project.cli("run", "s.yaml")

    lines = [" ".join(line.split()) for line in finished.out.splitlines()]
    assert finished.code == 1
    assert [line.split()[:3] for line in lines if "/4" in line] == [
        ["broken", "dead", "0/4"],
        ["flaky", "wobbly", "3/4"],
    ]
    assert "By tag unit 58.3%" in lines
    assert "Commonest failure: check equals, in 5 trials of 2 cases" in lines
    assert "reason output is 'no', expected 'ok'" in lines
    assert lines[-1].startswith("FAILED Case dead must pass every trial")
    assert project.cli("show").out == finished.out


@pytest.mark.slow
def test_the_summary_fits_on_a_screen_however_much_fails(project):
    recorded(project, {f"case-{n}": ["no" * 500] * 3 for n in range(300)})

    out = project.cli("run", "s.yaml").out

    assert len(out.splitlines()) <= 30
    assert "and 292 more (292 broken)" in out


@pytest.mark.slow
def test_a_clean_run_says_what_it_does_not_prove(project):
    recorded(project, {"a": ["ok"] * 20})

    assert (
        "After 20 clean trials, a failure rate up to 13.9% is still plausible"
        in project.cli("run", "s.yaml").out
    )


@pytest.mark.slow
def test_hostile_text_stays_text_everywhere(project):
    recorded(project, {NASTY: [NASTY]}, tags=[NASTY])

    ran = project.cli("run", "s.yaml", "-v", "--out", "o.csv", "--out", "o.jsonl", "--out", "deep/o.json")

    assert ran.code == 1
    assert r"[red]x[/red] :smile: \x1b[2J \x00 \ud800" in ran.out
    assert not {"\x1b", "\x00"} & set(ran.out + ran.err)
    with (project.folder / "o.csv").open(newline="", encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert row["output"].startswith("'=cmd()")
    assert row["case"].startswith("'=cmd()")
    assert json.loads((project.folder / "o.jsonl").read_text())["output"] == NASTY
    assert json.loads((project.folder / "deep/o.json").read_text())["cases"][0]["id"] == NASTY


@pytest.mark.slow
@pytest.mark.parametrize("name", ["o.csv", "o.jsonl"])
def test_an_export_reads_back_as_the_same_figures(project, name):
    recorded(project, {"-1": ["ok", "no"], "b": ["ok", "ok", "ok"]}, cost=0.5)

    ran, shown = (
        project.cli("run", "s.yaml", "--json", "--out", name).json,
        project.cli("show", name, "--json").json,
    )

    for key in ("trials", "pass_rate", "pass_at_k", "score", "cost", "cases"):
        assert ran[key] == shown[key]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "said"), [("o.pdf", "end its name in"), ("r.jsonl", "would be overwritten")]
)
def test_a_bad_export_is_refused_before_the_run(project, name, said):
    recorded(project, {"a": ["ok"]})

    finished = project.cli("run", "s.yaml", "--out", name)

    assert finished.code == 2
    assert said in finished.err
    assert not (project.folder / ".nofluke").exists()


@pytest.mark.slow
def test_an_outcome_that_is_neither_true_nor_false_is_refused(project):
    project.write("o.csv", "Case;Passed\na;TRUE\na;\n")

    finished = project.cli("show", "o.csv")

    assert finished.code == 2
    assert "o.csv:3: `passed` is ''" in finished.err


def test_show_case_prints_a_timeline(project):
    call = {"id": "1", "function": {"name": "find", "arguments": '{"q": 1}'}}
    messages = [
        {"role": "user", "content": "where?"},
        {"role": "assistant", "content": "looking", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "in Oslo"},
        {"role": "assistant", "content": "Oslo"},
    ]
    project.write_rows("r.jsonl", [{"case": "a", "messages": messages}])
    project.run("agent: {recorded: r.jsonl}\nchecks: [{equals: Bergen}]\n")

    lines = [" ".join(line.split()) for line in project.cli("show", "--case", "a").out.splitlines()]

    assert lines[-6:] == [
        "user where?",
        "assistant looking",
        'call find {"q": 1}',
        "result in Oslo",
        "output Oslo",
        "failed equals: output is 'Oslo', expected 'Bergen'",
    ]


@pytest.mark.slow
def test_a_summary_is_not_written_over_a_baseline(project):
    recorded(project, {"a": ["ok"]})
    project.run("s.yaml")
    project.cli("baseline", "--out", "b.json")

    assert "b.json is a baseline" in project.cli("show", "--out", "b.json").err


@pytest.mark.slow
def test_a_plain_run_loads_no_code_for_comparisons_judges_or_other_formats(project):
    scripted(project, {"a": ["ok"]})
    command = [sys.executable, "-m", "nofluke", "run", "s.yaml"]

    done = subprocess.run(
        command,
        env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
        check=True,
    )

    loaded = set(re.findall(r"nofluke\.(?:analysis|reports)\.(\w+)", done.stderr))
    assert {"summary", "terminal"} <= loaded
    assert not loaded & {"comparison", "changes", "snapshots", "judges", "markdown", "junit", "pages"}
    assert "scipy" not in done.stderr
