"""Fixtures and hooks for every test."""

import compileall
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from support import NO_DATA, Project

import nofluke

_MACHINE_SETTINGS = (
    "OPENAI_",
    "ANTHROPIC_",
    "AGENTBASE_",
    "LANGSMITH_",
    "LANGCHAIN_",
    "NOFLUKE_STORE",
    "NOFLUKE_REPLAY_KEY",
    "GITHUB_STEP_SUMMARY",
)

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_sessionstart():
    # The tests start nofluke hundreds of times, in processes that write no bytecode themselves.
    compileall.compile_dir(Path(nofluke.__file__).parent, quiet=2)
    # Under `nohup` or `&`, those processes would ignore the signals that tests send them. Unlike
    # an ignored signal, a handler is not inherited.
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True, scope="session")
def _own_replay_key(tmp_path_factory):
    """Keep the replay key that tests make out of the developer's home folder."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Work in an empty folder, with none of the machine's keys or proxies in the environment."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(_MACHINE_SETTINGS) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    # Python would reuse the bytecode of a file that a test rewrites, at the same size, within a second.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    before = set(sys.modules)
    yield Project(tmp_path)
    # Forget the modules that came from this folder, since the next test may have a bot.py of its own.
    for name in sys.modules.keys() - before:
        known = getattr(sys.modules[name], "__dict__", {})
        if str(tmp_path) in f"{known.get('__file__')} {getattr(known.get('__path__'), '_path', '')}":
            del sys.modules[name]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Turn a skip into a failure when .ci/run asks for that."""
    report = yield
    if report.skipped and os.environ.get("NOFLUKE_TEST_NO_SKIPS"):
        is_excused = os.environ.get("NOFLUKE_TEST_WITHOUT_DATA") and NO_DATA in str(report.longrepr)
        if not is_excused:
            report.outcome, report.longrepr = "failed", f"no test may be skipped here: {report.longrepr}"
    return report
