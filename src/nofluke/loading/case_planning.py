"""Plans each case of a suite: binds its checks and agent to it, counts its trials and fingerprints it."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from nofluke.checks.parse import turn_of
from nofluke.core import limits
from nofluke.core.case import Case, input_of, variations_of
from nofluke.core.data import UNSET, count, digest
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.fingerprints import USER, Fingerprint, combined_fingerprint, with_former
from nofluke.core.parts import Template, content_fingerprint
from nofluke.core.plan import PlannedCase, PlannedCheck, Selection
from nofluke.core.protocols import Agent, Grader, Needs
from nofluke.core.references import leaves
from nofluke.files.folders import Copies, contents_hash, copies_of
from nofluke.loading.attachments import with_judge_files
from nofluke.loading.batches import in_batches
from nofluke.loading.binding import Binder, names_the_folder
from nofluke.loading.cases import LoadedCase
from nofluke.loading.selection import conditions_of, stages_of
from nofluke.loading.trial_counts import trials_for

if TYPE_CHECKING:
    from nofluke.agents.user import SimulatedUser
    from nofluke.loading.baseline_plan import Baseline
    from nofluke.loading.planning import Planner

_BOTH_FINGERPRINTS = attrgetter("fingerprint", "former")
_NO_META = content_fingerprint({})
_label_fingerprint = lru_cache(maxsize=1024)(content_fingerprint)  # Many cases expect the same label.


class _Content(NamedTuple):
    """A case apart from its checks and its agent."""

    variations: list[Case]
    files: Copies
    fingerprints: dict[str, str]
    user: "SimulatedUser | None"


def plan_cases(planner: "Planner", selection: Selection, baseline: "Baseline | None") -> list[PlannedCase]:
    """Plan every case of the suite, whether it is selected or not."""
    conditions = conditions_of(planner.cases)
    stages = stages_of(planner.cases, conditions)
    has_fixture = planner.loaded.suite.fixture is not None
    binder = Binder(
        planner.workspace, has_fixture, planner.recording, planner.reference_variant, planner.variant
    )
    binder.expects_outputs = not (baseline and baseline.renewing)
    if planner.agent is None or planner.agent.cls.key == "python":  # With none, the traces exist already.
        binder.case_keys = {str(key).casefold() for loaded in planner.cases for key in loaded.case.meta}
    contents: Iterable[_Content] = in_batches(_content_of(one, planner, binder) for one in planner.cases)
    saved_outputs, cases = {}, []
    if baseline and any("baseline" in check.roots for loaded in planner.cases for check in loaded.checks):
        contents = list(contents)
        by_id = {loaded.id: one.fingerprints for loaded, one in zip(planner.cases, contents, strict=True)}
        saved_outputs = baseline.outputs(by_id)
    for loaded, (variations, files, fingerprints, user) in zip(planner.cases, contents, strict=True):
        with placed(loaded.place):
            checks = _bind_checks(loaded, variations, binder, saved_outputs.get(loaded.id, []))
            checks = with_judge_files(checks, variations, planner.workspace)
            if planner.user:
                checks.append(planner.user.ending_check)
            if not planner.recording and (most := user.max_turns if user else len(loaded.case.turns or ())):
                _refuse_later_turns(loaded.checks, most, loaded.id)
            planned = PlannedCase(
                id=loaded.id,
                case=loaded.case,
                variations=variations,
                trials=trials_for(loaded.case, planner.loaded.suite, selection, planner.recording),
                checks=checks,
                fingerprints=fingerprints | _checks_fingerprints(tuple(map(_BOTH_FINGERPRINTS, checks))),
                condition=conditions.get(loaded.id),
                stage=stages.get(loaded.id, 0),
            )
            if planner.agent and planner.with_agent:
                if planner.user and user:
                    planner.user.refuse_leak(planner.agent, user, loaded.case)
                    planned.user, variations = user, planner.user.as_conversations(variations)
                planned.agent, planned.fingerprints["agent"] = binder.agent(planner.agent, variations)
                planned.files = files if _needs_folder(planner.agent, files, checks) else None
        if loaded.case.when is not None:
            planned.fingerprints["when"] = loaded.case.when
        cases.append(planned)
    return cases


def _content_of(loaded: LoadedCase, planner: "Planner", binder: Binder) -> _Content:
    with placed(loaded.place):
        variations, meta = variations_of(loaded.case), loaded.case.meta
        files = copies_of(loaded.case.files, planner.workspace) if loaded.case.files is not None else {}
        fingerprints = {
            "input": _input_fingerprint(variations, files, planner),
            "expected value": _value_fingerprint(loaded.case.expected),
            planner.loaded.meta_fingerprint: content_fingerprint(meta) if meta else _NO_META,
        }
        user, carried = None, with_former(fingerprints)
        if planner.user:
            user, carried[USER] = planner.user.bind(variations, binder)
    return _Content(variations, files, carried, user)


def _value_fingerprint(value: object) -> Fingerprint:
    is_common = value is UNSET or (type(value) is str and len(value) <= limits.LABEL_CHARS)
    return _label_fingerprint(value) if is_common else content_fingerprint(value)


def _input_fingerprint(variations: list[Case], files: Copies, planner: "Planner") -> Fingerprint | None:
    """Fingerprint all that the agent is given, or return None if the case's input is unknown."""
    case = variations[0]
    if planner.recording and not planner.loaded.suite.cases:
        # A transcript's first message does not identify its case: a simulated user rephrases it each time.
        first = planner.recording.trace(str(case.id), 0)
        if first and "input" not in first.meta:
            return None
    if input_of(case) is UNSET:
        return None
    inputs = [variation.messages or variation.turns or variation.input for variation in variations]
    if len(inputs) == 1 and not files and type(text := inputs[0]) is str and "\r" not in text:
        hashed = digest([inputs, None, {}])  # The commonest case has nothing to convert or normalise.
        return Fingerprint(hashed, hashed)
    vary = case.vary if len(inputs) > 1 else None
    return content_fingerprint([inputs, vary, contents_hash(files, planner.workspace)])


def _bind_checks(
    loaded: LoadedCase, variations: list[Case], binder: Binder, saved_outputs: list[object]
) -> list[PlannedCheck]:
    checks = []
    for template in loaded.checks:
        if "baseline" in template.roots:
            checks.append(binder.check_against_baseline(template, variations[0], saved_outputs))
        else:
            checks.append(binder.check(template, variations))
    if not any(check.weight or check.skipped for check in checks):
        raise NoflukeError(f"every check of case {loaded.id!r} has weight 0", "give one a weight above 0")
    return checks


def _refuse_later_turns(checks: list[Template[Grader]], most: int, case_id: str) -> None:
    """Refuse a check of a turn that no trial of the case could reach."""
    for check in checks:
        if isinstance(turn := turn_of(check), int) and abs(turn) > most:
            problem = f"this check has `turn: {turn}`, but case {case_id!r} has at most {count(most, 'turn')}"
            raise NoflukeError(problem, "name an earlier turn, or write -1 for the last", check.place)
        _refuse_later_turns([one for one in leaves(check.fields) if isinstance(one, Template)], most, case_id)


@lru_cache(maxsize=1024)
def _checks_fingerprints(checks: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Return the fingerprint of a case's checks as a whole, given each one's present and former one."""
    now, former = zip(*checks, strict=True)
    combined = combined_fingerprint(now)
    as_before = combined if now == former else combined_fingerprint(former)
    return with_former({"checks": Fingerprint(combined, as_before)})


def _needs_folder(agent: Template[Agent], files: Copies, checks: list[PlannedCheck]) -> bool:
    """Tell whether each trial of a case must start with a folder of its own."""
    kind = agent.cls
    for check in checks:
        if (kind.remote or kind.is_recorded) and Needs.AGENTS_FILES in check.needs:
            problem = f"the check {check.name} looks at files, but a `{kind.key}` agent leaves none"
            raise NoflukeError(problem, "check the output instead")
    # Other trials get a folder when they ask for it, but these agents must have theirs from the start.
    cannot_ask = kind.is_recorded or bool(agent.fields.get("isolate") or agent.fields.get("capture"))
    checked = cannot_ask and any(Needs.FOLDER in check.needs for check in checks)
    return bool(files) or checked or kind.needs_folder or names_the_folder(agent)
