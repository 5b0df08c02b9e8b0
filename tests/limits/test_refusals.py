"""Input past a limit is refused by a process that could afford neither to expand it nor to read it all."""

import gzip
import io
import os
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from nofluke.core import limits
from nofluke.core.limits import MB

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")

CAPPED = """
import resource, runpy
resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30, 2 * 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
runpy.run_module("nofluke", run_name="__main__")
"""
START = "agent: {command: [cat]}\nchecks: [{min_length: 1}]\n"


def capped(project, *args):
    # Each thread reserves address space, and by default there are more of them with more cores.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return project.finish(
        subprocess.Popen([sys.executable, "-c", CAPPED, *args], env=env, text=True, **pipes)
    )


def refusal(project, suite, *flags):
    project.write("suite.yaml", suite)
    return message_of(capped(project, "run", "suite.yaml", *flags))


def message_of(finished):
    assert finished.code == 2, finished.err[-2000:]
    assert "fix: " in finished.err
    return finished.err


def cases_in(name):
    return f"{START}cases: [{{file: {name}}}]\n"


def gzipped(head, piece, megabytes):
    """A gzip file may be several, end to end."""
    return gzip.compress(head) + gzip.compress(piece * (MB // len(piece))) * megabytes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "megabytes", "said"),
    [
        ("cases.yaml", 3000, "cases.yaml: the file is over the limit of 8 MB"),
        ("cases.json", 3000, "cases.json: the file is over the limit of 256 MB"),
        ("cases.jsonl", 3000, "cases.jsonl: a line is over the limit of 256 MB"),
        ("cases.csv", 5000, "cases.csv: the file is over the limit of 4,096 MB"),
    ],
)
def test_a_file_that_is_too_large(project, name, megabytes, said):
    os.truncate(project.write(name, ""), megabytes * MB)  # Sparse, so it takes no room.

    assert said in refusal(project, cases_in(name))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cases.yaml", "[" * MB),
        ("cases.json", "[" * MB),
        ("cases.jsonl", '{"input":' * 101 + "1" + "}" * 101),
    ],
    ids=["yaml", "json", "jsonl"],
)
def test_nesting(project, name, text):
    project.write(name, text)

    assert "nested over 100 deep" in refusal(project, cases_in(name))


@pytest.mark.slow
def test_json_nested_too_deeply_in_a_cell_is_only_text(project):
    project.write("cases.csv", 'input,meta\nx,"{""a"":' + "[" * 500 + "]" * 500 + '}"\n')

    assert "cases.csv:2: meta should be a mapping" in refusal(project, cases_in("cases.csv"))


def aliases(first, levels, width):
    later = (f"&a{level + 1} [{', '.join([f'*a{level}'] * width)}]" for level in range(levels))
    return f"[&a0 {first}, {', '.join(later)}]"


@pytest.mark.slow
@pytest.mark.parametrize(
    "value",
    [aliases("x", 12, 9), aliases("x" * 100_000, 6, 9), aliases("x", 150, 1), "&itself [*itself, *itself]"],
    ids=["many values", "much text", "many levels", "endless"],
)
def test_yaml_aliases(project, value):
    said = refusal(project, f"{START}cases: [{{input: {value}}}]\n")

    assert "suite.yaml:3: this expands to over 2,000,000 values, 256 MB or 100 levels" in said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "head", "piece"),
    [("cases.jsonl.gz", b'{"input": 1}', b"\n"), ("cases.json.gz", b"[", b"[],")],
    ids=["blank lines", "empty lists"],
)
def test_gzip_expansion(project, name, head, piece):
    project.write(name, gzipped(head, piece, 4000))

    assert f"{name}: it unzips to over 300 times its size" in refusal(project, cases_in(name))


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [["show"], ["calibrate"], ["ab", "--arm", "arm", "--metric", "passed"]],
    ids=lambda words: words[0],
)
def test_every_command_that_reads_rows_has_the_same_limits(project, command):
    project.write("rows.csv.gz", gzipped(b"case,passed,arm,human,judge\n", b",", 4000))

    assert "unzips to over 300 times" in message_of(capped(project, *command, "rows.csv.gz"))


@pytest.mark.slow
def test_a_small_file_may_unzip_to_any_number_of_times_its_size(project):
    project.write("cases.csv.gz", gzipped(b"id,input\nlong,", b"a", 2))

    assert project.run(cases_in("cases.csv.gz"), trials=1).rows[0]["output"] == "a" * 2 * MB


@pytest.mark.slow
def test_a_workbook_that_unzips_to_too_much(project):
    with (
        zipfile.ZipFile("cases.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as member,
    ):
        member.writelines([bytes(MB)] * 513)

    assert "cases.xlsx: it unzips to over 512 MB" in refusal(project, cases_in("cases.xlsx"))


@pytest.mark.slow
def test_a_sheet_with_a_cell_in_its_far_corner(project):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["XFD1048576"] = "input", "stray"
    book.save(saved)
    project.write("cases.xlsx", saved.getvalue())

    assert "cases.xlsx: a sheet spans over 50,000,000 cells" in refusal(project, cases_in("cases.xlsx"))


@pytest.mark.slow
def test_too_many_cases(project):
    project.write("cases.csv", "input\n" + "".join(f"{number}\n" for number in range(limits.CASES + 1)))

    assert "cases.csv holds over 1,000,000 cases" in refusal(project, cases_in("cases.csv"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "flags", "said"),
    [
        ("trials: 1000000000000", [], "100000"),
        ("", ["--trials", "1000000000000"], "100000"),
        ("trials: auto\ngate: {pass_at_k: {k: 1000000000000, min: 1}}", [], "100000"),
        ("trials: 100000", [], "1,000 cases come to 100,000,000 trials, over the limit of 20,000,000"),
        ("concurrency: 1000000000", [], "5000"),
    ],
    ids=["in the suite", "as a flag", "by way of k", "cases times trials", "at once"],
)
def test_too_many_trials(project, keys, flags, said):
    project.write_rows("cases.jsonl", [{"input": number} for number in range(1000)])

    assert said in refusal(project, cases_in("cases.jsonl") + keys, *flags)
    assert not (project.folder / ".nofluke").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent", ["{command: [yes]}", "{python: 'bot.py:answer'}", "{python: 'bot.py:answer', isolate: true}"]
)
def test_too_much_output_is_an_error_of_that_trial_and_is_not_stored(project, agent):
    project.write("bot.py", "def answer(text): return text * 40 * 2**20")
    project.write("suite.yaml", f"agent: {agent}\ncases: [{{input: x, checks: [{{min_length: 1}}]}}]")

    finished = capped(project, "run", "suite.yaml", "--trials", "1")

    assert finished.code == 1, finished.err[-2000:]
    assert "over the limit of 32 MB" in finished.out
    assert (project.folder / ".nofluke/runs.db").stat().st_size < MB
