"""Reads a suite's `classification`: the check that it adds to each case, and the cases' classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nofluke.checks.classification import HasClass, class_key, label_of
from nofluke.checks.typography import plain
from nofluke.core import limits
from nofluke.core.config import given
from nofluke.core.data import quoted
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.parts import Template, Workspace
from nofluke.core.plan import PlannedCase
from nofluke.core.protocols import Grader
from nofluke.core.references import Reference, with_references
from nofluke.loading.suites import LoadedSuite

if TYPE_CHECKING:
    from nofluke.loading.planning import Planner


def class_check(loaded: LoadedSuite) -> Template[Grader]:
    """Return the check that holds each answer to its case's class."""
    settings = loaded.suite.classification
    assert settings is not None
    place = loaded.place("classification")
    expected = with_references(settings.expected, place)
    if not isinstance(expected, Reference) or expected.root not in ("expected", "meta"):
        problem = f"classification.expected should refer to a part of the case, but is {settings.expected!r}"
        raise NoflukeError(problem, "write $expected, $expected.FIELD or $meta.COLUMN", place)
    options = {key: value for key, value in given(settings).items() if key != "expected"}
    return Template(HasClass, {"value": expected, **options}, place)


def classes_of(planner: "Planner", cases: Sequence[PlannedCase]) -> dict[str, Any]:
    """Return a run's `classification`, and check the gate against it. `cases` are all of the suite's."""
    loaded, settings = planner.loaded, planner.loaded.suite.classification
    assert settings is not None
    names: dict[str, str] = {}  # The commonest spelling of each class.
    for label, _ in Counter(_label(planner, planned) for planned in cases).most_common():
        names.setdefault(class_key(label, settings.ignore_case), label)
    if len(names) > limits.CLASSES:
        problem = f"the cases have {len(names):,} classes, over the limit of {limits.CLASSES:,}"
        fix = "point `expected` at the label, or check free text with `equals`"
        raise NoflukeError(problem, fix, loaded.place("classification"))
    _warn_of_alike(list(names.values()), planner.workspace)
    _validate_gate(loaded, names, settings.ignore_case)
    return {"classes": sorted(names.values(), key=_in_order), "ignore_case": settings.ignore_case}


def _label(planner: "Planner", planned: PlannedCase) -> str:
    """Return a case's class. Each row of a recording has its own `meta`, and they must agree on it."""
    check = next(one for one in planned.checks if getattr(one.check, "cls", type(one.check)) is HasClass)
    if isinstance(check.check, HasClass):
        return check.check.label
    template, recording, case = check.check, planner.recording, planned.case
    assert isinstance(template, Template) and recording is not None
    rows = len(recording.cases[planned.id].row_ids) if planned.id in recording.cases else 0
    metas = [trace.meta for index in range(rows) if (trace := recording.trace(planned.id, index))] or [{}]
    values = [
        template.references[0].value(replace(case, meta=case.meta | meta), None, None) for meta in metas
    ]
    ignore_case = template.fields.get("ignore_case", False)
    if len({class_key(label_of(value), ignore_case) for value in values}) > 1:
        problem = f"the rows of case {planned.id!r} differ in {template.references[0]}, which is its class"
        raise NoflukeError(problem, "give them different cases", template.place)
    check.sample = template.bind(planner.workspace, replace(case, meta=case.meta | metas[0]))
    return label_of(values[0])


def _in_order(name: str) -> tuple[bool, int, str]:
    """Sort numbers by size, and before words."""
    is_number = name.isascii() and name.isdigit()
    return not is_number, int(name) if is_number else 0, name.casefold()


def _warn_of_alike(names: list[str], workspace: Workspace) -> None:
    first: dict[str, str] = {}
    for name in names:
        loose = " ".join(plain(name).casefold().replace("_", " ").split()).rstrip(".")
        if (other := first.setdefault(loose, name)) != name:
            fix = "set `classification.ignore_case`" if other.casefold() == name.casefold() else "correct one"
            both = f"{quoted(other, 40)} and {quoted(name, 40)}"
            workspace.warn(f"the classes {both} look alike, but count as two; if they are one, {fix}")
            return


def _validate_gate(loaded: LoadedSuite, names: dict[str, str], ignore_case: bool) -> None:
    for name, thresholds in loaded.suite.gate.classes.items():
        place = loaded.place("gate", "classes", name)
        if class_key(label_of(name), ignore_case) not in names:
            problem = f"the gate names the class {name!r}, which no case has"
            raise NoflukeError(problem, suggest(name, names.values()), place)
        if not given(thresholds):
            fix = "add `recall:`, `precision:` or `f1:`"
            raise NoflukeError(f"the gate on class {name!r} has no threshold", fix, place)
