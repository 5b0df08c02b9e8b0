"""Loading a suite's `user`, and binding it to each case."""

import inspect
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import Field

from nofluke.agents.kinds import KINDS
from nofluke.agents.parse import parse_agent, template_of
from nofluke.agents.user import SimulatedUser
from nofluke.core import limits
from nofluke.core.case import Case, chat_in
from nofluke.core.config import NUMERIC, Config, field_names, validated
from nofluke.core.data import UNSET, quoted, text_of, to_data
from nofluke.core.errors import NoflukeError, placed, suggest
from nofluke.core.located import like, place_of
from nofluke.core.parts import Template, Workspace, content_fingerprint, fingerprint
from nofluke.core.plan import PlannedCheck
from nofluke.core.protocols import Agent, Needs
from nofluke.core.references import Reference, leaves, map_leaves, with_references
from nofluke.core.users import EndsInTime, script_of
from nofluke.files.python.loader import load_function
from nofluke.loading.binding import Binder
from nofluke.loading.judges import behaviour_of

_CASE_ROOTS = ("meta", "expected")  # The parts of a case that are not sent to the agent.
_LATER = "(a later message)"  # Stands for what will be said, while the suite is validated.


@dataclass(kw_only=True)
class UserOptions(Config):
    """The keys of `user` that are not its model's or its agent's."""

    goal: Any = None
    max_turns: Annotated[int, Field(ge=1, le=limits.TURNS), NUMERIC] = 10


class SuiteUser:
    """A suite's `user`, before it is bound to a case. A function stands for `{agent: ...}`."""

    def __init__(self, written: Any, workspace: Workspace, place: str | None) -> None:
        self._workspace, self._place = workspace, place
        self._constant: tuple[Agent | Template[Agent], str] | None = None
        own = fingerprint(check := EndsInTime())
        self.ending_check = PlannedCheck(check.key, 0.0, own, check, Needs.NOTHING, former=own)
        with placed(place):
            written = {"agent": written} if callable(written) else written
            if not isinstance(written, dict):
                fix = 'write `user: {model: "openai:NAME", goal: $meta.goal}`'
                raise NoflukeError(f"the user is {quoted(written, 60)}", fix)
            given = like(written, {key: written[key] for key in ("goal", "max_turns") if key in written})
            options = validated(UserOptions, given)
            self.max_turns = options.max_turns
            self._goal = with_references(options.goal, place_of(written, ["goal"]) or place)
            self._references = [leaf for leaf in leaves(self._goal) if isinstance(leaf, Reference)]
            for reference in self._references:
                if reference.root not in _CASE_ROOTS:
                    problem = f"the goal cannot be {reference}, since the agent must not see it"
                    raise NoflukeError(problem, "write text, or $meta.goal", reference.place)
            self._template = self._simulator(
                like(written, {k: written[k] for k in written if k not in given})
            )

    def _simulator(self, written: dict[str, Any]) -> Template[Agent]:
        if "agent" in written:
            return self._agent(written)
        if "model" not in written and (not written or written.keys() & {*KINDS}):
            fix = 'write `model: "openai:NAME"`, or `agent: {python: "file.py:function"}`'
            raise NoflukeError("the user has no `model` or `agent`", fix)
        from nofluke.agents.user_model import UserModel

        known = [*field_names(UserOptions), *field_names(UserModel), "agent"]
        if (unknown := next((key for key in written if key not in known), None)) is not None:
            place = place_of(written, [unknown])
            raise NoflukeError(f"unknown key {unknown!r}", suggest(str(unknown), known), place)
        template = template_of(UserModel, written, self._place)
        if self._goal is None:
            raise NoflukeError("the user is a model, but has no `goal`", "add text, or `goal: $meta.goal`")
        return template

    def _agent(self, written: dict[str, Any]) -> Template[Agent]:
        if extra := [key for key in written if key != "agent"]:
            fix = "put the agent's own keys inside `agent`; beside it stand only `goal` and `max_turns`"
            problem = f"the user has both `agent` and `{extra[0]}`"
            raise NoflukeError(problem, fix, place_of(written, extra[:1]))
        template = parse_agent(written["agent"], self._place)
        kind, params = template.cls.key, template.fields.get("params", {})
        if template.cls.is_recorded or kind in ("model", "agentbase"):
            fix = "write the model's keys directly under `user`" if kind == "model" else "use another kind"
            raise NoflukeError(f"a `{kind}` agent cannot play the user", fix)
        if self._goal is None:
            return template
        if kind == "python" and isinstance(params, dict) and self._takes_goal(template.fields["python"]):
            params = {"goal": Reference("meta", ("goal",), self._place), **params}
            return replace(template, fields=like(template.fields, {**template.fields, "params": params}))
        if not template.roots.intersection(_CASE_ROOTS):
            fix = "give its function a `goal` parameter, or use $meta.goal in its settings"
            self._workspace.warn(f"the simulated user is not told its `goal`; {fix}")
        return template

    def _takes_goal(self, written: Any) -> bool:
        function = load_function(written, self._workspace)
        try:
            return "goal" in list(inspect.signature(function).parameters)[1:]
        except (TypeError, ValueError):  # Some built-ins do not say.
            return False

    def bind(self, variations: list[Case], binder: Binder) -> tuple[SimulatedUser, str]:
        """Return the user for one case, and its fingerprint."""
        case = variations[0]
        for variation in variations:
            self._admit(variation)
        user = SimulatedUser(self._template, self._goal_of(case), self.max_turns)
        if isinstance(user.goal, str) and any(user.goal in said for said in script_of(case)):
            self._workspace.warn("a case's input holds the simulated user's `goal`, so the agent sees it")
        if self._constant is None or self._template.roots:
            said = [{"role": role, "content": _LATER} for role in ("user", "assistant")]
            self._constant = self._bound(user.case_for(case, said), binder)
        user.agent, behaviour = self._constant
        return user, content_fingerprint([behaviour, user.goal, self.max_turns]).now

    def _bound(self, case: Case, binder: Binder) -> tuple[Agent | Template[Agent], str]:
        template = self._template
        samples = binder.samples(template, [case])
        if not samples:
            return template, fingerprint(template)
        with placed(self._place):
            samples[0].admit(case)
        behaviour = content_fingerprint([template.cls.key, behaviour_of(samples[0], self._workspace)]).now
        return template if template.roots else samples[0], behaviour

    def _admit(self, case: Case) -> None:
        if case.messages is not None or chat_in(case.input):
            fix = "give its first message as `input`, or its first few as `turns`"
            raise NoflukeError(
                f"case {case.id!r} has `messages`, which a simulated user cannot go on from", fix
            )
        if not (script := script_of(case)):
            raise NoflukeError(f"case {case.id!r} has no first message", "add `input:`")
        if len(script) > self.max_turns:
            problem = f"case {case.id!r} has more `turns` than the user's `max_turns` of {self.max_turns}"
            raise NoflukeError(problem, "raise `max_turns`")

    def _goal_of(self, case: Case) -> Any:
        def resolved(value: Any) -> Any:
            return value.value(case, None, UNSET) if isinstance(value, Reference) else value

        if self._goal is None:
            return None
        goal = to_data(map_leaves(resolved, self._goal), lenient=True)
        if goal is None or not text_of(goal).strip():
            raise NoflukeError(f"the user's `goal` is empty in case {case.id!r}", "say what the user wants")
        return goal

    def as_conversations(self, variations: list[Case]) -> list[Case]:
        """Return a case in the form that an agent must accept if a user is to continue it."""
        return [replace(case, input=UNSET, turns=[*script_of(case), _LATER]) for case in variations]

    def refuse_leak(self, agent: Template[Agent], user: SimulatedUser, case: Case) -> None:
        """Refuse an agent whose settings would show it the goal, or a part of it."""
        for leaf in leaves(agent.fields):
            if not isinstance(leaf, Reference):
                leaks = isinstance(leaf, str) and leaf == user.goal
            elif leaks := leaf.root in _CASE_ROOTS and user.goal is not None:
                overlaps = any(_overlap(leaf, reference) for reference in self._references)
                leaks = overlaps or user.goal in (value := leaf.value(case, None, UNSET), *leaves(value))
            if leaks:
                what = leaf if isinstance(leaf, Reference) else quoted(leaf, 40)
                problem = f"the agent is given {what}, which holds the simulated user's goal"
                raise NoflukeError(
                    problem, "give it only what it may know, such as $meta.account", agent.place
                )


def _overlap(first: Reference, second: Reference) -> bool:
    """Tell whether one reference names the other, or a part of it."""
    steps = zip(first.path, second.path, strict=False)
    return first.root == second.root and all(a.casefold() == b.casefold() for a, b in steps)
