"""A new trace format is one file and one line, and formats are loaded only when they are needed."""

import json
import subprocess
import sys

import pytest
from extending import extend_package

LOGBOOK = '''
    """A made-up format, which comes as a file, as a Python agent's dict, or as a program's events."""

    from nofluke.core.trace import ToolCall, Trace
    from nofluke.traces.formats import EventStream, TraceFormat


    def is_logbook(value):
        return isinstance(value, dict) and "logbook" in value


    def read(value, given=None):
        if not is_logbook(value):
            return None
        *tools, answer = value["logbook"]
        return Trace(output=answer, tool_calls=[ToolCall(name) for name in tools])


    STREAM = EventStream(
        key="logbook",
        how_to_print="print a logbook",
        is_event=is_logbook,
        read=lambda events: read(events[-1]),
        api_failure=lambda events: None,
    )
    FORMAT = TraceFormat("a logbook", read_document=read, read_result=read, stream=STREAM)
'''


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent",
    [
        "{recorded: rows.jsonl}",
        '{python: "bot.py:answer"}',
        "{command: [cat, ./trace.json], format: logbook}",
    ],
)
def test_a_new_format_is_read_from_a_file_a_function_and_a_program(project, tmp_path, monkeypatch, agent):
    extend_package(
        tmp_path / "site",
        monkeypatch,
        file="traces/formats/logbook.py",
        source=LOGBOOK,
        table="traces/formats/__init__.py",
        after='"vercel":',
        line='    "logbook": ("logbook",),',
    )
    logbook = json.dumps({"logbook": ["search", "Paris"]})
    project.write("trace.json", logbook)
    project.write("rows.jsonl", '{"case": "capital", "trace": "trace.json"}')
    project.write("bot.py", f"def answer(question): return {logbook}")
    checks = "[{equals: Paris}, {called: search}]"
    project.write("suite.yaml", f"agent: {agent}\ncases: [{{id: capital, input: France, checks: {checks}}}]")

    run = project.cli("run", "suite.yaml", "--trials", "1")

    assert run.code == 0, run.out + run.err
    assert "1 passed" in run.out


@pytest.mark.slow
def test_a_python_agent_that_returns_text_or_a_dict_loads_no_format_model_or_http_code(project):
    project.write("bot.py", "def answer(question): return 'yes' if question == 'text' else {'output': 'yes'}")
    project.write(
        "suite.yaml",
        """
        agent: bot.py:answer
        checks: [{contains: "yes"}]
        cases: [{id: text, input: text}, {id: dict, input: dict}]
        """,
    )
    program = "import sys, nofluke; assert nofluke.run('suite.yaml'); print(*sys.modules)"

    printed = subprocess.check_output([sys.executable, "-c", program], cwd=project.folder, text=True)

    loaded = printed.split()
    unwanted = (
        "nofluke.traces.formats.",
        "nofluke.models",
        "nofluke.agents.replies",
        "aiohttp",
        "genai_prices",
    )
    assert "nofluke.agents.python" in loaded
    assert [module for module in loaded if module.startswith(unwanted)] == []
