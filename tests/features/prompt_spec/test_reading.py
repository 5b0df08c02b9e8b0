import json
import re
from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nofluke.agents.parse import parse_agent
from nofluke.features.prompt_spec.loading import _escaped_prompt

pytest_plugins = ["servers"]

SPEC = """\
agent:
  model: gpt-4o
  toolChoice: auto
generators:
  state: {type: list, values: [sent, lost, 7]}
  code: {type: pattern, format: "A-{{alphanumeric.length(8)}}"}
  price: {type: number, range: {min: 2, max: 9}}
  day: {type: date, range: {start: "-7 days", end: now}}
tools:
  order:
    inputSchema: {type: object, properties: {id: {}, note: {}}}
    generate:
      template:
        id: "{{input.id}}"
        lines: ["{{ generators.price }}", "{{generators.code}} for {{input.id}}{{input.note}}", $input]
        state: "{{generators.state}}"
        day: "{{generators.day}}"
  cancel: {generate: {template: gone}}
benchmarks:
  - name: First one
    id: first
    seed: 5
    messages:
      - {role: user, content: Where is it?}
    expectedToolCalls:
      - tool: order
  - name: Second
    runCondition: "benchmarks.first.result.score > 0.8"
    tools: [order]
    messages:
      - {role: user, content: Hello}
      - {role: assistant, content: "Which order?"}
      - {role: user, content: 1.10}
    evaluationCriteria:
      - {key: kind, type: scale, min: 1, max: 5}
"""


def changed(old, new):
    assert old in SPEC
    return SPEC.replace(old, new, 1)


def tool_results(results):
    return [trial["tool_calls"][0]["result"] for trial in results["benchmarks"][0]["details"]]


def test_templates_are_filled_from_the_generators_and_the_arguments(desk):
    desk.calls = [("order", {"id": "{{generators.code}}"})]

    drawn = tool_results(desk.run(SPEC, benchmarks="first", trials=30, verbose=True))

    assert {one["id"] for one in drawn} == {"{{generators.code}}"}
    assert {one["state"] for one in drawn} == {"sent", "lost", 7}
    for one in drawn:
        price, text, literal = one["lines"]
        assert (type(price), literal) == (int, "$input") and 2 <= price <= 9
        assert re.fullmatch(r"A-[A-Z0-9]{8} for \{\{generators.code\}\}", text)
        assert 0 <= (datetime.now(UTC).date() - date.fromisoformat(one["day"])).days <= 8


def test_a_benchmarks_seed_fixes_its_tool_results_and_otherwise_the_runs_does(desk):
    desk.calls = [("order", {"id": 1})]

    def drawn(spec, seed):
        return [
            one["lines"] for one in tool_results(desk.run(spec, benchmarks="first", seed=seed, verbose=True))
        ]

    seedless = changed("    seed: 5\n", "")
    assert drawn(SPEC, 1) == drawn(SPEC, 2) != drawn(changed("seed: 5", "seed: 6"), 1)
    assert drawn(seedless, 1) == drawn(seedless, 1) != drawn(seedless, 2)


def test_a_tool_without_a_template_answers_in_the_shape_of_its_schema(desk):
    desk.calls = [("cancel", {})]
    schema = "{properties: {state: {enum: [gone]}, fees: {type: array, items: {type: number}}}}"

    results = desk.run(changed("generate: {template: gone}", f"outputSchema: {schema}"), verbose=True)

    assert tool_results(results)[0] == {"state": "gone", "fees": [1]}
    assert "the tool cancel has no `generate.template`" in results["warnings"][0]


def test_the_model_gets_the_conversation_and_the_benchmarks_tools(desk):
    desk.calls = [("order", {})]
    agent = "model: llama3:8b\n  systemPrompt: $input costs ${HOME}\n  temperature: 0"

    results = desk.run(changed("model: gpt-4o", agent), trials=1)

    first, _, second, _ = desk.asked
    assert (first["model"], first["temperature"]) == ("llama3:8b", 0)
    assert [tool["function"]["name"] for tool in first["tools"]] == ["order", "cancel"]
    assert [tool["function"]["name"] for tool in second["tools"]] == ["order"]
    said = [message["content"] for message in second["messages"]]
    assert said == ["$input costs ${HOME}", "Hello", "Which order?", "1.10"]
    assert results["benchmarks"][1]["conversationLength"] == 4


@pytest.mark.slow
@given(st.lists(st.sampled_from(["$", "{", "}", "${HOME}", "input", " ", "\n"]), max_size=7).map("".join))
def test_any_system_prompt_stays_text(prompt):
    assert (
        parse_agent({"model": "openai:m", "system": _escaped_prompt(prompt)}, None).fields["system"] == prompt
    )


def test_tool_choice_none_offers_no_tools(desk):
    spec = changed("toolChoice: auto", "toolChoice: none").replace("expectedToolCalls", "evaluationCriteria")

    desk.run(spec.replace("tool: order", "key: fine"))

    assert desk.asked and not any("tools" in body for body in desk.asked)


@pytest.mark.parametrize(
    "variations",
    [
        "Where is it?}\n    variations: [{content: B}, {content: C}]\n    variationStrategy: random",
        "Where is it?, variations: [B, {content: C}], variationStrategy: random}",
    ],
)
def test_random_variations_follow_the_seed(desk, variations):
    def wordings(seed):
        spec = changed("Where is it?}", variations).replace("seed: 5", f"seed: {seed}")
        results = desk.run(spec, benchmarks=["First one"], trials=12, verbose=True)
        return [trial["input"] for trial in results["benchmarks"][0]["details"]]

    assert (drawn := wordings(5)) == wordings(5) != wordings(6)
    assert set(drawn) == {"Where is it?", "B", "C"}


@pytest.mark.parametrize(
    ("condition", "runs"),
    [
        ("benchmarks.first.result.score > 0.8", False),
        ("benchmarks.first.result.score === 0 && !benchmarks.first.result.passed", True),
        ("benchmarks['First one'].result.passRate !== 0 || false", False),
        ("!benchmarks.first.result.passed", True),
    ],
)
def test_a_run_condition_may_name_a_later_benchmark(desk, condition, runs):
    head, first, second = re.split(
        r"(?=  - name:)", changed("benchmarks.first.result.score > 0.8", condition)
    )

    results = desk.run(head + second + first, benchmarks=["Second"])

    assert [(one["id"], one["skipped"]) for one in results["benchmarks"]] == [
        ("Second", not runs),
        ("first", False),
    ]
    assert [one["score"] for one in results["benchmarks"]] == [1 if runs else None, 0]


def test_keys_that_have_no_effect_get_one_warning(desk):
    spec = (
        changed("toolChoice: auto", "toolChoice: required")
        + "    errorHandling: {retry: 2}\noptimizer: {model: m}"
    )

    (warning,) = [one for one in desk.run(spec)["warnings"] if "no effect" in one]

    assert warning == (
        "these keys have no effect: optimizer (spec.yaml:37), toolChoice (spec.yaml:3), "
        "errorHandling (spec.yaml:36). To improve the prompt, use `nofluke optimize`"
    )


def test_a_held_out_benchmark_counts_only_in_the_totals(desk):
    desk.calls, desk.verdicts = [("order", {})], {"kind": 3}

    results = desk.run(changed("seed: 5", "holdout: true"), verbose=True)

    assert [(one["id"], one["score"]) for one in results["benchmarks"]] == [("Second", 0.6)]
    assert results["score"] == 0.8
    assert "Where is it?" not in json.dumps(results)


def test_a_spec_may_have_trials_and_a_gate(desk):
    results = desk.run(SPEC + "trials: 3\ngate: {pass_rate: 0}", trials=None)

    assert (results["verdict"], results["benchmarks"][0]["trials"]) == ("passed", 3)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("benchmarks:", "benchmark:", ":19: unknown key 'benchmark'\n  fix: did you mean benchmarks?"),
        ("expectedToolCalls", "expected_tool_calls", ":25: unknown key 'expected_tool_calls'"),
        ("- tool: order", "- {tool: order, expectedArg: {id: 1}}", ":26: unknown key 'expectedArg'"),
        (
            "- tool: order",
            "- {tool: order, expectedArgs: [1]}",
            ":26: expectedArgs should name the arguments",
        ),
        ("- tool: order", "- tool: ordre", ":26: the model is not offered the tool 'ordre'\n  fix: did you"),
        ("- tool: order", "- order", ":26: this item should be a mapping"),
        ("expectedToolCalls", "notes", ":20: the benchmark 'First one' checks nothing"),
        ("tools: [order]", "tools: [orders]", ":29: no tool is named 'orders'"),
        ("model: gpt-4o", "python: bot.py:f", ":1: a Prompt Spec's own agent is always a model"),
        ("model: gpt-4o", "maxSteps: 3", ":2: model is missing"),
        ("toolChoice: auto", "maxSteps: 0", ":3: maxSteps should be greater than or equal to 1"),
        ("toolChoice: auto", "toolChoice: Auto", ":3: there is no toolChoice 'Auto'"),
        ("type: list", "type: lsit", ":5: type should be 'date', 'list'"),
        ("values:", "options:", ":5: the generator 'state' has no `values`"),
        ("length(8)", "length(8000)", ":6: a pattern cannot hold {{alphanumeric.length(8000)}}"),
        ("min: 2", "min: 20", ":7: the range has a min above its max"),
        ("-7 days", "last week", ":8: 'last week' is not a date"),
        ("-7 days", "-999999 years", ":8: '-999999 years' is not a date"),
        ("-7 days", "+7 days", ":8: the range starts on"),
        ("id: {}", "id: {type: text}", ":11: `inputSchema` is not a valid JSON Schema"),
        ("{{input.id}}", "{{input.ident}}", ":14: the tool has no argument 'ident'"),
        ("{{input.id}}", "{{7*7}}", ":14: a template cannot hold {{7*7}}"),
        ("generators.state", "generators.stat", ":16: no generator is named 'stat'"),
        ("cancel: {", "cancel: {outputSchema: Gone, ", ":18: no schema is named 'Gone'"),
        ("cancel: {", "call off: {", ":18: a tool cannot be named 'call off'"),
        ("name: Second", "name: first", ":27: duplicate benchmark 'first', first at spec.yaml:20"),
        ("name: Second", "seed: 1", ":27: this benchmark has no name"),
        ("benchmarks.first", "benchmarks.frist", ":28: no benchmark has the name or id 'frist'"),
        (
            "benchmarks.first",
            "benchmarks.Second",
            ":28: these benchmarks wait for each other: Second -> Second",
        ),
        ("result.score", "result.scor", ":28: a benchmark's result has no 'scor'"),
        ("> 0.8", "> open('made', 'w')", ":28: cannot read the runCondition"),
        ("role: user, content: Where", "role: system, content: Where", ":23: this benchmark has no user"),
        ("role: assistant", "role: asistant", ":32: role should be"),
        ("content: Hello", "content: Hello, variations: [Hi]", ":31: only the last user message"),
        (", content: Hello", "", ":31: this message has no content"),
        (", max: 5}", "}", ":35: this scale has no `max`"),
        ("min: 1, max: 5", "min: 5, max: 1", ":35: a scale cannot run from 5 to 1"),
        ("type: scale, min: 1, max: 5", "type: custom", ":35: this custom criterion has no evaluator"),
        (
            "type: scale, min: 1, max: 5",
            "evaluator: timeEvalutor",
            ":35: no evaluator is named 'timeEvalutor'",
        ),
        ("type: scale, min: 1, max: 5", "evaluator: 'json:nothing'", ":35: json has no 'nothing'"),
        ("type: scale, min: 1, max: 5", "evaluator: 'os:getpid'", ":35: cannot call getpid()"),
        (
            "max: 5}\n",
            "max: 5}\n      - {key: kind}\n",
            ":36: the benchmark 'Second' has the key 'kind' twice",
        ),
        ("max: 5}\n", "max: 5}\ntrials: none\n", ":36: trials should be"),
        (
            "max: 5}\n",
            "max: 5}\ngate: {checks: {knd: {pass_rate: 1}}}\n",
            ":36: the gate names the check 'knd'",
        ),
    ],
)
def test_a_mistake_is_refused_at_its_line_in_the_spec(desk, old, new, said):
    assert desk.refusal(changed(old, new)).startswith(f"spec.yaml{said}")


def test_json_is_read_too(desk, project):
    criteria = [{"key": "fine", "type": "boolean"}]
    benchmark = {"name": "a", "messages": [{"role": "user", "content": ""}], "evaluationCriteria": criteria}

    assert desk.run(json.dumps({"agent": {"model": "m"}, "benchmarks": [benchmark]}))["score"] == 1
