"""Each row of docs/reference/limits.md states the limit that the code has, and no limit lacks a row."""

import json
import re
from pkgutil import resolve_name

import pytest
from support import ROOT

import nofluke
from nofluke.core import limits

UNITS = {"": 1, "s": 1, "kB": 1000, "MB": 2**20, "weeks": 7 * 86400}

# The first cell of a row, and the constant in nofluke that sets its value.
CONSTANTS = {
    "Size of a YAML file": "core.limits:YAML_CHARS",
    "Values in a YAML file, with aliases expanded": "core.limits:YAML_VALUES",
    "Text in a YAML file, with aliases expanded": "core.limits:JSON_CHARS",
    "Size of a JSON file": "core.limits:JSON_CHARS",
    "Length of one line in a CSV or JSONL file": "core.limits:JSON_CHARS",
    "Size of a CSV, TSV or JSONL file, unzipped": "core.limits:STREAM_CHARS",
    "Compression ratio of a `.gz` file": "core.limits:GZIP_RATIO",
    "Unzipped size up to which any compression ratio is allowed": "core.limits:GZIP_FREE_BYTES",
    "Size of an Inspect `.eval` log, unzipped": "core.limits:STREAM_CHARS",
    "Size of one sample in an `.eval` log, unzipped": "core.limits:JSON_CHARS",
    "Compression ratio of an `.eval` log": "core.limits:GZIP_RATIO",
    "Size of an xlsx workbook, unzipped": "core.limits:XLSX_BYTES",
    "Cells in an xlsx sheet, from A1 to its last row and column": "core.limits:XLSX_CELLS",
    "Levels of nesting in YAML or JSON": "core.limits:NESTING",
    "Non-blank rows searched for a table's header": "files.tables:HEADER_WITHIN",
    "Size of `SKILL.md`, or of a skill's input file that is sent as text": "core.limits:YAML_CHARS",
    "Total size of the files sent to Dask workers": "cluster.files:_MOST_BYTES",
    "Number of files sent to Dask workers": "cluster.files:_MOST_FILES",
    "Cases in a suite or a file of outcomes": "core.limits:CASES",
    "Trials of one case, pytest test or row of counts": "core.limits:TRIALS",
    "Classes in a suite with `classification`": "core.limits:CLASSES",
    "Characters in the name of a class": "core.limits:LABEL_CHARS",
    "Unknown labels listed in a classifier's JSON": "reports.classes:_UNKNOWN_LABELS",
    "Commits that `nofluke bisect` searches": "core.limits:BISECT_COMMITS",
    "Time for `checkout.build`": "core.limits:BUILD_SECONDS",
    "`k` in a gate": "core.limits:TRIALS",
    "Trials in a run (for each variant) or a file of outcomes": "core.limits:RUN_TRIALS",
    "Trials of one case in a baseline file": "loading.baseline_file:_MOST_TRIALS",
    "`concurrency`": "core.limits:CONCURRENCY",
    "A simulated user's `max_turns`": "core.limits:TURNS",
    "Items in a judge's `checklist` or `criteria`": "checks.judge.check:_MOST_ITEMS",
    "Files of one case that a model is sent": "files.attachments:MOST_FILES",
    "Total size of those files": "files.attachments:MOST_BYTES",
    "Arms in an A/B test": "features.ab.events:_MOST_ARMS",
    "Metrics in an A/B test": "features.ab.workflow:_MOST_METRICS",
    "Magnitude of a value in an A/B test": "features.ab.events:_LARGEST",
    "A duration, as in `--every` or `--keep`": "core.monitoring:_LONGEST",
    "Time for the agent, unless the suite sets `timeout`": "core.suite:Suite.timeout",
    "Time for one check, unless the suite sets `timeout`": "core.suite:Suite.timeout",
    "Size of the agent's output, stdout or HTTP reply": "core.limits:TRACE_CHARS",
    "Size of a [captured](../guides/capture.md) model call's request": "core.limits:CAPTURED_BYTES",
    "Size of a captured model call's reply": "core.limits:CAPTURED_BYTES",
    "Levels of nesting in the agent's output": "core.limits:NESTING",
    "Size of a file read by `in_file`": "core.limits:TRACE_CHARS",
    "Time for one regex search": "core.limits:REGEX_SECONDS",
    "Time for a fixture's set-up, its teardown, or `state`": "core.limits:FIXTURE_SECONDS",
    "Characters in a judge's reply": "checks.judge.replies:_LONGEST",
    "Sentences in an answer that `grounded_in` judges": "checks.judge.grounding:_MOST_SENTENCES",
    "Characters in that answer and its context together": "checks.judge.grounding:_MOST_CHARS",
    "Time for an MCP server to start": "agents.tools.mcp_servers:START_SECONDS",
    "Time for the model to propose a prompt in `nofluke optimize`": "features.improve.proposer:_SECONDS",
    "Time for an alert webhook to answer": "features.monitor.delivery:_WEBHOOK_SECONDS",
    "Time for an alert command to exit": "features.monitor.delivery:_COMMAND_SECONDS",
    "Changed files of the trial's folder listed in a trace": "files.folders:_LISTED_CHANGES",
    "Size of a changed file whose text a trace keeps": "files.folders:_TEXT_BYTES",
    "Total text of changed files in a trace": "files.folders:_ALL_TEXT_BYTES",
    "Size of a changed file whose diff a trace keeps": "files.diffs:_FILE_BYTES",
    "Total size of a fixture's files that can get a diff": "files.diffs:_REMEMBERED_BYTES",
    "Characters of all the diffs in a trace": "files.diffs:_ALL_DIFF_CHARS",
    "Characters kept of a `command` check's output": "checks.folder:_PRINTED_CHARS",
    "Replies that one trial records for [replay](../guides/replay.md); with more, its case is live": (
        "core.limits:RECORDED_REPLY_CHARS"
    ),
    "Text of one trial's requests that is kept to show how a replay differs": (
        "core.limits:RECORDED_REQUEST_CHARS"
    ),
    "Characters in one stored value of a case's `meta`": "workflows.records:_META_CHARS",
    "Outputs saved in a baseline for each case": "workflows.baselines.entries:SAVED_OUTPUTS",
    "Outputs saved in a baseline for each case with a pairwise judge": (
        "workflows.baselines.entries:_SAVED_FOR_PAIRWISE"
    ),
    "Characters in a saved output, unless a check uses `$baseline`": (
        "workflows.baselines.entries:_OUTPUT_CHARS"
    ),
    "Characters of each tool result shown to a judge": "checks.judge.prompts:_RESULT_CHARS",
    "Characters of the agent's files shown to a judge by `nofluke skill`": (
        "features.improve.blinding:_FILE_CHARS"
    ),
    "Other cases' values in an audit's `all_expected` answer, besides the last": (
        "features.audit.probes:MOST_VALUES"
    ),
    "Characters after which that answer takes no more of them": "features.audit.probes:MOST_CHARS",
    "Files of a judge's folder that a regrade compares": "agents.judge_inputs:_MOST_FILES",
    "Failures shown to the model that proposes prompts": "features.improve.proposer:_EXAMPLES",
    "Characters of each value shown to the model that proposes prompts": "features.improve.proposer:_CHARS",
    "Runs on one page of the viewer": "viewer.library:RUNS_A_PAGE",
    "Cases on one page of the viewer": "viewer.routes:_CASES_A_PAGE",
    "Trials on one page of the viewer": "viewer.routes:_TRIALS_A_PAGE",
    "Approximate size of an HTML report": "reports.pages.report:MOST_BYTES",
    "Images and PDFs in an HTML report, on top of that": "reports.pages.media:MOST_BYTES",
    "Images and PDFs shown for one value on a page": "reports.pages.media:_MOST_IN_A_VALUE",
    "Cases listed in HTML as worse, and as many as better": "reports.pages.changes:MOST_CHANGES",
    "Size of a Markdown summary": "reports.markdown:MOST_BYTES",
    "Rows in a table of a result that a notebook displays": "reports.pages.notebook:ROWS",
    "Undelivered alerts kept for each receiver": "features.monitor.delivery:_MOST_WAITING",
}


def with_condition(length):
    when = "cases.a.passed and".ljust(length - len("True")) + "True"
    cases = [{"id": "a", "input": "a"}, {"input": "b", "when": when}]
    return {"agent": {"command": ["cat"]}, "checks": [{"min_length": 1}], "cases": cases}


def prompt_spec(top=5, **keys):
    criterion = {"key": "tone", "type": "scale", "min": 0, "max": top, "description": "Is it kind?"}
    benchmark = {
        "name": "a",
        "messages": [{"role": "user", "content": "Hi"}],
        "evaluationCriteria": [criterion],
    }
    return {"agent": {"model": "gpt-4o"}, "benchmarks": [benchmark], **keys}


def with_pattern(length):
    return prompt_spec(generators={"code": {"type": "pattern", "format": f"{{{{alpha.length({length})}}}}"}})


# For a limit that has no constant: a function that makes a suite of the given size.
SUITES = {
    "Characters in a `when` or `runCondition` expression": with_condition,
    "Top of a Prompt Spec scale (the bottom is 0 or more)": prompt_spec,
    "`length` in a Prompt Spec pattern": with_pattern,
}
ROUNDS = "Rounds of `nofluke optimize`"


def read_rows():
    """Return the name and the value of each row on the page."""
    text = (ROOT / "docs/reference/limits.md").read_text()
    return [row for row in re.findall(r"^\| (.+?) \| (.+?) \|", text, re.MULTILINE) if row[0] != "Limit"]


def stated(name):
    number, _, unit = dict(read_rows())[name].partition(" ")
    return float(number.replace(",", "")) * UNITS[unit]


def test_every_row_is_checked_here():
    assert sorted(name for name, _ in read_rows()) == sorted([*CONSTANTS, *SUITES, ROUNDS])


def test_every_limit_in_the_limits_module_has_a_row():
    defined = {f"core.limits:{name}" for name in vars(limits) if name.isupper() and name != "MB"}

    assert defined - set(CONSTANTS.values()) == set()


@pytest.mark.parametrize("name", CONSTANTS)
def test_a_row_states_the_value_of_its_constant(name):
    assert stated(name) == resolve_name(f"nofluke.{CONSTANTS[name]}")


@pytest.mark.parametrize("name", SUITES)
def test_a_rows_value_is_accepted_and_one_more_is_refused(project, monkeypatch, name):
    monkeypatch.setenv("OPENAI_API_KEY", "never-sent")
    most = int(stated(name))
    nofluke.run(project.write("most.yaml", json.dumps(SUITES[name](most))), dry_run=True)

    with pytest.raises(nofluke.NoflukeError):
        nofluke.run(project.write("more.yaml", json.dumps(SUITES[name](most + 1))), dry_run=True)


def test_optimize_takes_as_many_rounds_as_its_row_states(project):
    most = int(stated(ROUNDS))

    refused = project.cli("optimize", "suite.yaml", "--rounds", most + 1)

    assert refused.code == 2
    assert re.search(rf"--rounds.*\b{most}\b", refused.err)
