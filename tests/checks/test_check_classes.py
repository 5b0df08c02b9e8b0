"""One check class works in a suite, in a plugin and as a built-in check."""

import json
import subprocess
import sys
import threading
from dataclasses import dataclass
from operator import attrgetter
from textwrap import dedent

import pytest
from extending import extend_package

import nofluke
from nofluke import Case, Score, Suite, checks
from nofluke.core.plan import Selection
from nofluke.loading.planning import Planner

WORDS = '''
    from dataclasses import dataclass

    from nofluke.checks.base import CheckContext, OutputCheck, negated
    from nofluke.core.score import Score

    __all__ = ["MaxWords", "NotMaxWords"]


    @dataclass
    class MaxWords(OutputCheck):
        """Passes if the output has at most this many words."""

        limit: int

        def grade(self, context: CheckContext) -> Score:
            words = len(context.output.split())
            return Score(passed=words <= self.limit, reason=f"{words} words")


    NotMaxWords = negated(MaxWords)
'''
SUITE = """
    agent: {python: "bot.py:answer"}
    trials: 1
    cases: [{input: one two three, expected: 3}]
    checks:
      - {max_words: $expected, at: text}
      - {not_max_words: 2, at: text}
      - {not_max_words: 5, at: text, name: too-short}
"""


def install_as_plugin(folder, monkeypatch, project, source=WORDS):
    project.write(folder / "words.py", source)
    project.write(folder / "words-1.dist-info/METADATA", "Name: words\nVersion: 1\n")
    project.write(
        folder / "words-1.dist-info/entry_points.txt", "[nofluke.checks]\nmax_words = words:MaxWords"
    )
    monkeypatch.setenv("PYTHONPATH", str(folder))


def add_as_built_in(folder, monkeypatch, project):
    line, after = "from nofluke.checks.words import *", "from nofluke.checks.tools import *"
    extend_package(
        folder,
        monkeypatch,
        file="checks/words.py",
        source=WORDS,
        table="checks/__init__.py",
        after=after,
        line=line,
    )


@pytest.mark.slow
@pytest.mark.parametrize("add", [add_as_built_in, install_as_plugin])
def test_a_new_check_is_one_file_and_one_line(project, tmp_path_factory, monkeypatch, add):
    add(tmp_path_factory.mktemp("site"), monkeypatch, project)
    project.write("bot.py", "def answer(question): return {'text': question}")

    run = project.cli("run", project.write("suite.yaml", SUITE), "--out", "rows.jsonl")

    row = json.loads((project.folder / "rows.jsonl").read_text())
    assert run.code == 1
    assert [score["passed"] for score in row["scores"]] == [True, True, False]
    assert row["reason"] == "too-short: 3 words, which is not allowed"
    keys = project.cli("schema").json["definitions"]["check"]["properties"]
    assert {"max_words", "not_max_words"} <= keys.keys()


@dataclass
class MaxWords(checks.OutputCheck):
    limit: int

    def grade(self, context):
        words = len(context.output.split())
        return Score(passed=words <= self.limit, reason=f"{words} words")


@dataclass
class PlainMaxWords:
    limit: int

    async def grade(self, context):
        return len(context.output.split()) <= self.limit


def test_an_instance_takes_references_and_the_common_options(project):
    row = project.trial(
        lambda _: {"title": "a b c"},
        MaxWords("$expected", at="title"),
        MaxWords(2, at="title", name="short", weight=3),
        checks.NotAllOf([MaxWords(2, at="title")]),
        expected=3,
    )

    assert [score["check"] for score in row["scores"]] == ["max_words", "short", "not_all_of"]
    assert (row["score"], row["reason"]) == (0.4, "short: 3 words")


def test_a_dataclass_needs_no_base_class(project):
    row = project.trial(lambda _: "a b c", PlainMaxWords("$expected"), expected=2)

    assert row["reason"] == "plain_max_words: plain_max_words returned False"


RELEASED_PLUGIN = """
    from dataclasses import dataclass

    @dataclass
    class MaxWords:
        limit: int

        def grade(self, context):
            return len(context.output.split()) <= self.limit
"""


@pytest.mark.slow
def test_a_plugin_without_the_base_class_keeps_its_fingerprint(project, tmp_path_factory, monkeypatch):
    install_as_plugin(tmp_path_factory.mktemp("site"), monkeypatch, project, RELEASED_PLUGIN)
    project.write("bot.py", "def answer(question): return {'text': question}")

    project.write("suite.yaml", SUITE)
    script = """
        from nofluke.core.plan import Selection
        from nofluke.loading.planning import Planner
        print(Planner("suite.yaml").plan(Selection(), None).cases[0].fingerprints["former checks"])
    """

    printed = subprocess.check_output([sys.executable, "-c", dedent(script)], cwd=project.folder, text=True)

    assert printed.strip() == "984eefa9f67d8557"  # As the first release computed it.
    assert "too-short: not_max_words returned True" in project.cli("run", "suite.yaml").out


def test_a_class_is_guarded_as_a_function_is(project):
    class Vandal(checks.Check):
        def grade(self, context):
            context.trace.output.clear()
            return threading.current_thread() is not threading.main_thread()

    row = project.trial(lambda _: {"a": 1}, Vandal(), checks.Equals({"a": 1}), MaxWords(1))

    assert [score["passed"] for score in row["scores"]] == [True, True, None]
    assert "the check raised AttributeError" in row["reason"]


class Forgetful(checks.Check):
    def __init__(self):
        self.limit = 3

    def grade(self, context):
        return True


@dataclass
class Unready(checks.Check):
    def __post_init__(self):
        if self.weight == 2:
            raise OSError("no word list")

    def grade(self, context):
        return True


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (MaxWords("many"), "max_words should be a whole number, but is 'many'"),
        (MaxWords, "MaxWords is a class, not a check"),
        (Forgetful(), "Forgetful is not a dataclass"),
        (Unready(weight="$expected"), "Unready could not be set up: OSError: no word list"),
    ],
)
def test_a_mistake_is_refused_before_any_call(project, check, message):
    suite = Suite(agent=pytest.fail, cases=[Case(input="a", expected=2)], checks=[check])

    assert message in project.refusal(suite)


def test_a_field_cannot_hide_an_attribute_of_the_base_class():
    with pytest.raises(TypeError, match=r"HasKey\.key has a name that"):

        class HasKey(checks.Check):
            key: str


@pytest.mark.slow
def test_editing_a_class_or_its_fields_makes_it_another_check(project):
    source = """
        from dataclasses import dataclass
        from nofluke import Case, Suite, checks

        @dataclass
        class Short(checks.OutputCheck):
            limit: int
            def grade(self, context):
                return len(context.output) < self.limit

        suite = Suite(agent=str, trials=1, cases=[Case(id="a", input="a")], checks=[Short(5, name="x")])
    """

    def fingerprint(old="", new=""):
        plan = Planner(project.write("suite.py", source.replace(old, new))).plan(Selection(), None)
        return plan.cases[0].fingerprints["checks"]

    original = fingerprint()

    assert fingerprint('"x"', '"renamed"') == original
    assert original not in (fingerprint("<", "<="), fingerprint("Short(5", "Short(6"))


def test_a_trial_gets_a_folder_when_it_first_asks(project):
    folders = []

    def agent(_):
        folders.append(nofluke.current().folder)
        (folders[0] / "a.txt").write_text("a")

    row = project.trial(agent, lambda context: (attrgetter("trial.folder")(context) / "a.txt").exists())

    assert (row["status"], list(row["trace"]["files"])) == ("passed", ["a.txt"])
    assert not folders[0].exists()
    assert "files" not in project.trial(str, lambda context: True)["trace"]
