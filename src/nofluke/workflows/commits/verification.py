"""Stops a run whose earlier side would not really be the agent of its commit."""

import re
from collections.abc import Callable
from pathlib import Path

from nofluke.core.errors import NoflukeError
from nofluke.core.plan import Plan
from nofluke.files.git import redirect
from nofluke.files.git.checkout import Checkout, is_shell_script
from nofluke.files.sources import CODE
from nofluke.workflows.commits.messages import Loaded

HOW_TO_ADD = "make it with a `checkout.build` command, or list it in `checkout.share` to use it as it is now"
_DEPENDENCY_LISTS = re.compile(
    r"(requirements|constraints).*\.txt|.*\.lock|package(-lock)?\.json|pnpm-lock\.yaml|pyproject\.toml"
)
_PART_OF_PATH = re.compile(r"""(?<=["'/])[\w.-]+(?=["'/\s]|$)""")
# With any of these, Python does not run our sitecustomize.
_ISOLATION = re.compile(r"\bpython[\d.]*(?: +-[bBdOPqsu]+)* +-[bBdOPqsu]*[IE]|\benv +-i\b|\bunset PYTHONPATH")
_LOCAL_ADDRESS = re.compile(r"\b(?:localhost|127\.0\.0\.1|0\.0\.0\.0):(\d{2,5})\b")
_REFUSED = (
    *(redirect.EDITED, redirect.INSTALLED, redirect.BUILT),
    *(redirect.IMAGE, redirect.FOREIGN, redirect.MISSING),
)
_WORDS_TO_SCRIPT = 4  # As in `uv run python bot.py`.


class CannotRun(NoflukeError):
    """The agent of a commit cannot be run, through a fault of that commit's."""

    def __init__(self, label: str, cause: str, fix: str | None) -> None:
        super().__init__(f"the agent cannot run as it was at {label}: {cause}", fix)
        self.cause = cause


def isolation_refusal(shell: str, where: str) -> NoflukeError | None:
    """Return the error for a command or script that would start a Python which cannot be redirected."""
    if "python" not in shell or not (found := _ISOLATION.search(shell)):
        return None
    problem = f"{where} has `{found[0]}`, with which Python may import today's code unnoticed"
    return NoflukeError(
        problem, "remove that, commit the change, and compare with that commit or a later one"
    )


class Verifier:
    """Reads the reports of the files that the earlier agent uses. `label` names its commit."""

    def __init__(self, checkout: Checkout, label: str, warn: Callable[[str], None]) -> None:
        self._checkout, self._label, self._warn = checkout, label, warn
        self._is_from_commit = self._same_settings = False
        self._ports: set[int] = set()  # Of this machine. The agent uses them, and they are yet to be checked.
        self._checked_ports: set[int] = set()
        self._read: set[str] = set()
        self._refusal: NoflukeError | None = None

    def after_loading(self, loaded: Loaded, plan: Plan) -> None:
        self._is_from_commit |= loaded.is_from_commit
        self._same_settings = loaded.same_settings
        for warning in loaded.warnings:
            self._warn(warning)
        if lists := [path for path in self._checkout.edited if _DEPENDENCY_LISTS.fullmatch(path.name)]:
            edit = f"{self._name(str(lists[0]))} has changed since {self._label}"
            self._warn(f"{edit}, but the dependencies that are installed now were used")
        self._check_case_files(plan, loaded.command)
        self._ports = _local_ports_in(" ".join(loaded.command))
        self.after_answer(was_given=False)

    def _check_case_files(self, plan: Plan, command: list[str]) -> None:
        """Refuse a command whose script is one of the cases' `files`, since those are always today's."""
        copies = {name: path for planned in plan.cases for name, path in (planned.files or {}).items()}
        sources = {path.resolve() for path in copies.values()}
        edited = [path for path in self._checkout.edited if sources.intersection((path, *path.parents))]
        if not edited:
            return
        change = (
            f"{self._name(str(edited[0]))} has changed since {self._label}, but is among the cases' `files`"
        )
        leading = [word for word in command if not word.startswith("-")][:_WORDS_TO_SCRIPT]
        script = next((word for word in leading if word.endswith(CODE) or word.startswith("./")), None)
        if script and any(_holds(name, source, script) for name, source in copies.items()):
            raise NoflukeError(
                f"{change}, and the command runs {script} from those", "take it out of `files`"
            )
        self._warn(f"{change}, so both sides had today's")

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
        self._ports.update(map(int, reports.get(redirect.PORT, [])))
        for path in set(reports.get(redirect.USED, [])) - self._read:
            self._read_script(Path(path))
        while self._ports:
            self._check_service(self._ports.pop())
        for kind in _REFUSED:
            if kind in reports:
                self._refusal = self._refusal or self._refusal_for(kind, self._name(reports[kind][0]))
        return self._refusal

    def _read_script(self, path: Path) -> None:
        """Look in one of the agent's files for what no report would tell of."""
        self._read.add(str(path))
        if path.suffix not in CODE or not path.is_file():
            return
        text = path.read_text(errors="replace")
        if path.suffix != ".py":
            self._ports |= _local_ports_in(text)
        if is_shell_script(path, text):
            self._refusal = self._refusal or isolation_refusal(text, self._name(str(path)))
        names = set(_PART_OF_PATH.findall(text))
        for absent in map(Path, self._checkout.places.lacking):
            if absent.name in names and not self._checkout.counterpart(absent).exists():
                lack = f"{self._name(str(path))} names {self._name(str(absent))}, which git does not track"
                self._warn(f"{lack} and so {self._label} lacks; see `checkout.share` and `checkout.omit`")
                return

    def _check_service(self, port: int) -> None:
        from nofluke.workflows.commits.services import files_behind  # It is slow to import.

        if port in self._checked_ports:
            return
        self._checked_ports.add(port)
        if edited := set(files_behind(port, self._checkout.root)).intersection(self._checkout.edited):
            service = f"a service on port {port}, which runs today's {self._name(str(min(edited)))}"
            fix = "call its code instead, or run both versions and compare them as `variants`"
            self._refusal = self._refusal or NoflukeError(f"the agent at {self._label} uses {service}", fix)

    def _refusal_for(self, kind: str, name: str) -> NoflukeError:
        agent, share = f"the agent at {self._label}", "list it in `checkout.share` to use it as it is now"
        if kind == redirect.EDITED:
            problem = f"{agent} used today's {name}, through an absolute path"
            return NoflukeError(problem, f"find it from `__file__`, or {share}")
        if kind == redirect.INSTALLED:
            problem = f"{agent} used an installed copy of {name}, which is the same for both sides"
            return NoflukeError(problem, "install the project with `pip install -e`")
        if kind == redirect.BUILT:
            problem = (
                f"{agent} ran {name}, an installed build of this project, which is the same for both sides"
            )
            fix = f"build it with `checkout.build` and run it by its path in the repository, or {share}"
            return NoflukeError(problem, fix)
        if kind == redirect.IMAGE:
            problem = f"{agent} uses a container, and an image built from {name} is the same for both sides"
            fix = f"compare two images as `variants`; or, if the agent's code is not in that image, {share}"
            return NoflukeError(problem, fix)
        if kind == redirect.FOREIGN:
            problem = f"{agent} ran {name}, which is in another repository and so is the same for both sides"
            return NoflukeError(problem, f"move the suite there, make it a submodule, or {share}")
        fix = f"{HOW_TO_ADD}; if the agent writes it itself, list it in `checkout.omit`"
        return NoflukeError(f"{agent} needs {name}, which git does not track", fix)

    def _name(self, path: str) -> str:
        for folder in (self._checkout.copy, self._checkout.root):
            if Path(path).is_relative_to(folder):
                return str(Path(path).relative_to(folder))
        return path


def _local_ports_in(text: str) -> set[int]:
    return set(map(int, _LOCAL_ADDRESS.findall(text)))


def _holds(name: str, source: Path, script: str) -> bool:
    """Tell whether copying `source` to `name`, in the trial's folder, puts the script there."""
    return Path(script).is_relative_to(name) and (source / Path(script).relative_to(name)).is_file()
