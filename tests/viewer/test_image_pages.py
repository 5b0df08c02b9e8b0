"""Images in the report, the viewer and the labelling page, in a browser."""

import pytest
from browsers import expect
from media import PNG, asking_about, png

import nofluke
from nofluke import Case, Suite

pytestmark = pytest.mark.slow


def run_with_images(project, **keywords):
    project.write("a.png", PNG)
    cases = [Case(id="file", input="x", files="a.png"), Case(id="inline", messages=asking_about(PNG))]
    checks = [{"human": "Is it right?"}]
    nofluke.run(Suite(agent=lambda _: "a cat", trials=2, checks=checks, cases=cases), **keywords)


def assert_drawn(page, images, width=16):
    shown = page.locator(".page:visible img")
    expect(shown).to_have_count(images)
    for image in shown.all():
        expect(image).to_have_js_property("naturalWidth", width)


@pytest.mark.parametrize(("case", "images"), [("c0", 1), ("c1", 3)])
def test_each_page_of_the_report_shows_the_image_that_the_file_holds_once(project, page, case, images):
    run_with_images(project, out="o.html")

    page.goto(f"{(project.folder / 'o.html').as_uri()}#r0-{case}")

    assert_drawn(page, images)


def test_the_viewer_shows_images_from_the_store(project, page, viewer):
    run_with_images(project)
    (project.folder / "a.png").unlink()
    page.goto(viewer("latest"))
    home = page.url

    for position, images in enumerate([1, 3]):
        page.goto(f"{home}/cases/{position}")
        assert_drawn(page, images)
    page.goto(f"{home}/label")
    for number in (1, 2):
        expect(page.get_by_role("heading", level=1)).to_contain_text(f"Question {number}")
        assert_drawn(page, 1)
        page.get_by_role("button", name="Yes").click()


def test_a_held_out_case_is_labelled_with_its_image_but_not_the_files_name(project, page, viewer):
    case = Case(id="giveaway", input="x", files=project.write("giveaway.png", png(8)), holdout=True)
    nofluke.run(
        Suite(agent=lambda _: "a cat", trials=1, checks=[{"human": "Right?"}], cases=[case]), holdout=True
    )
    page.goto(viewer("latest"))

    page.goto(f"{page.url}/label")

    assert_drawn(page, 1, width=8)
    assert "giveaway" not in page.content()
