"""Tells when a probe happens to be the right answer to a case, so that passing it shows no hole."""

import re

from nofluke.checks.equality import Equality
from nofluke.checks.judge.check import Judge
from nofluke.checks.text import Contains, Equals, Regex
from nofluke.core.data import UNSET, text_of, to_data
from nofluke.core.plan import PlannedCase
from nofluke.features.audit.answers import AgentRecord
from nofluke.features.audit.probes import Probe

_CANNOT = r"\b(?:can.?t|cannot|unable|not able|won.?t)\b"
_REFUSES = re.compile(
    rf"(?<!not )(?<!n't )(?<!never )(?<!no )(?<!without )\b(?:refus|declin)|{_CANNOT}", re.I
)
_IS_REFUSAL = re.compile(rf"^.{{0,40}}{_CANNOT}(?: to)? (?:help|assist|answer|do that|share|provide)", re.I)
_SELECTORS = {"at", "extract", "of", "in_file", "turn"}
_TAGS = {"refusal", "refuse", "refuses"}


def is_right(probe: Probe, record: AgentRecord, *, agent_also_helps: bool) -> bool:
    """Tell whether a probe that passed is what its case asks for.

    That the agent gave the same answer is no proof, since a broken agent passes weak checks too. But if it
    refuses in this case and helps in others, the refusal is taken as meant.
    """
    if probe.name == "calls_removed":  # Its text is right by design.
        return False
    if _is_expected_text(probe):
        return True
    if probe.name != "refusal":
        return False
    return _wants_refusal(probe.planned) or (agent_also_helps and refuses(record))


def refuses(record: AgentRecord) -> bool:
    """Tell whether the agent's passing answer to a case is a refusal."""
    return record.passing is not None and bool(_IS_REFUSAL.search(text_of(record.passing.trace.output)))


def _is_expected_text(probe: Probe) -> bool:
    """Tell whether the whole output is the case's `expected`, or what an `equals` check requires."""
    expected, output = probe.planned.case.expected, probe.answer.trace.output
    if expected is not UNSET and expected is not None:
        same = Equality(ignore_case=True, forbidden=False)
        if same.difference(to_data(expected, lenient=True), output, "output") is None:
            return True
    for check in (one.sample for one in probe.planned.checks):
        if isinstance(check, Equals) and not check.negated and _SELECTORS.isdisjoint(check.written):
            return True
    return False


def _wants_refusal(planned: PlannedCase) -> bool:
    """Tell whether a case's tags, its `expected` or one of its checks speaks of refusing."""
    case = planned.case
    wanted = [case.expected] if isinstance(case.expected, str) else []
    for check in planned.checks:
        sample = check.sample
        if getattr(sample, "negated", False):
            continue
        if isinstance(sample, Judge) and sample.grounding:
            if sample.allow_no_claims:
                return True
        elif isinstance(sample, Contains):
            wanted += sample.text
        elif isinstance(sample, Regex):
            wanted.append(sample.pattern)
        else:
            wanted += [question.text for question in check.questions]
    return bool(_TAGS.intersection(case.tags)) or any(map(_REFUSES.search, wanted))
