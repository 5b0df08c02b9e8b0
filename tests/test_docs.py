"""The manual's examples, run as a reader would save them."""

import re
import runpy
import shlex
import shutil

import pytest
from ruamel.yaml import YAML
from support import ROOT, needs_providers

import nofluke

# A code block is a file if the text before it ends with the file's name and a colon.
FILE = re.compile(r"`([\w./-]+\.\w+)`:\n\n```\w*\n(.*?)^```", re.DOTALL | re.MULTILINE)
BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
YAML_BLOCK = re.compile(r"^```yaml\n(.*?)^```", re.DOTALL | re.MULTILINE)
# A command's arguments, up to any pipe or redirection, and the output that is shown below it.
COMMAND = re.compile(r"^\$ nofluke ([^|>\n]*).*\n((?:(?!\$ |```).*\n)*)", re.MULTILINE)
RUN_ID_OR_TIME = re.compile(r"\b[0-9a-f]{10}\b|^Time .*|[\d.]+ m?s\b", re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def save_files_of(page, project):
    shutil.copytree(ROOT / "examples/refunds", project.folder / "examples/refunds", dirs_exist_ok=True)
    for name, text in FILE.findall((ROOT / page).read_text()):
        project.write(name, text)


def commands_of(page):
    return COMMAND.findall((ROOT / page).read_text())


def edit(project, name, old, new):
    text = (project.folder / name).read_text()
    assert old in text
    project.write(name, text.replace(old, new))


def run_as_shown(project, command):
    """Run a page's command, assert that it prints what the page shows, and return its exit code."""
    arguments, shown = command
    finished = project.cli(*shlex.split(arguments))
    assert without_ids_and_times(shown) in without_ids_and_times(finished.out), finished.out + finished.err
    return finished.code


def without_ids_and_times(text):
    return " ".join(RUN_ID_OR_TIME.sub("", text).split())


@pytest.mark.slow
def test_the_readmes_baseline_passes_the_same_agent_and_fails_a_worse_one(project):
    save_files_of("README.md", project)
    run, accept, run_worse = commands_of("README.md")

    assert run_as_shown(project, run) == 0
    edit(project, "refunds.yaml", "gate: {pass_rate: 0.9}", "gate: {baseline: refunds.baseline.json}")
    assert run_as_shown(project, accept) == 0
    assert project.run("refunds.yaml", seed=2).verdict == "passed"
    edit(project, "refunds.yaml", "slip_rate: 0.04", "slip_rate: 0.4")
    assert run_as_shown(project, run_worse) == 1


@pytest.mark.slow
def test_the_tutorial_catches_the_case_that_it_breaks(project):
    save_files_of("docs/tutorial.md", project)
    run, accept, run_unchanged, run_broken, accept_edits = commands_of("docs/tutorial.md")

    assert run_as_shown(project, run) == 3
    assert run_as_shown(project, accept) == 0
    assert run_as_shown(project, run_unchanged) == 0

    edit(project, "router.py", '"invoice", ', "")
    assert run_as_shown(project, run_broken) == 1
    broken = project.cli("show", "--json").json
    assert broken["comparison"]["regressed"] == ["copy"]
    assert broken["trials"]["total"] < 100

    edit(project, "router.py", '"charge", ', '"charge", "invoice", ')
    edit(project, "tickets.csv", "\nwet,", "\ndamp,")
    edit(project, "tickets.csv", "name,How do I change my name?,support", "lost,My parcel is lost,shipping")
    assert run_as_shown(project, accept_edits) == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "codes"), [("suites", [0]), ("baselines", [0, 0]), ("comparing", [0, 1, 1, 1, 0]), ("race", [0])]
)
def test_a_guides_commands_print_what_it_shows(project, page, codes):
    save_files_of(f"docs/guides/{page}.md", project)

    assert [run_as_shown(project, command) for command in commands_of(f"docs/guides/{page}.md")] == codes


@pytest.mark.parametrize(
    ("page", "suite", "verdict"),
    [
        ("suites", "tickets.yaml", "passed"),
        ("suites", "cancel.yaml", "passed"),
        ("checks", "suite.yaml", "passed"),
        ("agents", "python.yaml", "passed"),
        ("agents", "command.yaml", "passed"),
        ("agents", "recorded.yaml", "passed"),
        pytest.param("traces", "suite.yaml", "passed", marks=needs_providers),
        ("baselines", "refunds.yaml", "undecided"),  # It has no baseline yet.
        ("python", "sums.py", "passed"),
        ("plugins", "words.py", "passed"),
    ],
)
def test_a_suite_in_the_manual_runs(project, page, suite, verdict):
    save_files_of(f"docs/guides/{page}.md", project)

    run = project.run(suite, seed=1, concurrency=60)

    assert run.verdict == verdict
    assert run.pass_rate > 0.9


@pytest.mark.parametrize(
    ("pages", "suite", "calls"),
    [
        (["agents", "isolation"], "sandboxed.yaml", 3),
        (["models"], "suite.yaml", 10),
        (["judges"], "suite.yaml", 10),
        (["http"], "suite.yaml", 10),
        (["conversations"], "cancel.yaml", 60),
    ],
)
def test_a_suite_that_needs_a_sandbox_or_a_service_loads(project, monkeypatch, pages, suite, calls):
    for page in pages:
        save_files_of(f"docs/guides/{page}.md", project)
    monkeypatch.setenv("OPENAI_API_KEY", "never-sent")
    monkeypatch.setenv("SERVICE_TOKEN", "never-sent")

    assert nofluke.run(suite, dry_run=True).to_dict()["calls"] == calls


@pytest.mark.parametrize("page", [pytest.param("checks", marks=pytest.mark.slow), "judges"])
def test_the_checks_that_a_guide_lists_are_valid(project, monkeypatch, page):
    monkeypatch.setenv("OPENAI_API_KEY", "never-sent")
    project.write("reply.schema.json", '{"type": "object"}')
    project.write("hidden_test.py", "")
    blocks = map(YAML(typ="safe").load, YAML_BLOCK.findall((ROOT / f"docs/guides/{page}.md").read_text()))
    checks = [check for block in blocks if list(block) == ["checks"] for check in block["checks"]]
    suite = nofluke.Suite(
        agent=str.upper,
        judge={"model": "openai:gpt-4o"},
        checks=checks,
        cases=[nofluke.Case(input="Hello", expected="HELLO")],
    )

    assert len(checks) >= 5
    assert nofluke.run(suite, dry_run=True).to_dict()["calls"] == 10


def test_the_reference_is_what_the_code_says():
    pages = runpy.run_path(ROOT / "scripts/reference.py")["pages"]()

    assert {path: path.read_text() for path in pages} == pages, "run `make docs`"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_manual_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


def test_the_architecture_page_names_files_and_state_that_exist():
    source = ROOT / "src" / "nofluke"
    page = (ROOT / "docs" / "concepts" / "architecture.md").read_text()
    files = set(re.findall(r"`([\w/]+\.py)`", page))
    state = re.findall(r"^\| (`.+`) \| `([\w/]+\.py)` \|", page, re.MULTILINE)

    assert len(files) > 15 and [name for name in files if not (source / name).is_file()] == []
    assert len(state) > 15
    for names, file in state:
        for name in re.findall(r"\w+", names):
            assert re.search(rf"^{name}\b", (source / file).read_text(), re.MULTILINE), f"{name} in {file}"
