import html
import re

import pytest
from markdown_it import MarkdownIt
from scripted import HOSTILE, scripted
from simulated import simulated

import nofluke


def rendered(project, name="o.md"):
    return (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .render((project.folder / name).read_text())
    )


@pytest.fixture
def step_summary(project, monkeypatch):
    path = project.write("step.md", "Written by an earlier command")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(path))
    return path


def test_it_starts_with_the_verdict_and_names_what_regressed(project):
    scripted(project, {"a": ["ok"] * 20, "b": ["ok"] * 20}, name="main")
    scripted(project, {"a": ["no"] * 20, "b": ["ok"] * 20}, baseline="main", out="o.md")

    lines = (project.folder / "o.md").read_text().splitlines()

    assert lines[0] == "## ❌ Failed: shop"
    assert lines[2].startswith("**Why:** Worse than main")
    assert any(
        line.startswith("| <code>a</code> | regressed | 20/20 | 0/20 | <code>equals") for line in lines
    )


def test_it_states_the_same_facts_as_the_terminal(project):
    scripted(project, {"a": ["ok", "no", "ok", "ok"], "b": ["ok"] * 4}, out="o.md")

    terminal, page = project.cli("show").out, (project.folder / "o.md").read_text()

    assert "Pass rate  87.5%  (7 passed, 1 failed)" in terminal
    assert "| Pass rate | **87.5%** (7 passed, 1 failed) |" in page
    for label in ("95% range", "All of k"):
        assert f"| {label} | {re.search(f'{label} +(.*)', terminal)[1].rstrip()} |" in page


def test_variants_get_a_table_and_the_one_that_failed_comes_first(project):
    variants = {"old": {"params": {"drop": 0}}, "new": {"params": {"drop": 1}}}

    nofluke.run(simulated([1, 1], variants=variants), variant=["old", "new"], out="o.md")

    assert re.findall(r"<h\d>(.*)</h", rendered(project)) == [
        "❌ Failed: sim",
        "❌ Failed: sim (new)",
        "✅ Passed: sim (old)",
    ]
    assert "<td>sim (new)</td>\n<td>❌ Failed</td>\n<td>0% (" in rendered(project)


def test_hostile_text_stays_text(project):
    scripted(project, {HOSTILE[60:]: [HOSTILE], HOSTILE: ["ok", "*b* _i_ ~~s~~ $x$ \\"]}, out="o.md")

    page = rendered(project)

    ours = {"h2", "p", "strong", "code", "table", "thead", "tbody", "tr", "th", "td", "blockquote"}
    assert set(re.findall(r"<([!\w]+)", page)) <= ours
    assert page.count("<h2>") == 1
    assert "<!channel> @octocat #12 | `tick` [a](https://example.com)" in html.unescape(page)
    assert "*b* _i_ ~~s~~ $x$ \\" in html.unescape(page)
    assert not re.search(r"@\w|#\d", re.sub(r"<code>.*?</code>", "", page))
    assert not {"\x00", "\x1b"} & set(page)


@pytest.mark.slow
def test_the_command_appends_to_the_step_summary_and_the_library_does_not(project, step_summary):
    scripted(project, {"a": ["ok"] * 10}, name="first")
    assert step_summary.read_text() == "Written by an earlier command"

    assert project.cli("run", "s.yaml", "--json").json["verdict"] == "passed"
    assert project.cli("compare", "first").code == 0

    headings = re.findall(r"<h2>(.*?):", rendered(project, "step.md"))
    assert headings == ["✅ Passed", "✅ No clear difference"]
    assert step_summary.read_text().startswith("Written by an earlier command\n\n")


@pytest.mark.slow
def test_the_step_summary_stays_within_its_limit(project, step_summary):
    scripted(project, {f"случай-{n}": ["нет" * 99] for n in range(20)})
    step_summary.write_bytes(b"x" * (2**20 - 1500))

    assert project.cli("show").code == 1

    assert step_summary.stat().st_size <= 2**20
    assert "## ❌ Failed" in step_summary.read_text()
    assert step_summary.read_text().endswith("|\n\n_Cut short to fit. The HTML report has the rest._\n")


@pytest.mark.slow
def test_a_step_summary_that_cannot_be_written_does_not_change_the_exit_code(project, monkeypatch):
    scripted(project, {"a": ["ok"]})
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(project.folder / "gone" / "step.md"))

    finished = project.cli("show")

    assert finished.code == 0
    assert "cannot write to GITHUB_STEP_SUMMARY" in finished.err
