"""The manual's examples, run as a reader would save them."""

import re
import runpy
import shutil

import pytest
from support import ROOT

import nofluke

# A code block is a file if the text before it ends with the file's name and a colon.
FILE = re.compile(r"`([\w./-]+\.\w+)`:\n\n```\w*\n(.*?)^```", re.DOTALL | re.MULTILINE)
BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def save_files_of(page, project):
    shutil.copytree(ROOT / "examples/refunds", project.folder / "examples/refunds")
    for name, text in FILE.findall((ROOT / page).read_text()):
        project.write(name, text)


def test_the_readmes_baseline_passes_the_same_agent_and_fails_a_worse_one(project):
    save_files_of("README.md", project)
    suite = (project.folder / "refunds.yaml").read_text()
    gated = suite.replace("gate: {pass_rate: 0.9}", "gate: {baseline: refunds.baseline.json}")

    assert project.run("refunds.yaml", seed=1).verdict == "passed"
    accepted = project.cli("accept", project.write("refunds.yaml", gated), "--seed", 1)
    assert accepted.out.splitlines()[-1] in (ROOT / "README.md").read_text()
    assert project.run(gated, seed=2).verdict == "passed"
    worse = project.run(gated.replace("slip_rate: 0.04", "slip_rate: 0.4"), seed=2)
    assert worse.reason.startswith("Worse than refunds.baseline.json")
    assert worse.reason in (ROOT / "README.md").read_text()


@pytest.mark.parametrize(
    ("page", "suite", "verdict"),
    [
        ("suites", "suite.yaml", "passed"),
        ("suites", "cancel.yaml", "passed"),
        ("checks", "suite.yaml", "passed"),
        ("agents", "python.yaml", "passed"),
        ("agents", "command.yaml", "passed"),
        ("agents", "recorded.yaml", "passed"),
        ("baselines", "refunds.yaml", "undecided"),  # It has no baseline yet.
        ("comparing", "refunds.yaml", "passed"),
        ("python", "sums.py", "passed"),
    ],
)
def test_a_suite_in_the_manual_runs(project, page, suite, verdict):
    save_files_of(f"docs/guides/{page}.md", project)

    run = project.run(suite, seed=1, concurrency=60)

    assert run.verdict == verdict
    assert run.pass_rate > 0.9


@pytest.mark.parametrize(
    ("page", "suite", "calls"), [("agents", "sandboxed.yaml", 3), ("models", "suite.yaml", 10)]
)
def test_a_suite_that_needs_a_sandbox_or_a_provider_loads(project, monkeypatch, page, suite, calls):
    save_files_of(f"docs/guides/{page}.md", project)
    monkeypatch.setenv("OPENAI_API_KEY", "never-sent")

    assert nofluke.run(suite, dry_run=True).to_dict()["calls"] == calls


def test_the_tutorial_catches_the_case_that_it_breaks(project):
    save_files_of("docs/tutorial.md", project)
    assert project.run("nofluke.yaml", seed=1).verdict == "undecided"
    assert project.cli("accept", "nofluke.yaml", "--seed", 1).code == 0
    assert project.run("nofluke.yaml", seed=2).verdict == "passed"
    project.write("router.py", (project.folder / "router.py").read_text().replace('"invoice", ', ""))

    broken = project.run("nofluke.yaml", seed=3)

    assert broken.to_dict()["comparison"]["regressed"] == ["copy"]
    assert broken.to_dict()["trials"]["total"] < 100
    assert broken.reason in (ROOT / "docs/tutorial.md").read_text()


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
