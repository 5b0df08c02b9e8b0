"""Images in the HTML report, and their absence from the terminal and Markdown."""

import re

import pytest
from media import PDF, PNG, asking_about, base64, data_url, png
from servers import completion

import nofluke
from nofluke import Case, Suite, ToolCall, Trace
from nofluke.reports.pages import media

pytest_plugins = ["servers"]

OK = {"contains": "ok"}
SVG = b'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"><script>alert(2)</script></svg>'


def report_of(project, agent, *cases):
    suite = Suite(agent=agent, trials=3, checks=[OK], cases=list(cases))
    project.run(suite, holdout=any(case.holdout for case in cases))
    assert project.cli("show", "--out", "o.html").code in (0, 1)
    return (project.folder / "o.html").read_text()


@pytest.mark.slow
def test_the_report_holds_each_image_and_pdf_once(project):
    project.write("a.png", PNG)
    project.write("b.pdf", PDF)
    shot = png(seed=1)

    def agent(_):
        return Trace(
            output=f"no: {data_url(PNG)}", tool_calls=[ToolCall("look", {}, {"shot": data_url(shot)})]
        )

    page = report_of(
        project, agent, Case(input="x", files=["a.png", "b.pdf"]), Case(messages=asking_about(PNG))
    )

    assert [page.count(base64(content)[:80]) for content in (PNG, shot, PDF)] == [1, 1, 1]
    assert f'src="{data_url(PNG)}"' in page


@pytest.mark.slow
def test_svg_and_html_are_never_active_content(project, serve):
    project.write("logo.svg", SVG)
    project.write("page.html", "<script>alert(3)</script>")
    output = f'{data_url(SVG, "image/svg+xml")} {data_url(SVG, "image/png")} <img data-file="{"0" * 64}">'

    page = report_of(
        project, serve(completion(output)).agent(), Case(input="x", files=["logo.svg", "page.html"])
    )

    assert "&lt;script&gt;alert(2)" in page and "&lt;script&gt;alert(3)" in page
    assert "<img" not in page and base64(SVG) not in page


@pytest.mark.slow
def test_a_held_out_cases_files_are_not_in_the_report(project):
    hidden = png(seed=1)
    project.write("open.png", PNG)
    project.write("hidden.png", hidden)
    cases = Case(input="x", files="open.png"), Case(input="y", files="hidden.png", holdout=True)

    page = report_of(project, lambda _: "no", *cases, Case(messages=asking_about(hidden), holdout=True))

    assert base64(PNG) in page
    assert base64(hidden) not in page and "hidden.png" not in page


def test_images_past_the_cap_are_left_out_and_a_failing_case_keeps_its_own(project, monkeypatch):
    monkeypatch.setattr(media, "MOST_BYTES", len(data_url(PNG)) + 100)
    cases = [
        Case(input=name, files=project.write(f"{name}.png", png(seed=seed)))
        for seed, name in enumerate(["ok", "no"])
    ]

    nofluke.run(Suite(agent=lambda text: text, trials=1, checks=[OK], cases=cases), out="o.html")

    page = (project.folder / "o.html").read_text()
    assert base64(png(seed=1)) in page and base64(png(seed=0)) not in page
    assert "Left out of this file. <code>nofluke view</code> shows it." in page


@pytest.mark.slow
def test_the_terminal_markdown_and_junit_print_no_base64(project):
    block = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": base64(PNG)}}
    cases = [
        Case(id="openai", messages=asking_about(PNG), expected=data_url(other := png(seed=2))),
        Case(id="anthropic", messages=[{"role": "user", "content": [block]}], expected="x"),
        Case(id="varied", input=data_url(PNG), variations=[data_url(other)], expected="x"),
    ]
    project.run(Suite(agent=lambda asked: asked, trials=2, checks=[{"equals": "$expected"}], cases=cases))

    printed = [project.cli("show", "--verbose", "--out", "o.md", "--out", "o.xml").out]
    printed += [project.cli("show", "--case", case.id, "--verbose").out for case in cases]
    printed += [(project.folder / name).read_text() for name in ("o.md", "o.xml")]

    assert not re.findall(".{0,80}iVBOR", "\n".join(printed))
    assert re.search(r"What is this\?\s+\[image/png, \d+ bytes\]", printed[1])
