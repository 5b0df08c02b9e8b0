"""What counts as an edit of a case, a Python check or a judge, and what does not."""

import sys
from textwrap import dedent

import pytest

from nofluke.core.fingerprints import match_cases
from nofluke.core.plan import Selection
from nofluke.core.protocols import Needs
from nofluke.files.python.dependencies import dependencies_of
from nofluke.loading.planning import Planner

FILES = {
    "bot.py": '''
        import functools, os, re
        from pathlib import Path

        import helpers
        from rules.words import BANNED as FORBIDDEN
        from shared import *

        LIMIT = 20
        PROMPT = "Be brief."
        HERE = Path(__file__).parent
        LISTED = (HERE / "listed.txt").read_text().split()
        RULES = {}
        RULES["floor"] = 1
        CALLS = []


        def rule(function):
            RULES[function.__name__] = function
            return function


        @rule
        def capital(text):
            return text[0].isupper()


        class Shop:
            OPEN = 9

            def reply(self, text):
                return "Hello"

            def is_open(self):
                return self.OPEN < 12


        def answer(text):
            CALLS.append(text)
            return PROMPT + Shop().reply(text)


        def short(context, slack=2):
            """Is it short?"""
            import lazy

            answer = context.output  # Not the agent.
            words = [word for word in answer.split() if word not in FORBIDDEN + LISTED]
            fits = len(words) <= LIMIT + slack + STARRED + lazy.EXTRA + len(RULES)
            return fits and helpers.polite(answer) and Shop().is_open() and len(CALLS) > 0


        def at_most(most, seen=None):
            seen = []

            def check(context):
                seen.append(1)
                return len(context.output) <= most

            return check


        class Between:
            def __init__(self, low):
                self.low, self.calls = low, os.getpid() + len(sys.modules)

            def __call__(self, context):
                self.calls += 1
                return len(context.output) > self.low


        import sys

        closure = at_most(30)
        instance = Between(3)
        part = functools.partial(short, slack=7)
        first, second = (lambda c: "A" in c.output), (lambda c: "B" in c.output)
        looped = [lambda c, n=n: len(c.output) > n for n in (41, 42)][0]


        def judge(prompt):
            return VERDICT


        VERDICT = "PASS"
    ''',
    "helpers.py": """
        MAGIC = "please"
        def polite(text): return _has(text, MAGIC)
        def _has(text, word): return word in text
        def unused(): return 100
    """,
    "rules/__init__.py": "",
    "rules/words.py": "from .base import WORST\nBANNED = [WORST]\n",
    "rules/base.py": "WORST = 'darn'\n",
    "shared.py": "STARRED = 5\n",
    "lazy.py": "EXTRA = 6\n",
    "listed.txt": "um\ner\n",
    "notes.txt": "one\ntwo\n",
    "prompt.txt": "Judge\nthis: {{output}}\n",
    "shape.json": '{\n  "type": "string"\n}\n',
    "cases.csv": 'id,input,expected\nb,"two\nlines","and\nmore"\n',
    "suite.yaml": """
        agent: {python: "bot.py:answer"}
        judge: {agent: {python: "bot.py:judge"}, prompt: {file: prompt.txt}}
        checks:
          - {name: short, python: "bot.py:short"}
          - {name: closure, python: "bot.py:closure"}
          - {name: instance, python: "bot.py:instance"}
          - {name: part, python: "bot.py:part"}
          - {name: first, python: "bot.py:first"}
          - {name: second, python: "bot.py:second"}
          - {name: looped, python: "bot.py:looped"}
          - {name: group, any_of: [{python: "bot.py:closure"}]}
          - {name: hidden, command: {run: ["true"], files: [notes.txt]}}
          - {schema: shape.json}
          - {judge: It is kind}
          - {equals: $expected}
        cases:
          - {id: a, input: hi, expected: x, meta: {most: 1}, files: [notes.txt]}
          - file: cases.csv
    """,
}
SHORT = {"short", "part"}


def fingerprints(project, files, ending="\n"):
    for name, text in files.items():
        project.write(name, dedent(text).replace("\n", ending).encode())
    plan = Planner(project.folder / "suite.yaml").plan(Selection(), None)
    marks = {check.name: check.fingerprint for check in plan.cases[0].checks}
    for part in ("input", "expected value", "meta"):
        marks[part] = [planned.fingerprints[part] for planned in plan.cases]
    marks["checks of b"] = [check.fingerprint for check in plan.cases[1].checks if check.name == "equals"]
    return marks | {"the judge": plan.workspace.judge.record["content"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "edited"),
    [
        ("bot.py", "LIMIT = 20", "LIMIT = 21", SHORT),
        ("bot.py", "slack=2", "slack=3", SHORT),
        ("bot.py", "slack=7", "slack=8", {"part"}),
        ("bot.py", '["floor"] = 1', '["floor"] = 2', SHORT),
        ("bot.py", "isupper", "islower", SHORT),
        ("bot.py", "OPEN = 9", "OPEN = 8", SHORT),
        ("bot.py", "at_most(30)", "at_most(31)", {"closure", "group"}),
        ("bot.py", "Between(3)", "Between(4)", {"instance"}),
        ("bot.py", "> self.low", ">= self.low", {"instance"}),
        ("bot.py", '"A" in', '"C" in', {"first"}),
        ("bot.py", '"B" in', '"C" in', {"second"}),
        ("bot.py", "(41, 42)", "(40, 42)", {"looped"}),
        ("bot.py", 'VERDICT = "PASS"', 'VERDICT = "FAIL"', {"the judge"}),
        ("prompt.txt", "Judge", "Pass", {"the judge"}),
        ("helpers.py", "please", "thanks", SHORT),
        ("helpers.py", "word in text", "word not in text", SHORT),
        ("rules/base.py", "darn", "heck", SHORT),
        ("shared.py", "5", "6", SHORT),
        ("lazy.py", "6", "7", SHORT),
        ("listed.txt", "um", "ah", SHORT),
        ("notes.txt", "one", "uno", {"input", "hidden"}),
        ("suite.yaml", "most: 1", "most: 2", {"meta"}),
        ("bot.py", "Be brief.", "Be long.", set()),
        ("bot.py", '"Hello"', '"Goodbye"', set()),
        ("bot.py", "return PROMPT +", "return 2 * PROMPT +", set()),
        ("bot.py", "(41, 42)", "(41, 43)", set()),
        ("bot.py", "# Not the agent.", "# A remark.\n", set()),
        ("bot.py", "Is it short?", "Checks the length.", set()),
        ("bot.py", "short(context, slack=2)", "short(\ncontext: object, slack = (2),\n) -> bool", set()),
        ("bot.py", "import functools, os, re", "import json, functools, os", set()),
        ("helpers.py", '"please"', "'please'", set()),
        ("helpers.py", "return 100", "return 200", set()),
    ],
)
def test_an_edit_changes_only_the_checks_that_depend_on_it(project, file, old, new, edited):
    before = fingerprints(project, FILES)
    assert old in FILES[file]
    for name in ("bot", "helpers"):
        sys.modules.pop(name)

    after = fingerprints(project, FILES | {file: dedent(FILES[file]).replace(old, new)})

    assert {name for name in before if before[name] != after[name]} == edited


@pytest.mark.slow
def test_line_ends_and_the_folder_are_no_part_of_a_case(project):
    before = fingerprints(project, FILES)
    project.folder /= "elsewhere"

    assert fingerprints(project, FILES, "\r\n") == before


@pytest.mark.slow
def test_another_suites_modules_are_not_taken_for_a_checks_helpers(project):
    alone = fingerprints(project, FILES)
    planner = Planner(project.folder / "suite.yaml")
    sys.path.insert(0, str(project.write("other/helpers.py", "def polite(text): return 0\n").parent))

    assert planner.plan(Selection(), None).cases[0].checks[0].fingerprint == alone["short"]


@pytest.mark.slow
def test_what_a_run_leaves_in_counters_is_no_edit(project):
    before = fingerprints(project, FILES)
    project.run(project.folder / "suite.yaml", trials=1)
    plan = Planner(project.folder / "suite.yaml").plan(Selection(), None)

    assert sys.modules["bot"].CALLS
    assert all(before[check.name] == check.fingerprint for check in plan.cases[0].checks)


@pytest.mark.slow
def test_line_ends_count_in_a_file_that_is_not_text(project):
    files = FILES | {"notes.txt": "\0one\n"}

    assert fingerprints(project, files)["input"] != fingerprints(project, files, "\r\n")["input"]


def test_a_helper_that_opens_the_folder_makes_its_check_need_one(project):
    project.write("c.py", "def _in(t): return t.folder.exists()\ndef check(c): return _in(c.trial)\n")
    suite = project.write(
        "s.yaml", "agent: {python: c.py:check}\nchecks: [python: c.py:check]\ncases: [input: 1]"
    )

    assert Planner(suite).plan(Selection(), None).cases[0].checks[0].needs == Needs.FOLDER


def closed_over(key):
    return lambda context: key in context.output


def test_a_closure_counts_but_for_what_differs_between_machines(project):
    def mark(value):
        return dependencies_of(closed_over(value)).fingerprint

    sys.path += [str(project.folder / "here"), str(project.folder / "there")]

    assert mark("colour") != mark("size")
    assert mark("k3Jx9QpL72mZvB81wRt5") == mark("Zq81LmX04bTn7Vc2Hs9d") == mark(None)
    assert mark(str(project.folder / "here/a.txt")) == mark(project.folder / "there/a.txt")


WIDTH = 8


def with_varied_syntax(context, *rest, pad=" ", **more):
    import math
    from os import sep

    class Local:
        size: int = math.floor(len(sep))

    match context.output:
        case {"a": [first, *others], **left} if first:
            return f"{first!r:{pad}>{WIDTH}} é\N{SNOWMAN} {others=}" f"{left:}{{}}" "!"  # fmt: skip
        case str() | None:
            with open(pad) as one, open(pad):  # noqa: PTH123
                return {key: value for key, value, _ in one} or [*rest][::2]
    try:
        return (size := Local.size) < 1e3 < 10**30 or (lambda: ...)() or size or more or b"\xff"
    except* ValueError as error:
        raise KeyError from error


def test_a_fingerprint_is_the_same_in_every_version_of_python():
    assert dependencies_of(with_varied_syntax).fingerprint == "63749bd5ffe7320a"


@pytest.mark.parametrize(
    ("before", "after", "matched"),
    [
        ({"a": "1"}, {"b": "1"}, {"b": "a"}),
        ({"a": "1"}, {"a": "2"}, {"a": "a"}),
        ({"a": "1"}, {"b": "2"}, {}),
        ({"a": "1"}, {"a": "1", "copy": "1"}, {"a": "a"}),
        ({"a": "1"}, {"a": "2", "b": "1"}, {"b": "a"}),
        ({"a": "1", "b": "2"}, {"a": "2", "b": "1"}, {"a": "b", "b": "a"}),
        ({"a": "1", "b": "1"}, {"c": "1"}, {"c": "a"}),
    ],
)
def test_a_case_is_followed_by_its_content_and_then_by_its_id(before, after, matched):
    sides = [{key: {"input": text} for key, text in side.items()} for side in (before, after)]

    assert match_cases(*sides) == matched
