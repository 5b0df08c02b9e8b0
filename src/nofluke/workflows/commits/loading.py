"""Loads the agent from a checkout. This runs in a process of its own, which has none of today's modules."""

import os
import shutil
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from nofluke.agents.kinds import as_mapping
from nofluke.agents.parse import parse_agent
from nofluke.core.errors import NoflukeError, describe
from nofluke.core.located import like
from nofluke.core.parts import Template, Workspace, fingerprint
from nofluke.core.protocols import Agent
from nofluke.core.references import leaves, map_leaves
from nofluke.core.suite import Suite
from nofluke.files.env_file import env_file
from nofluke.files.git.checkout import Checkout
from nofluke.files.git.redirect import USED, Redirect, is_watching
from nofluke.files.python.imports import alias_of, file_of, search_first
from nofluke.files.python.loader import source_of
from nofluke.files.sources import CODE
from nofluke.loading.binding import Binder
from nofluke.loading.suites import LoadedSuite, load_suite, read_suite_file
from nofluke.loading.variants import agent_of
from nofluke.workflows.commits.messages import Hook, Loaded, Setup
from nofluke.workflows.commits.verification import HOW_TO_ADD, isolation_refusal

_TEXTS = ("system", "prompt")  # A path in one is only a word to the model.


def refuse_other_kinds(agent: type[Agent]) -> None:
    """Refuse an agent that would answer with today's code, whatever the commit."""
    if agent.is_recorded:
        fix = "record each version, and compare the two runs with `nofluke compare`"
        raise NoflukeError("a recorded agent cannot be run as it was at a commit", fix)
    if agent.remote and agent.key != "model":
        problem = (
            f"the agent is a service ({agent.key}), which would answer both sides with the code it runs now"
        )
        fix = "deploy both versions and compare them as `variants`, or use a python or command agent"
        raise NoflukeError(problem, fix)


class LoadedAgent:
    """The agent of a commit, with the fixture and state functions if they must share its process."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._checkout = setup, setup.checkout
        self.workspace = Workspace(setup.checkout.suite_folder, saves_state="state" in setup.hooks)
        self._enter_checkout()
        written = self._written_agent()
        same_settings = fingerprint(written) == setup.agent_fingerprint
        template = parse_agent(written, None)
        refuse_other_kinds(template.cls)
        self.template = Template(template.cls, _in_checkout(template.fields, self._checkout), template.place)
        if not template.cls.in_process:
            self._checkout.forget_uses()  # Reading a suite that is written in Python proves nothing.
        samples = Binder(self.workspace, setup.has_fixture, None).samples(self.template, [setup.case])
        self.constant = None if self.template.roots else samples[0]
        has_workers = template.cls.in_process and any(map(template.fields.get, ("isolate", "capture")))
        runs_hooks = template.cls.in_process and not has_workers
        self.hooks = {key: self._load_hook(key, hook) for key, hook in setup.hooks.items() if runs_hooks}
        is_from_commit = self._names_checkout() or (template.cls.key == "model" and setup.suite is not None)
        needs_folder = not has_workers  # A worker would make it its working folder.
        self.about = Loaded(
            runs_hooks,
            needs_folder,
            _words_of(self.template.fields),
            same_settings,
            is_from_commit,
            self.workspace.warnings,
        )

    def _enter_checkout(self) -> None:
        setup, checkout = self._setup, self._checkout
        if setup.env_file_variables is not None and (checkout.suite_folder / ".env").is_file():
            for name in setup.env_file_variables:
                os.environ.pop(name, None)
            env_file.is_enabled = True
            env_file.use(checkout.suite_folder)
            env_file.is_enabled = False
        environment = checkout.environment(os.environ)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        folder = Path(checkout.places.in_copy(str(setup.working_folder)))
        checkout.make_folder(folder)
        os.chdir(folder)
        Redirect(str(checkout.hooks)).install()

    def _written_agent(self) -> Any:
        """Return the agent's settings as the commit's suite has them. Nothing else of that suite matters."""
        path = self._setup.suite
        if path is None:
            return self._setup.agent
        if path.name.partition(":")[0].endswith(".py"):
            return agent_of(load_suite(path), self._setup.variant)
        token = is_watching.set(False)
        written = read_suite_file(path)
        is_watching.reset(token)
        variants = written.get("variants")
        suite = Suite(agent=written.get("agent"), variants=variants if isinstance(variants, dict) else {})
        return agent_of(LoadedSuite(suite, path, written), self._setup.variant)

    def _names_checkout(self) -> bool:
        """Tell whether the agent's command has a path into the checkout, or its program is there."""
        fields, places = self.template.fields, self._checkout.places
        if not (words := _words_of(fields)):
            return False
        paths = [word for word in words if word.startswith(("./", "../")) or word.endswith(CODE)]
        scripts = [os.path.realpath(self.workspace.folder / word) for word in paths]
        scripts = [script for script in scripts if script.startswith(places.copy)]
        if any(os.path.isdir(script) or places.kind_of(script, is_run=True) == USED for script in scripts):
            return True
        env = fields["env"] if isinstance(fields.get("env"), dict) else {}
        program = shutil.which(words[0], path=env.get("PATH")) or ""
        values = [str(value) for name, value in env.items() if name not in ("PATH", "PYTHONPATH")]
        return any(places.copy in text for text in [*words, *values, os.path.realpath(program)] if program)

    def _load_hook(self, key: str, hook: Hook | None) -> Callable[..., Any]:
        """Return today's function, or the commit's own if its file is part of the agent."""
        if hook is None:
            problem = f"`{key}` must run in the agent's process, which cannot import it"
            raise NoflukeError(problem, "define it at the top level of a file")
        then = Path(self._checkout.places.in_copy(str(hook.file))).resolve()
        module = next((one for one in list(sys.modules.values()) if file_of(one) == then), None)
        token = is_watching.set(False)
        try:
            function: Callable[..., Any]
            function = reduce(getattr, hook.name.split("."), module or self._todays_module(hook))  # type: ignore[assignment]
            if module and source_of(function, whole_file=False) not in hook.file.read_text(encoding="utf-8"):
                self.workspace.warn(f"`{key}` is in a file of the agent's, so each side used its own version")
        except (Exception, SystemExit) as error:
            fix = "keep it in a file of its own, which works with both versions of the agent"
            raise NoflukeError(f"`{key}` cannot be loaded beside it: {describe(error)}", fix) from None
        finally:
            is_watching.reset(token)
        return function

    def _todays_module(self, hook: Hook) -> ModuleType:
        """Run one of today's files. What it imports comes from the checkout, as for the agent."""
        name = alias_of(hook.file.stem, hook.file)
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__, module.__package__ = str(hook.file), hook.package
            folder = Path(self._checkout.places.in_copy(str(hook.file.parent)))
            if folder.is_dir() and str(folder) not in sys.path:
                search_first(folder)
            exec(compile(hook.file.read_bytes(), hook.file, "exec", dont_inherit=True), vars(module))
        return sys.modules[name]


def _in_checkout(fields: dict[str, Any], checkout: Checkout) -> Any:
    """Return an agent's settings with each path into the repository leading to the checkout instead."""

    def moved(value: Any) -> Any:
        return checkout.moved(value) if isinstance(value, str) else value

    texts = {key: value for key, value in fields.items() if key in _TEXTS and isinstance(value, str)}
    changed = {key: map_leaves(moved, value) for key, value in fields.items()} | texts
    if "command" in changed:
        changed = _program_in_checkout(changed, checkout)
    if isinstance(servers := changed.get("mcp"), list):  # A server does not inherit the environment.
        changed["mcp"] = [_program_in_checkout(as_mapping(server), checkout) for server in servers]
    return like(fields, changed)


def _program_in_checkout(settings: Any, checkout: Checkout) -> Any:
    """Return the settings of a program, with an `env` that makes it load the checkout's code."""

    def redirected(word: Any) -> Any:
        return checkout.with_redirect(word) if isinstance(word, str) else word

    if not isinstance(settings, dict) or not isinstance(env := settings.get("env", {}), dict):
        return settings  # Validation says what is wrong.
    words = _words_of(settings)
    if refusal := isolation_refusal(" ".join(words), "its command"):
        raise refusal
    for word in words:
        _refuse_absent(word, checkout)
    paths = {name: env[name] for name in ("PATH", "PYTHONPATH") if isinstance(env.get(name), str)}
    inherited = {} if "PYTHONPATH" in paths else {"PYTHONPATH": os.environ["PYTHONPATH"]}
    changes = {"env": env | checkout.environment(paths) | inherited}
    if "command" in settings:
        changes["command"] = map_leaves(redirected, settings["command"])
    return like(settings, settings | changes)


def _words_of(settings: dict[str, Any]) -> list[str]:
    return [word for word in leaves(settings.get("command")) if isinstance(word, str)]


def _refuse_absent(word: str, checkout: Checkout) -> None:
    """Refuse a command that names a program or script which the user has and the checkout lacks."""
    path = os.path.normpath(checkout.suite_folder / word)
    if "\0" in word or not path.startswith(checkout.places.copy) or os.path.lexists(path):
        return
    own = Path(checkout.places.in_root(path))
    if os.path.isfile(own) and (own.suffix in CODE or (os.access(own, os.X_OK) and "/" in word)):
        raise NoflukeError(
            f"its command needs {own.relative_to(checkout.root)}, which is not in git there", HOW_TO_ADD
        )
