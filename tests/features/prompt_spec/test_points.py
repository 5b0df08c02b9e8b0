import json

import pytest

pytest_plugins = ["servers"]

HEAD = """
agent: {model: gpt-4o}
tools:
  search:
    inputSchema: {type: object, properties: {q: {}, page: {}}}
    generate: {template: {hits: 3}}
benchmarks:
  - name: Ask
    messages: [{role: user, content: Find it.}]
"""
EVERY_KIND = f"""{HEAD}
    expectedToolCalls: [{{tool: search, expectedArgs: {{q: any}}}}]
    evaluationCriteria:
      - {{key: right, type: boolean, description: "Is it right?"}}
      - {{key: warm, type: scale, min: 1, max: 5}}
      - {{key: short, type: custom, evaluator: "own.py:short"}}
"""


@pytest.fixture(autouse=True)
def evaluator(project):
    project.write("own.py", "def short(context):\n    return 0.75 if context.output == 'Done.' else 0.25\n")


def test_the_score_is_points_earned_over_points_possible(desk, project):
    desk.calls, desk.verdicts = [("search", {"q": "a", "page": 2})], {"warm": 4}

    results = desk.run(EVERY_KIND, output_path="out/results.json")

    usage = {"toolUsage": {"search": 1}, "responseLength": {"mean": 5, "min": 5, "max": 5}}
    assert results["benchmarks"] == [
        {
            "name": "Ask",
            "id": "Ask",
            "skipped": False,
            "trials": 2,
            "passed": 2,
            "ungraded": 0,
            "score": (1 + 1 + 4 + 0.75) / 8,
            "criteria": [
                {"key": "right", "score": 1, "max": 1},
                {"key": "warm", "score": 4, "max": 5},
                {"key": "short", "score": 0.75, "max": 1},
            ],
            "conversationLength": 2,
            "toolCalls": [{"tool": "search", "score": 1}],
            **usage,
        }
    ]
    assert results.items() >= {"verdict": "passed", "score": 6.75 / 8, **usage}.items()
    assert json.loads((project.folder / "out/results.json").read_text()) == results
    assert all('search {"q": "a", "page": 2} -> {"hits": 3}' in prompt for prompt in desk.judged)


@pytest.mark.parametrize(
    ("change", "verdict", "points"),
    [
        ({"verdicts": {"warm": 3}}, "passed", 5.75),
        ({"verdicts": {"warm": 2}}, "failed", 4.75),
        ({"verdicts": {"warm": 1}}, "failed", 3.75),
        ({"verdicts": {"right": False}}, "failed", 6.75),
        ({"calls": []}, "failed", 6.75),
        ({"calls": [("search", {"page": 1})]}, "failed", 6.75),
        ({"answer": "Far too long."}, "failed", 7.25),
    ],
)
def test_one_miss_fails_a_trial_which_keeps_its_other_points(desk, change, verdict, points):
    vars(desk).update({"calls": [("search", {"q": None})], **change})

    results = desk.run(EVERY_KIND, trials=1)

    assert (results["verdict"], results["score"]) == (verdict, points / 8)


def test_figures_are_means_over_trials_and_a_crash_earns_nothing(desk, project):
    project.write("suite.yaml", 'agent: {python: "bot.py:answer"}\njudge: {model: "openai:j"}')
    project.write("bot.py", "import nofluke\ndef answer(_):\n    return 'x' * (6 // nofluke.current().index)")
    spec = "benchmarks: [{id: a, variations: [hi], evaluationCriteria: [{key: warm, min: 0, max: 10}]}]"

    (benchmark,) = desk.run(spec, suite="suite.yaml", trials=4)["benchmarks"]

    assert (benchmark["score"], benchmark["passed"]) == (0.75, 3)
    assert benchmark["criteria"] == [{"key": "warm", "score": 7.5, "max": 10}]
    assert benchmark["responseLength"] == {"mean": pytest.approx(11 / 3), "min": 2, "max": 6}
    assert benchmark["toolUsage"] is None


def test_a_judge_that_gives_no_verdict_leaves_its_points_unknown(desk):
    desk.calls, desk.verdicts = [("search", {"q": "a"})], {"warm": "Hmm."}

    results = desk.run(EVERY_KIND, trials=1)

    assert (results["verdict"], results["score"]) == ("undecided", None)
    assert [one["score"] for one in results["benchmarks"][0]["criteria"]] == [1, None, 0.75]


@pytest.mark.parametrize(
    ("expected", "made", "scores"),
    [
        ("[{tool: search}, {tool: search}]", [{"q": "a"}], [1, 0]),
        ("[{tool: search}, {tool: search, expectedArgs: {q: a}}]", [{"q": "a"}, {"q": "b"}], [1, 1]),
        ("[{tool: search, expectedArgs: {q: b}}, {tool: search, expectedArgs: any}]", [{"q": "a"}], [0, 1]),
        ("[{tool: search, expectedArgs: {q: {city: any}}}]", [{"q": {"city": 0}}], [1]),
        ("[{tool: search, expectedArgs: {q: $input}}]", [{"q": "$input"}], [1]),
        ("[{tool: search, expectedArgs: {q: $any}}]", [{"q": "a"}], [0]),
        ("[{tool: search, expectedArgs: {q: any}}]", ["{broken"], [0]),
    ],
)
def test_each_expected_call_needs_an_actual_call_of_its_own(desk, expected, made, scores):
    desk.calls = [("search", args) for args in made]

    results = desk.run(f"{HEAD}    expectedToolCalls: {expected}\n", trials=1)

    assert [call["score"] for call in results["benchmarks"][0]["toolCalls"]] == scores
    assert results["verdict"] == ("passed" if all(scores) else "failed")


@pytest.mark.parametrize(
    ("expected", "holds", "score", "verdict", "criteria"),
    [
        ("{passed: true}", False, 0, "failed", [(0, 1)]),
        ("{passed: false}", False, 0, "passed", [(1, 1)]),
        ("{passed: false}", True, 0, "failed", [(0, 1)]),
        ("{score: {min: 80}}", True, 80, "passed", [(1, 1), (80, 100)]),
        ("{score: {min: 80}}", True, 79, "failed", [(1, 1), (79, 100)]),
        ("{score: {min: 7}}", True, 6, "failed", [(1, 1), (6, 10)]),
        ("{score: {min: 0.8}}", True, 0.9, "passed", [(1, 1), (0.9, 1)]),
    ],
)
def test_a_judge_block_is_held_to_what_it_expects(desk, expected, holds, score, verdict, criteria):
    desk.verdicts = {"Given": holds, "clear": score}
    block = f'    judge: {{evaluationPrompt: "Given {{result}}, is it clear?", expected: {expected}}}\n'

    results = desk.run(HEAD + block, trials=1)

    assert results["verdict"] == verdict
    assert [(one["score"], one["max"]) for one in results["benchmarks"][0]["criteria"]] == criteria
    assert any("was taken to be out of" in one for one in results["warnings"]) == (0 < score < 10)
    assert "{result}" not in desk.judged[0]


def test_the_evaluation_schema_says_what_a_score_is_out_of(desk):
    schemas = "schemas: {Marks: {properties: {score: {minimum: 1, maximum: 5}}}}"
    block = "    judge: {evaluationPrompt: Clear, evaluationSchema: Marks, expected: {score: {min: 4}}}\n"

    results = desk.run(schemas + HEAD + block)

    assert results["benchmarks"][0]["criteria"][1] == {"key": "score", "score": 5, "max": 5}


def test_an_evaluator_may_be_registered_by_a_caller_or_by_a_package(desk, project, monkeypatch):
    project.write("site/marks-1.dist-info/METADATA", "Name: marks\nVersion: 1\n")
    project.write("site/marks-1.dist-info/entry_points.txt", "[nofluke.evaluators]\npackaged = own:short\n")
    monkeypatch.syspath_prepend(project.folder / "site")
    criteria = "    evaluationCriteria: [{key: a, evaluator: packaged}, {key: b, evaluator: passed}]\n"

    results = desk.run(HEAD + criteria, evaluators={"passed": lambda context: False})

    assert [one["score"] for one in results["benchmarks"][0]["criteria"]] == [0.75, 0]
    assert results["verdict"] == "failed"


@pytest.mark.parametrize(
    ("limit", "verdict", "points"),
    [("", "passed", 0.5), (", maxSeconds: 8", "failed", 0.8), (", maxSeconds: 10", "passed", 1)],
)
def test_the_time_evaluator_fails_a_trial_only_past_a_limit_that_was_given(
    desk, project, limit, verdict, points
):
    project.write_rows("rows.jsonl", [{"case": "a", "output": "late", "seconds": 10}])
    project.write("suite.yaml", "agent: {recorded: rows.jsonl}")
    criterion = f"{{key: quick, type: custom, evaluator: timeEvaluator{limit}}}"

    results = desk.run(
        f"benchmarks: [{{id: a, variations: [hi], evaluationCriteria: [{criterion}]}}]", suite="suite.yaml"
    )

    assert (results["verdict"], results["score"]) == (verdict, points)
    assert any("passes whatever the answer" in warning for warning in results["warnings"]) == (not limit)
