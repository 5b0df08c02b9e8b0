"""The HTML that a notebook shows for a run or a comparison."""

import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest

import nofluke
from nofluke import Case, Suite

MARKUP = "<img src=x onerror=alert(1)>"


class Parsed(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def suite(agent, cases=1, trials=20, **keys):
    listed = [Case(id=f"{MARKUP}{n}", input=MARKUP, tags=MARKUP) for n in range(cases)]
    checks = [nofluke.checks.Equals(MARKUP, name=MARKUP)]
    return Suite(name=MARKUP, agent=agent, trials=trials, checks=checks, cases=listed, **keys)


def test_a_run_and_a_comparison_say_what_happened_and_keep_text_as_text(project):
    old = nofluke.run(suite(str), name=MARKUP)
    new = nofluke.run(suite(str.upper), baseline=old)
    variants = {MARKUP: {}, "loud": str.upper}
    both = nofluke.run(suite(str, variants=variants), variant=list(variants))
    shown = {
        "Passed.": old,
        "regressed20/200/20": new,
        "Worse than": nofluke.compare(old, new),
        "2 variants": both,
        "Dry run.": nofluke.run(suite(str), dry_run=True),
    }

    for words, result in shown.items():
        page = Parsed(result)
        assert words in page.text and MARKUP in page.text
        assert not page.tags & {"img", "script", "a", "link"} and page.attributes == {"class"}


def test_a_classifier_shows_its_classes_and_confusions(project):
    cases = [Case(input="a", expected=MARKUP), Case(input="b", expected="spam")]
    classifier = Suite(
        agent=lambda _: MARKUP, trials=3, classification={"expected": "$expected"}, cases=cases
    )

    page = Parsed(nofluke.run(classifier))

    assert "Precision" in page.text and "spam30" in page.text and "img" not in page.tags


def test_the_fields_of_matches_are_shown(project):
    case = Case(input="a", checks=[{"matches": {"total": 3, "payee": "Ann"}}])

    page = Parsed(nofluke.run(Suite(agent=lambda _: {"total": 3, "payee": "Bo"}, trials=3, cases=[case])))

    assert "payeematches10%" in page.text and "totalmatches1100%" in page.text


def test_a_simulated_users_cost_stands_apart(project):
    user = {"agent": lambda _: nofluke.Trace(output="###STOP###", cost=0.5), "goal": "Say hello."}
    case = Case(input="Hi", checks=[{"min_length": 1}])

    run = nofluke.run(
        Suite(agent=lambda _: nofluke.Trace("Hello", cost=2), user=user, trials=3, cases=[case])
    )

    assert (run.cost, run.user_cost) == (6, 1.5)
    assert re.search(r"Usersimulated.*\$1\.50", Parsed(run).text)


def test_every_style_is_scoped(project):
    (style,) = re.findall("<style>(.*)</style>", nofluke.run(suite(str))._repr_html_(), re.DOTALL)

    selectors = re.findall(r"([^{}]+)\{", re.sub(r"/\*.*?\*/|\([^{}]*\)", "", style))
    assert selectors and all(one.strip().startswith("div.nofluke") for one in ",".join(selectors).split(","))


@pytest.mark.slow
def test_a_large_run_stays_small(project):
    html = nofluke.run(suite(lambda text: text * 500, cases=500, trials=1))._repr_html_()

    assert len(html) < 15_000 and "And 490 more." in html


@pytest.mark.slow
def test_a_long_run_in_a_script_prints_nothing(project):
    script = """
        import time, nofluke
        case = nofluke.Case(input="a", checks=[{"equals": "a"}])
        assert nofluke.run(nofluke.Suite(agent=lambda text: time.sleep(1.2) or text, trials=1, cases=[case]))
    """

    finished = subprocess.run([sys.executable, project.write("script.py", script)], capture_output=True)

    assert (finished.returncode, finished.stdout, finished.stderr) == (0, b"", b"")
