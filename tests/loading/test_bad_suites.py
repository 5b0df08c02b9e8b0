"""A bad suite is refused with its place, cause and fix, before any agent is called."""

import pytest

from nofluke import Case, Suite, checks

HEAD = 'agent: {python: "bot.py:answer"}\n'
GOOD = "cases:\n  - {id: a, input: x, tags: [unit], checks: [{equals: x, name: same}]}\n"


def check(text):
    return f"cases:\n  - input: x\n    checks:\n      - {text}\n"


BAD = [
    ("cases:\n  - input: x\n    chekcs: []\n", 4, "did you mean checks?"),
    ("trails: 3\n" + GOOD, 2, "did you mean trials?"),
    ("trials: 0\n" + GOOD, 2, "trials should be greater than or equal to 1"),
    ("trials: true\n" + GOOD, 2, "trials should be a number"),
    ("trials: 3\ntrials: 4\n" + GOOD, 3, "duplicate key 'trials'"),
    ("kind: regresion\n" + GOOD, 2, "did you mean regression?"),
    ("cases: []\n", 2, "no cases"),
    ("cases:\n  - input: x\n", 3, "has no check"),
    ("cases:\n  - {id: a, checks: [{equals: x}]}\n", 3, "nothing to give the agent"),
    (GOOD + "  - {id: a, input: y, checks: [{equals: x}]}\n", 4, "duplicate id 'a', first at suite.yaml:3"),
    ("cases:\n  - {input: x, messages: [{role: user, content: x}]}\n", 3, "both `input` and `messages`"),
    (check("contians: x"), 5, "did you mean contains?"),
    (check("{contains: x, ignorecase: true}"), 5, "did you mean ignore_case?"),
    (check("{contains: x, equals: x}"), 5, "two checks"),
    (check('contains: ""'), 5, "would always be found"),
    (check("not_contains: []"), 5, "would always be found"),
    (check("contains: #1234"), 5, "has no value"),
    (check("regex: '('"), 5, "not a valid regex"),
    (check(r'not_regex: "\bword"'), 5, "single quotes"),
    (check("{equals: x, at: '$.['}"), 5, "cannot read the path"),
    (check("equals: $expcted"), 5, "did you mean $expected?"),
    (check("equals: $expected"), 5, "has no expected"),
    (check("equals: $trial.sed"), 5, "there is none"),
    (check("number: lots"), 5, "needs a number"),
    (check("number: {tolerance: 1}"), 5, "nothing to compare"),
    (check("matches: {}"), 5, "needs fields"),
    (check("any_of: []"), 5, "should not be empty"),
    (check("any_of: [{contians: x}]"), 5, "did you mean contains?"),
    (check("schema: {type: objekt}"), 5, "not a valid JSON Schema"),
    (check("schema: {$ref: 'urn:example:order'}"), 5, "nothing is downloaded"),
    (check("schema: nowhere.json"), 5, "there is no file nowhere.json"),
    (check("called: {tool: a, time: 1}"), 5, "did you mean times?"),
    (check("called_before: {first: a}"), 5, "then is missing"),
    (check("calls: {expected: [{tool: a, arg: {}}]}"), 5, "did you mean args?"),
    (check("{equals: x, of: state}"), 5, "no state is saved"),
    (check("{equals: x, weight: 0}"), 3, "weight 0"),
    (check("python: bot.py:answr"), 5, "did you mean answer?"),
    (GOOD + "gate: {pass_rate: 95}\n", 4, "such as 0.95"),
    (GOOD + "gate:\n  tags:\n    unti: {pass_rate: 1}\n", 6, "did you mean unit?"),
    (GOOD + "gate:\n  tags:\n    unit: {}\n", 6, "has no threshold"),
    (GOOD + "gate:\n  checks: {sam: {pass_rate: 1}}\n", 5, "did you mean same?"),
    (GOOD + "trials: 3\ngate:\n  pass_at_k: {k: 5, min: 0.9}\n", 6, "run at least 5 trials"),
    (GOOD + "  - {input: y, when: cases.b.passed, checks: [{equals: x}]}\n", 4, "does not exist"),
    (GOOD + "  - {id: b, input: y, when: cases.b.passed, checks: [{equals: x}]}\n", 4, "wait for each other"),
    (GOOD + "  - {input: y, when: 'open(cases.a.score)', checks: [{equals: x}]}\n", 4, "cannot read `when"),
    ("cases:\n\t- input: x\n", 3, "not tabs"),
    ("name: !!python/object/apply:os.getcwd []\n" + GOOD, 2, "not supported"),
    ("cases: &a [*a]\n", 2, "aliases"),
    ("cases: " + "[" * 500 + "]" * 500 + "\n", 2, "nested over 100 deep"),
]


@pytest.fixture
def bot(project):
    project.write("bot.py", "def answer(text):\n    open('called', 'w').close()\n    return text\n")
    yield
    assert not (project.folder / "called").exists()


@pytest.mark.parametrize(("text", "line", "said"), BAD, ids=[row[2] for row in BAD])
def test_a_mistake_is_named_with_its_line(project, bot, text, line, said):
    message = project.refusal(HEAD + text)

    assert message.startswith(f"suite.yaml:{line}: "), message
    assert said in message
    assert "\n  fix: " in message


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        ('{pyhton: "bot.py:answer"}', "did you mean python?"),
        ('{python: "bott.py:answer"}', "did you mean bot.py?"),
        ('{python: "bot.py"}', "file.py:name"),
        ('{python: "bot.py:answer", params: {tone: dry}}', "unexpected keyword argument 'tone'"),
        ('{python: "bot.py:answer", params: {key: "${NOFLUKE_UNSET}"}}', "NOFLUKE_UNSET is not set"),
        ('{python: "broken.py:answer"}', "failed at line 2: ZeroDivisionError"),
        ('{python: "script.py:answer"}', "__main__"),
    ],
)
def test_a_bad_agent_is_named(project, bot, agent, said):
    project.write("broken.py", "x = 1\nx / 0\n")
    project.write("script.py", "raise SystemExit(0)\n")

    message = project.refusal(f"agent: {agent}\n{GOOD}")

    assert message.startswith("suite.yaml:1: ")
    assert said in message


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"tag": "unti"}, "did you mean unit?"),
        ({"case": "b"}, "no case has the id 'b'"),
        ({"trial": 1}, "trials?"),
    ],
)
def test_a_selection_with_no_case_is_refused(project, bot, keywords, said):
    assert said in project.refusal(HEAD + GOOD, **keywords)


def test_a_mapping_is_checked_wherever_its_kind_is_used(project):
    suite = "agent: {python: 'builtins:str'}\ngate: {pass_all_k: {k: 1, min: 1, oops: 2}}\n"

    assert "unknown key 'oops'" in project.refusal(suite)


def test_an_alias_bomb_is_refused(project, bot):
    levels = "".join(f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]\n" for n in range(1, 12))

    assert "fewer aliases" in project.refusal("l0: &l0 x\n" + levels)


def test_a_suite_made_in_python_is_checked_in_the_same_way(project):
    assert "has no check" in project.refusal(Suite(agent=str, cases=[Case(input="a")]))
    assert "always be found" in project.refusal(
        Suite(agent=str, cases=[Case(input="a")], checks=[checks.Contains("")])
    )
    assert "is a class" in project.refusal(Suite(agent=str, cases=[Case(input="a")], checks=[checks.IsJson]))


@pytest.mark.slow
def test_one_bad_suite_stops_them_all_with_exit_2_and_no_traceback(project, bot):
    project.write("good.yaml", HEAD + GOOD)
    project.write("bad.yaml", HEAD + "chekcs: []\n")

    finished = project.cli("run", "good.yaml", "bad.yaml", "--json")

    assert finished.code == 2
    assert finished.err == "error: bad.yaml:2: unknown key 'chekcs'\n  fix: did you mean checks?\n"
    assert "chekcs" in finished.json["error"]


def test_a_value_from_a_fixture_excuses_only_the_errors_that_it_causes(project):
    project.write("bot.py", "def answer(text): return text\ndef fixture(case): yield {'n': 9}")
    suite = """
        agent: {python: "bot.py:answer"}
        fixture: "bot.py:fixture"
        trials: 1
        cases: [{input: a, checks: [{max_length: $trial.n}]}]
    """

    assert project.run(suite).verdict == "passed"
    assert "is not a valid regex" in project.refusal(suite.replace("max_length:", "extract: (, contains:"))
