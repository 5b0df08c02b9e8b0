import shutil

import pytest
from support import ROOT

from nofluke import checks

pytestmark = pytest.mark.slow

# Each example, a slip that makes it act before it has checked, and the case that should then fail.
SLIPS = {
    "pydantic_ai": ('last.content["days"] <= 30', "True", "too-late"),
    "langgraph": ('["seats"] > 0', '["seats"] >= 0', "flight-full"),
}


@pytest.mark.parametrize("name", SLIPS)
def test_the_example_passes_and_a_slip_in_its_trajectory_fails(project, name):
    right, wrong, case = SLIPS[name]
    bot = shutil.copytree(ROOT / "examples" / name, project.folder / name) / "bot.py"
    assert "import nofluke" not in bot.read_text()

    good = project.cli("run", f"{name}/suite.yaml", "--json")
    bot.write_text(bot.read_text().replace(right, wrong))
    bad = project.cli("run", f"{name}/suite.yaml", "--json")

    assert (good.code, good.json["trials"]["passed"], good.json["warnings"]) == (0, 20, [])
    assert (bad.code, bad.json["trials"]["failed"]) == (1, 10)
    assert [one["id"] for one in bad.json["cases"] if not one["passed"]] == [case]


@pytest.mark.parametrize("instrumented", [False, True])
def test_a_pydantic_ai_result_gives_its_output_calls_and_tokens(project, instrumented):
    from pydantic import BaseModel
    from pydantic_ai import Agent, ModelRetry, RunContext

    import nofluke

    class Answer(BaseModel):
        total: int

    agent = Agent("test", output_type=Answer)
    agent.instrument = instrumented
    results = []

    @agent.tool
    @nofluke.tool
    def count(context: RunContext, shelf: int):
        if not context.retry:
            raise ModelRetry("count again")
        return 3

    async def answer(text):
        results.append(await agent.run(text))
        return results[0]

    trace = project.trial(answer, checks.MinLength(0))["trace"]

    assert [(call["name"], call["args"], "error" in call) for call in trace["tool_calls"]] == [
        ("count", {"shelf": 0}, True),
        ("count", {"shelf": 0}, False),
    ]
    assert (trace["output"], trace["steps"]) == ({"total": 0}, 3)
    assert trace["input_tokens"] == results[0].usage.input_tokens


def test_a_stream_that_was_not_read_is_an_error(project):
    from pydantic_ai import Agent

    assert "returned a stream" in project.trial(Agent("test").run_stream, checks.MinLength(0))["reason"]


@pytest.mark.parametrize(
    ("wrap", "output"),
    [
        (lambda messages: {"messages": messages}, "Booked."),
        (lambda messages: messages, "Booked."),
        (lambda messages: {"messages": messages, "seat": "12A"}, {"reply": "Booked.", "seat": "12A"}),
        (lambda messages: {"messages": messages, "structured_response": {"ok": True}}, {"ok": True}),
    ],
)
def test_a_state_with_message_objects_gives_the_reply_and_not_the_question(project, wrap, output):
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

    usage = {"input_tokens": 5, "output_tokens": 1, "total_tokens": 6}
    messages = [
        HumanMessage("Fly me to Oslo"),
        AIMessage("", tool_calls=[{"name": "book", "args": {}, "id": "c"}], usage_metadata=usage),
        ToolMessage("ok", tool_call_id="c"),
        AIMessage("Booked.", usage_metadata=usage),
    ]

    row = project.trial(lambda _: wrap(messages), checks.Called("book"), checks.NotContains("Oslo"))

    assert (row["status"], row["output"], row["tokens"]) == ("passed", output, 12)


def test_a_clients_reply_object_gives_its_text(project):
    from anthropic.types import Message
    from langchain_core.messages import AIMessage
    from openai.types.chat import ChatCompletion

    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Hi."}}
    usage, content = {"input_tokens": 1, "output_tokens": 1}, [{"type": "text", "text": "Hi."}]
    replies = [
        AIMessage("Hi."),
        ChatCompletion(id="1", created=1, model="m", object="chat.completion", choices=[choice]),
        Message(id="1", type="message", role="assistant", model="m", content=content, usage=usage),
    ]

    outputs = [
        project.trial(lambda _, reply=reply: reply, checks.MinLength(0))["output"] for reply in replies
    ]

    assert outputs == ["Hi."] * 3


GRAPH = """
    import nofluke
    from bot import builder
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph

    remembering = builder.compile(checkpointer=InMemorySaver())
    guard = StateGraph(MessagesState).add_node("no", lambda _: {"messages": [("ai", "No.")]})
    refusing = guard.add_edge(START, "no").compile()

    async def answer(messages):
        graph = refusing if "Mars" in messages[-1]["content"] else remembering
        thread = {"configurable": {"thread_id": nofluke.current().id}}
        return await graph.ainvoke({"messages": messages[-1:]}, thread, version="v2")
"""


@pytest.mark.parametrize("isolate", ["false", "true"])
def test_an_async_graph_with_a_checkpointer_holds_a_conversation(project, isolate):
    shutil.copy(ROOT / "examples" / "langgraph" / "bot.py", project.folder)
    project.write("chat.py", GRAPH)
    project.write(
        "suite.yaml",
        f"""
        agent: {{python: "chat.py:answer", isolate: {isolate}}}
        trials: 4
        concurrency: 2
        cases:
          - turns: [Fly to Lima, Fly to Oslo]
            checks:
              - equals: "Booked: seat 12A to Oslo."
              - max_steps: 5
              - calls: {{expected: [{{tool: find_flight}}, {{tool: find_flight}}, {{tool: book_seat}}]}}
          - turns: [Fly to Mars]
            checks: [{{equals: No.}}, {{not_called: book_seat}}]
        """,
    )

    finished = project.cli("run", "suite.yaml", "--json")

    assert (finished.code, finished.json["trials"]["passed"]) == (0, 8)
