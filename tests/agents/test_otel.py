import asyncio
import json
import threading

import pytest
from opentelemetry import context as otel_context
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import nofluke
from nofluke import Case, Suite, ToolCall, Trace, checks

TRACER = trace.get_tracer("tests")
OWN_CALL = checks.Calls([{"tool": "find", "args": {"q": "$trial.id"}}])


def tool_span(name="find", tracer=TRACER, **args):
    attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.arguments": json.dumps(args)}
    return tracer.start_as_current_span(name, attributes=attributes)


def model_call(model="gpt-4o-2024-08-06"):
    with TRACER.start_as_current_span("chat") as span:
        span.set_attribute("gen_ai.request.model", model)
        span.set_attributes({"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100})


def suite(agent, *checks, trials=8, **more):
    return Suite(agent=agent, trials=trials, cases=[Case(input="a", checks=list(checks))], **more)


@nofluke.tool
def find(q, limit=5):
    return "found"


@nofluke.tool
def audit(): ...


def test_each_span_goes_to_its_own_trial_under_concurrency(project):
    threads, tasks = threading.Barrier(8), asyncio.Barrier(8)

    def sync_agent(_):
        with tool_span(q=nofluke.current().id):
            threads.wait(60)

    async def async_agent(_):
        with tool_span(q=nofluke.current().id):
            await tasks.wait()

    for agent in (sync_agent, async_agent):
        assert project.run(suite(agent, OWN_CALL, trials=32)).verdict == "passed"


def test_steps_tokens_and_cost_come_from_the_spans(project):
    rows = [
        project.trial(lambda _, model=model: [model_call(), model_call(model)], checks.MaxCost(1))
        for model in ("gpt-4o-2024-08-06", "our-own")
    ]

    assert [(row["status"], row["trace"]["steps"], row["tokens"], row["cost"]) for row in rows] == [
        ("passed", 2, 2200, pytest.approx(0.007)),
        ("ungraded", 2, 2200, None),
    ]


def test_what_the_agent_states_comes_before_the_spans(project):
    def agent(_):
        with tool_span():
            model_call()
        return Trace("x", [ToolCall("stated")], cost=9)

    row = project.trial(agent, checks.Calls([{"tool": "stated"}]))

    assert (row["status"], row["cost"], row["tokens"]) == ("passed", 9, 1100)


def test_a_call_seen_by_the_decorator_and_by_a_span_counts_once(project):
    def agent(_):
        find(1)
        audit()
        with tool_span(q=1):
            find(1, limit=5)
        with tool_span("remote"):
            pass
        with tool_span(q="2"):
            find(2)

    calls = project.trial(agent, checks.MinLength(0))["trace"]["tool_calls"]

    assert [(call["name"], call["args"], call.get("result")) for call in calls] == [
        ("find", {"q": 1}, "found"),
        ("audit", {}, None),
        ("find", {"q": 1}, "found"),
        ("remote", {}, None),
        ("find", {"q": 2}, "found"),
    ]


@pytest.mark.slow
def test_the_spans_of_an_agent_that_fails_or_hangs_are_kept(project):
    def fails(_):
        with tool_span():
            raise KeyError("q")

    async def hangs(_):
        with tool_span():
            await asyncio.Event().wait()

    failed = project.trial(fails, OWN_CALL)
    hung = project.run(suite(hangs, OWN_CALL, trials=1, timeout=1)).rows[0]

    assert (failed["status"], failed["trace"]["tool_calls"][0]["error"]) == ("error", "KeyError: 'q'")
    assert (hung["status"], hung["trace"]["tool_calls"][0]["name"]) == ("error", "find")


@pytest.mark.parametrize(("sampler", "exported"), [(None, 8), (ALWAYS_OFF, 0)])
def test_a_private_provider_is_heard_and_exports_just_what_it_would_have(project, sampler, exported):
    provider, exporter = TracerProvider(sampler, shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    def agent(_):
        with tool_span(tracer=provider.get_tracer("private"), q=nofluke.current().id):
            pass

    assert project.run(suite(agent, OWN_CALL)).verdict == "passed"
    assert len(exporter.get_finished_spans()) == exported


def test_no_global_provider_is_set_and_nothing_records_after_the_run(project):
    project.trial(lambda _: model_call(), checks.MaxSteps(1))

    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    assert not TRACER.start_span("later").is_recording()


@pytest.mark.parametrize(("hands_over_parent", "verdict"), [(True, "failed"), (False, "undecided")])
def test_a_span_from_a_bare_thread_is_never_lost_silently(project, hands_over_parent, verdict):
    together = threading.Barrier(2)

    def work(parent):
        if hands_over_parent:
            otel_context.attach(parent)
        with tool_span():
            pass

    def agent(_):
        with TRACER.start_as_current_span("agent"):
            together.wait(60)
            thread = threading.Thread(target=work, args=[otel_context.get_current()])
            thread.start()
            thread.join()
            together.wait(60)

    assert project.run(suite(agent, checks.NotCalled("find"), trials=2)).verdict == verdict


def test_a_task_that_outlives_its_trial_does_not_hide_calls(project):
    jobs, servers = asyncio.Queue(), []

    async def serve():
        while True:
            await jobs.get()
            with tool_span():
                jobs.task_done()

    async def agent(_):
        servers.extend([] if servers else [asyncio.create_task(serve())])
        jobs.put_nowait(None)
        await jobs.join()

    run = project.run(suite(agent, checks.NotCalled("find"), trials=2, concurrency=1))

    assert [row["status"] for row in run.rows] == ["failed", "ungraded"]


def test_the_spans_of_a_fixture_or_a_check_are_not_the_agents(project):
    def fixture(_):
        with tool_span():
            yield

    def check(_):
        with tool_span():
            return True

    assert (
        project.run(suite(lambda _: "x", check, checks.NotCalled("find"), fixture=fixture)).verdict
        == "passed"
    )


BOT = """
    import sys

    def set_up():
        global exporter
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        exporter, provider = InMemorySpanExporter(), TracerProvider()
        provider.add_span_processor(export.SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(provider)

    exporter, calls = None, []

    def answer(_):
        from opentelemetry import trace

        calls.append(1)
        if len(calls) == {set_up_in}:
            set_up()
        trace.get_tracer("bot").start_span("find", attributes={{"gen_ai.tool.name": "find"}}).end()
        return exporter and len(exporter.get_finished_spans())

    if {set_up_in} == 0:
        set_up()
"""
SUITE = """
    agent: {python: "bot.py:answer"}
    trials: 3
    concurrency: 1
    cases: [{input: a, checks: [{called: find}]}]
"""


def run_bot(project, source):
    project.write("bot.py", source)
    project.write("suite.yaml", SUITE)
    finished = project.cli("run", "suite.yaml", "--json", "--out", "rows.jsonl")
    rows = (project.folder / "rows.jsonl").read_text().splitlines()
    return finished, [json.loads(row)["output"] for row in rows]


@pytest.mark.slow
@pytest.mark.parametrize(("set_up_in", "exported"), [(0, [1, 2, 3]), (1, [1, 2, 3]), (2, [None, 1, 2])])
def test_the_user_may_set_the_global_provider_at_any_time(project, set_up_in, exported):
    finished, outputs = run_bot(project, BOT.format(set_up_in=set_up_in))

    assert (finished.code, outputs) == (0, exported)
    assert "Overriding" not in finished.err


@pytest.mark.slow
def test_without_the_extra_the_warning_says_what_to_install(project):
    finished, _ = run_bot(project, BOT.format(set_up_in=9) + "    sys.modules['opentelemetry.sdk'] = None\n")

    assert finished.code == 3
    assert "pip install 'nofluke[otel]'" in str(finished.json["warnings"])


@pytest.mark.slow
def test_an_agent_without_opentelemetry_does_not_have_it_imported(project):
    _, outputs = run_bot(project, "import sys\ndef answer(_): return 'opentelemetry' in sys.modules")

    assert outputs == [False] * 3
