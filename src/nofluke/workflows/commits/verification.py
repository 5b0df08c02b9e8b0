"""Stops a run whose earlier side would not really be the agent of its commit."""

import re
from collections.abc import Callable
from pathlib import Path

from nofluke.core.errors import NoflukeError
from nofluke.files.git import redirect
from nofluke.files.git.checkout import Checkout
from nofluke.workflows.commits.messages import Loaded

HOW_TO_ADD = "make it with a `checkout.build` command, or list it in `checkout.share` to use it as it is now"
_DEPENDENCY_LISTS = re.compile(
    r"(requirements|constraints).*\.txt|.*\.lock|package(-lock)?\.json|pnpm-lock\.yaml|pyproject\.toml"
)


class CannotRun(NoflukeError):
    """The agent of a commit cannot be run, through a fault of that commit's."""

    def __init__(self, label: str, cause: str, fix: str | None) -> None:
        super().__init__(f"the agent cannot run as it was at {label}: {cause}", fix)
        self.cause = cause


class Verifier:
    """Reads the reports of the files that the earlier agent uses. `label` names its commit."""

    def __init__(self, checkout: Checkout, label: str, warn: Callable[[str], None]) -> None:
        self._checkout, self._label, self._warn = checkout, label, warn
        self._is_from_commit = self._same_settings = False
        self._refusal: NoflukeError | None = None

    def after_loading(self, loaded: Loaded) -> None:
        self._is_from_commit |= loaded.is_from_commit
        self._same_settings = loaded.same_settings
        for warning in loaded.warnings:
            self._warn(warning)
        if lists := [path for path in self._checkout.edited if _DEPENDENCY_LISTS.fullmatch(path.name)]:
            edit = f"{self._name(str(lists[0]))} has changed since {self._label}"
            self._warn(f"{edit}, but the dependencies that are installed now were used")
        self.after_answer(was_given=False)

    def after_answer(self, *, was_given: bool) -> None:
        """Raise NoflukeError if the agent has used today's files, or has answered without the commit's."""
        if refusal := self._read_reports():
            raise refusal
        if self._is_from_commit or not was_given:
            return
        if self._same_settings:
            problem = f"the agent used no file of {self._label}, so both sides would be the same agent"
            fix = "name its script in the command, or keep the suite in the agent's repository"
            raise NoflukeError(problem, fix)
        self._warn(f"the agent was not seen to use any file of {self._label}, so only its settings differed")

    def cannot_run(self, error: NoflukeError) -> NoflukeError:
        """Return the error to raise when the agent cannot be loaded or set up."""
        if refusal := self._read_reports():
            return refusal
        problem = re.sub(rf"(\.\./)*[^\s]*{re.escape(self._tree())}/", "", error.problem)
        fix = error.fix
        if re.search("there is no (file|folder)|No module named|FileNotFoundError", problem):
            fix = f"if that commit lacks the file, {HOW_TO_ADD}"
        return CannotRun(self._label, problem, fix)

    def _tree(self) -> str:
        """Return the end of the checkout's path, which a relative path to it has too."""
        return "/".join(self._checkout.copy.parts[-3:])

    def _read_reports(self) -> NoflukeError | None:
        reports = self._checkout.new_reports()
        self._is_from_commit |= redirect.USED in reports
        for path in reports.get(redirect.UNTRACKED, [])[:1]:
            self._warn(
                f"the agent at {self._label} read {self._name(path)}, which is untracked, as it is now"
            )
        for kind in (redirect.EDITED, redirect.INSTALLED, redirect.FOREIGN, redirect.MISSING):
            if kind in reports:
                self._refusal = self._refusal or self._refusal_for(kind, self._name(reports[kind][0]))
        return self._refusal

    def _refusal_for(self, kind: str, name: str) -> NoflukeError:
        agent, share = f"the agent at {self._label}", "list it in `checkout.share` to use it as it is now"
        if kind == redirect.EDITED:
            problem = f"{agent} used today's {name}, through an absolute path"
            return NoflukeError(problem, f"find it from `__file__`, or {share}")
        if kind == redirect.INSTALLED:
            problem = f"{agent} used an installed copy of {name}, which is the same for both sides"
            return NoflukeError(problem, "install the project with `pip install -e`")
        if kind == redirect.FOREIGN:
            problem = f"{agent} ran {name}, which is in another repository and so is the same for both sides"
            return NoflukeError(problem, f"move the suite there, make it a submodule, or {share}")
        fix = f"{HOW_TO_ADD}; if the agent writes it itself, list it in `checkout.omit`"
        return NoflukeError(f"{agent} needs {name}, which git ignores", fix)

    def _name(self, path: str) -> str:
        for folder in (self._checkout.copy, self._checkout.root):
            if Path(path).is_relative_to(folder):
                return str(Path(path).relative_to(folder))
        return path
