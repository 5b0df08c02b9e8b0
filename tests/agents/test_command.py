import json
import os
import signal
import sys
from pathlib import Path

import pytest
from support import DATA, needs_data, wait_for

from nofluke import Case, Suite, checks

ANY = checks.MinLength(0)


def shell(script, **settings):
    return {"command": ["sh", "-c", script], **settings}


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and ") Z " not in stat.read_text()


def test_the_input_goes_to_stdin_and_no_shell_reads_it(project):
    text = "$(touch x); `y` é " * 20_000

    assert project.trial({"command": ["cat"]}, ANY, input=text)["output"] == text
    assert project.trial({"command": ["echo", "$input"]}, ANY, input="a; b")["output"] == "a; b"


def test_a_script_is_found_beside_the_suite_but_case_data_is_no_path(project):
    project.write(
        "evals/bot.py",
        "import os, sys\nprint(sys.argv[1], os.environ['TONE'], os.environ['NOFLUKE_TRIAL_INDEX'])",
    )
    suite = project.write(
        "evals/s.yaml",
        f"""
        agent: {{command: [{sys.executable}, bot.py, $input], env: {{TONE: dry}}}}
        trials: 2
        cases: [{{input: bot.py, checks: [{{min_length: 1}}]}}]
        """,
    )

    assert [row["output"] for row in project.run(suite).rows] == ["bot.py dry 0", "bot.py dry 1"]


@pytest.mark.parametrize(
    ("agent", "reason"),
    [
        (shell("echo fine; echo boom >&2; exit 3"), "the command exited with 3: boom"),
        (shell("kill -9 $$"), "killed by signal 9"),
        (shell("echo prose", format="json"), "not JSON"),
        (shell("echo prose", format="claude-stream"), "stream-json"),
        ({"command": ["yes"]}, "over the limit of 32 MB"),
        ({"command": ["./absent"]}, "could not start"),
    ],
)
def test_a_command_that_fails_is_an_error(project, agent, reason):
    row = project.trial(agent, checks.NotContains("x"))

    assert row["status"] == "error"
    assert reason in row["reason"]


def test_output_tools_and_cost_are_read_from_json(project):
    reply = json.dumps({"answer": 5, "steps": [{"tool": "add"}], "usd": 0.5})
    agent = {
        "command": ["echo", reply],
        "format": "json",
        "output_at": "answer",
        "tool_calls_at": "steps",
        "cost_at": "usd",
    }

    row = project.trial(agent, checks.Called("add"))

    assert (row["status"], row["output"], row["cost"]) == ("passed", 5, 0.5)


@needs_data
def test_claude_codes_stream_is_read(project):
    agent = {"command": ["cat", str(DATA / "formats/claude-code/two-tools.jsonl")], "format": "claude-stream"}

    row = project.trial(agent, checks.CalledInOrder(["ToolSearch", "Agent"]), checks.Number(42))

    assert (row["status"], row["cost"]) == ("passed", pytest.approx(0.11752375))


def test_turns_resume_claude_codes_session(project):
    project.write(
        "claude.py",
        """
        import json, sys
        said = " ".join([sys.stdin.read(), *sys.argv[1:]])
        print(json.dumps({"type": "result", "subtype": "success", "session_id": "s1", "result": said}))
        """,
    )

    row = project.trial(
        {"command": [sys.executable, "claude.py"], "format": "claude-stream"}, ANY, turns=["a", "b"]
    )

    assert [message["content"] for message in row["trace"]["messages"]] == ["a", "a", "b", "b --resume s1"]


def test_turns_give_other_commands_the_conversation_so_far(project):
    row = project.trial({"command": ["cat"], "format": "json"}, ANY, turns=["a", "b"])

    assert [message["role"] for message in row["output"]] == ["user", "assistant", "user"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["wait", "exit 0"])
def test_no_child_outlives_a_trial_that_times_out_or_ends(project, ending):
    agent = shell(f"sleep 600 & echo $! > {project.folder}/pid; {ending}")
    timeout = 3 if ending == "wait" else 120

    run = project.run(Suite(agent=agent, trials=1, timeout=timeout, cases=[Case(input="a", checks=[ANY])]))

    assert run.rows[0]["reason"] == ("timed out after 3 s" if ending == "wait" else "")
    wait_for(lambda: not is_running(int((project.folder / "pid").read_text())))


@pytest.mark.slow
def test_an_interrupt_kills_the_group_and_removes_the_folder(project):
    agent = shell(f"sleep 600 & echo $! $PWD > {project.folder}/seen; wait")
    project.write(
        "s.yaml",
        json.dumps({"agent": agent, "trials": 1, "cases": [{"input": "a", "checks": [{"equals": 1}]}]}),
    )
    process, seen = project.start("run", "s.yaml"), project.folder / "seen"
    wait_for(lambda: seen.exists() and seen.read_text().endswith("\n"))

    process.send_signal(signal.SIGINT)

    pid, folder = seen.read_text().split()
    assert project.finish(process).code == 130
    assert not os.path.exists(folder)
    wait_for(lambda: not is_running(pid))


@pytest.mark.parametrize(
    ("command", "said"),
    [(["no-such-program"], "on PATH"), (["python bot.py"], "no shell"), ("ls -l", "list")],
)
def test_a_command_that_cannot_run_is_refused(project, command, said):
    assert said in project.refusal(Suite(agent={"command": command}, cases=[Case(input="a", checks=[ANY])]))
