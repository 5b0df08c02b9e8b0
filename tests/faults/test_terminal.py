"""The command on a real terminal: a debugger's prompt, Ctrl-C and Ctrl-Z."""

import os
import pty
import select
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress

import psutil
import pytest
from support import wait_for

# Makes the terminal its own, as a shell does, and then becomes the command.
LOGIN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, project, kind, line, timeout=600):
        project.write("bot.py", f"import time\n{kind} answer(text):\n    {line}\n    return text\n")
        case = "{input: hello, checks: [{equals: hello}]}"
        project.write("suite.yaml", f"agent: bot.py:answer\ntrials: 1\ntimeout: {timeout}\ncases: [{case}]")
        self.ours, theirs = pty.openpty()
        command = [sys.executable, "-c", LOGIN, sys.executable, "-m", "nofluke", "run", "suite.yaml"]
        self.process = subprocess.Popen(command, stdin=theirs, env={**os.environ, "TERM": "xterm"})
        os.close(theirs)
        self.shown = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.ours)

    def shows(self, text):
        with suppress(OSError):
            while select.select([self.ours], [], [], 0)[0] and (more := os.read(self.ours, 4096)):
                self.shown += more.decode(errors="replace")
        return text in self.shown

    def type_after(self, text, keys):
        wait_for(lambda: self.shows(text))
        os.write(self.ours, keys.encode())

    def code(self):
        wait_for(lambda: self.shows("") and self.process.poll() is not None)
        return self.process.returncode


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_breakpoint_gives_a_prompt_and_stops_the_clock(project, kind):
    with Terminal(project, kind, "breakpoint()", timeout=3) as terminal:
        terminal.type_after("(Pdb)", "text.upper()\n")
        time.sleep(6)  # Past the timeout, and past what the supervisor allows a process that is stuck.
        terminal.type_after("'HELLO'", "continue\n")

        assert terminal.code() == 0, terminal.shown


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_ctrl_c_at_the_prompt_leaves_the_terminal_as_it_was(project, kind):
    with Terminal(project, kind, "breakpoint()") as terminal:
        terminal.type_after("(Pdb)", "\x03")

        assert terminal.code() == 130
        assert termios.tcgetattr(terminal.ours)[3] & termios.ECHO


@pytest.mark.slow
def test_ctrl_z_stops_the_agent_too(project):
    with Terminal(project, "def", "breakpoint()") as terminal:
        terminal.type_after("(Pdb)", "\x1a")
        command = psutil.Process(terminal.process.pid)
        (child,) = [one for one in command.children() if one.name() != "sh"]
        wait_for(lambda: command.status() == child.status() == psutil.STATUS_STOPPED)

        terminal.process.send_signal(signal.SIGCONT)
        terminal.type_after("(Pdb)", "continue\n")

        assert terminal.code() == 0
