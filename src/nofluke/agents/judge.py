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
from nofluke.agents.judge_inputs import data_named_in, sent_along_by, settings_text, variables_named_in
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
from nofluke.files.sources import files_used_by, is_code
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
    inputs: dict[str, str] = field(default_factory=dict)

    @cached_property
    def sample(self) -> Agent:
        """The judge's agent, with stand-ins for its references."""
        if not isinstance(self.agent, Template):
            return self.agent
        case = Case(id="judge", input="judge", meta={"schema": {}})
        return self.agent.bind(self.workspace, case, VALIDATION_TRIAL)

    @cached_property
    def _fingerprint(self) -> str:
        """Unlike the record's, this covers an address, headers, and the code that a command leads to."""
        agent = self.sample
        address = agent.identity()["url"] if agent.key == "model" else None
        code = sorted(hashed for name, hashed in self.sources.items() if is_code(Path(name)))
        return digest([self.record["content"], address, code, sent_along_by(agent)])

    @cached_property
    def sources(self) -> dict[str, str]:
        """The hash of each file that the judge's code leads to, unless the record's fingerprints cover it."""
        used = self._files_used()
        return self._by_name(used if self._role() is FieldRole.COMMAND else _without_code(used))

    def _role(self) -> FieldRole | None:
        return self.sample.field_roles.get(self.sample.main)

    def _files_used(self) -> dict[Path, str]:
        main, folder = getattr(self.sample, self.sample.main), self.workspace.folder
        if self._role() is FieldRole.COMMAND:
            return files_used_by([], folder, str(main))
        if self._role() is FieldRole.FUNCTION:
            module = inspect.getmodule(load_function(main, self.workspace))
            if file := getattr(module, "__file__", None):
                return files_used_by([Path(file)], folder)
        return {}

    def _by_name(self, hashes: dict[Path, str]) -> dict[str, str]:
        """Key hashes by relative path, and leave out the suite's own files and the folders that hold them."""
        folder = self.workspace.folder
        suites = {Path(os.path.normpath(path)) for path in self.workspace.data_files}
        left_out = suites | {folder, *folder.parents}
        return {
            os.path.relpath(path, folder): hashed
            for path, hashed in hashes.items()
            if path.drive == folder.drive and path not in left_out
        }

    def _present_inputs(self) -> dict[str, str]:
        """Return a hash of each file, folder and variable that the judge's code or settings name."""
        if self._role() not in (FieldRole.COMMAND, FieldRole.FUNCTION):
            return {}
        used = self._files_used()
        code = list(filter(is_code, used))
        text = "\n".join([settings_text(self.sample), *(path.read_text(errors="replace") for path in code)])
        folders = {self.workspace.folder, Path.cwd(), *(path.parent for path in code)}
        named = self._by_name(_without_code(used) | data_named_in(text, folders)) | variables_named_in(text)
        # Under a name such as ANSWER_KEY, a hash would be taken for a secret and not be stored.
        return {digest(name): hashed for name, hashed in named.items()}

    def note_inputs(self) -> None:
        """Hash all that the judge may take its instructions from. Call this before any trial."""
        self.inputs = self._present_inputs()

    @cached_property
    def inputs_relied_on(self) -> dict[str, str | None]:
        """The `inputs`, with None for each that changed by the first reply, and so is someone's output."""
        now = self._present_inputs()
        same = {name: then for name, then in self.inputs.items() if now.get(name) == then}
        return {name: same.get(name) for name in sorted({*now, *self.inputs})}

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
        return JudgeReply(text, flaw, trace.model, trace.cost, trace.tokens, self.inputs_relied_on)

    async def _answer(self, context: TrialContext) -> None:
        agent = self.agent
        if isinstance(agent, Template):
            agent = agent.bind(self.workspace, context.case, context.trial)
        await agent.answer(context)


def _without_code(hashes: dict[Path, str]) -> dict[Path, str]:
    return {path: hashed for path, hashed in hashes.items() if not is_code(path)}
