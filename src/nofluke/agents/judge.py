"""Putting a question to a suite's judge, which is a model or any other kind of agent."""

import hashlib
import inspect
import os
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nofluke.agents.judge_files import WITHOUT_FILES, JudgeFiles
from nofluke.core.case import Case
from nofluke.core.data import digest, text_of
from nofluke.core.errors import AgentError, NoflukeError, Ungraded
from nofluke.core.parts import Template, Workspace
from nofluke.core.protocols import Agent, FieldRole, TrialContext
from nofluke.core.questions import JudgeReply
from nofluke.core.references import VALIDATION_TRIAL
from nofluke.core.timing import answer_in_time
from nofluke.core.trial import Caller, Trial, current_trial
from nofluke.files.python.loader import load_function
from nofluke.files.sources import files_used_by, hash_of, is_code
from nofluke.processes.guard import folder_prefix
from nofluke.traces.answer import RAISE_TOKEN_CAP

FLAW = "flaw_of_reply"  # The key in a trace's `meta` under which a judge says why its reply is incomplete.


@dataclass
class SuiteJudge:
    """A suite's `judge`. `record` is what a run stores about it."""

    agent: Agent | Template[Agent]
    prompt: str | None
    record: dict[str, Any]
    workspace: Workspace
    files: JudgeFiles | None = None
    prompt_files: dict[str, str] = field(default_factory=dict)  # The hash of each, by its relative path.

    @cached_property
    def sample(self) -> Agent:
        """The judge's agent, with stand-ins for its references."""
        if not isinstance(self.agent, Template):
            return self.agent
        case = Case(id="judge", input="judge", meta={"schema": {}})
        return self.agent.bind(self.workspace, case, VALIDATION_TRIAL)

    @cached_property
    def _fingerprint(self) -> str:
        """Unlike the record's, this covers a model's address, and the code that a command leads to."""
        address = self.sample.identity()["url"] if self.sample.key == "model" else None
        code = sorted(hashed for name, hashed in self.sources.items() if is_code(Path(name)))
        return digest([self.record["content"], address, code])

    @cached_property
    def sources(self) -> dict[str, str]:
        """The hash of each file that the judge's code leads to, unless the record's fingerprints cover it."""
        agent, folder = self.sample, self.workspace.folder
        role, main = agent.field_roles.get(agent.main), getattr(agent, agent.main)
        used: dict[Path, str] = {}
        if role is FieldRole.COMMAND:
            used = files_used_by([], folder, str(main))
        elif role is FieldRole.FUNCTION:
            module = inspect.getmodule(load_function(main, self.workspace))
            if file := getattr(module, "__file__", None):
                used = files_used_by([Path(file)], folder)
                used = {path: hashed for path, hashed in used.items() if not is_code(path)}
        suites = {os.path.normpath(path) for path in self.workspace.data_files}
        return {
            os.path.relpath(path, folder): hashed
            for path, hashed in used.items()
            if path.drive == folder.drive and str(path) not in suites
        }

    def note_prompt_files(self) -> None:
        """Hash the files that the judge may read its instructions from. Call this before any trial."""
        self.prompt_files = {name: one for name, one in self.sources.items() if not is_code(Path(name))}

    @cached_property
    def files_relied_on(self) -> dict[str, str]:
        """Those of `prompt_files` that have not changed by its first reply. The rest are someone's output."""
        folder = self.workspace.folder
        return {name: then for name, then in self.prompt_files.items() if hash_of(folder / name) == then}

    def fingerprint_of(self, case: Case, *, about: Case, task: str) -> str:
        """Return a hash of who the judge is, and of all that `ask` would send it."""
        asked = self.files.question(case, about, task) if self.files else case
        files = [hashlib.sha256(file.content()).hexdigest() for file in asked.files or ()]
        return digest([self._fingerprint, asked.input, asked.meta, files])

    async def ask(
        self,
        case: Case,
        trial: Trial,
        call: Caller,
        timeout: float,
        *,
        about: Case | None = None,
        task: str = "",
    ) -> JudgeReply:
        """Have the judge answer `case`, whose input is the prompt. It never sees the agent's folder."""
        trial = replace(trial, made_folder=None, make_folder=None)
        asked = self.files.question(case, about, task) if self.files and about else case
        context = TrialContext(asked, trial, self.workspace, call, timeout)
        with ExitStack() as stack:
            kind = self.agent.cls if isinstance(self.agent, Template) else self.agent
            in_folder = asked.files if asked.files and kind.key != "model" else []
            if kind.needs_folder or in_folder:
                folder = TemporaryDirectory(prefix=folder_prefix(), ignore_cleanup_errors=True)
                trial.made_folder = Path(stack.enter_context(folder)).resolve()
            if in_folder:  # A Python judge finds them through `nofluke.current()`.
                assert trial.made_folder is not None
                stack.callback(current_trial.reset, current_trial.set(trial))
                for file in in_folder:
                    (trial.made_folder / file.name).write_bytes(file.content())
            try:
                await answer_in_time(self._answer, context)
                if context.trace.error is not None:
                    raise AgentError(context.trace.error)
            except (AgentError, Ungraded) as error:
                hint = f" (if it cannot read images or PDFs, {WITHOUT_FILES})" if context.case.files else ""
                raise Ungraded(f"the judge gave no answer: {error}{hint}") from None
            except NoflukeError as error:
                error.problem = f"the judge: {error.problem}"
                raise
        trace = context.trace
        text = "" if trace.output is None else text_of(trace.output)
        cut_off = f"it was cut off at the token cap; in the suite's `judge`, {RAISE_TOKEN_CAP}"
        flaw = cut_off if trace.is_cut_off else trace.meta.get(FLAW)
        return JudgeReply(text, flaw, trace.model, trace.cost, trace.tokens, self.files_relied_on)

    async def _answer(self, context: TrialContext) -> None:
        agent = self.agent
        if isinstance(agent, Template):
            agent = agent.bind(self.workspace, context.case, context.trial)
        await agent.answer(context)
