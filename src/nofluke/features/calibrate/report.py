"""Reporting a calibration: in the terminal, as JSON, and as an entry of the calibration record."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from nofluke.analysis.formatting import percent, span
from nofluke.analysis.summary import worst
from nofluke.core.data import count
from nofluke.core.secrets import redact
from nofluke.features.calibrate.analysis import Calibration
from nofluke.reports.documents import FORMAT
from nofluke.reports.text import coloured, cut, dollars, labelled, plain, sections, warning_line
from nofluke.stats.agreement import Share

_ROWS = 8


def entry_of(one: Calibration) -> dict[str, Any]:
    """Return a check's entry in the record. It holds no output, label or reason, so it is safe to commit."""
    errors = {"false_pass": one.false_pass, "false_fail": one.false_fail}
    confidence = one.standard.confidence or 0.95
    return {
        "check": one.check,
        "verdict": one.verdict,
        "reason": one.reason,
        "labels": len(one.examples),
        "classes": dict(sorted(one.classes.items())),
        "agreement": {
            "value": one.agreement and one.agreement.value,
            "interval": one.agreement and list(one.agreement.interval(confidence)),
        },
        "kappa": one.kappa,
        **{f"{name}_rate": share and share.value for name, share in errors.items()},
        **{f"{name}_interval": share and list(share.interval(confidence)) for name, share in errors.items()},
        "effective_labels": {name: round(share.size, 3) for name, share in errors.items() if share},
        "same_in_both_orders": one.same_in_both_orders,
        "standard": asdict(one.standard),
        "judge": one.judge,
        "judge_name": one.judge_name,
        "models": [redact(model) for model in one.models],
        "rubrics": one.rubrics,
    }


def calibration_document(calibrations: Sequence[Calibration]) -> dict[str, Any]:
    """Return the JSON: the keys of the check that decides the verdict, and every check under `checks`."""
    checks = []
    for one in calibrations:
        disagreements = [
            {"case": wrong.name, "human": wrong.human, "judge": wrong.judge, "reason": redact(wrong.reason)}
            for wrong in one.disagreements
        ]
        details = {"cost": one.cost, "disagreements": disagreements, "warnings": one.warnings}
        checks.append(entry_of(one) | details)
    verdict = worst([one.verdict for one in calibrations])
    return {"format": FORMAT, **next(one for one in checks if one["verdict"] == verdict), "checks": checks}


def calibration_lines(calibrations: Sequence[Calibration], verbose: bool) -> Iterator[RenderableType]:
    for position, one in enumerate(calibrations):
        if position:
            yield ""
        who = " ".join(filter(None, [one.judge_name, one.check and f"on check {one.check}"])) or "The judge"
        classes = ", ".join(f"{name}: {number:,}" for name, number in one.classes.most_common(6))
        yield Text.assemble(plain(who, "bold"), plain(f"  {count(len(one.examples), 'label')} ({classes})"))
        yield from sections(_rate_lines(one), _disagreements(one, verbose), map(warning_line, one.warnings))
        yield from (Text(), Text.assemble(coloured(one.verdict, loud=True), "  ", plain(one.reason)))


def _rate_lines(one: Calibration) -> Iterator[Text]:
    def line(label: str, share: Share, meaning: str) -> Text:
        bounds = span(share.interval(one.standard.confidence or 0.95))
        return labelled(label, Text(percent(share.value), "bold"), f"  ({bounds}){meaning}")

    if one.agreement:
        yield line("Agreement", one.agreement, "" if one.kappa is None else f", kappa {one.kappa:z.2f}")
    if one.false_pass:
        yield line("False pass", one.false_pass, " of the outputs labelled fail")
    if one.false_fail:
        yield line("False fail", one.false_fail, " of the outputs labelled pass")
    if len({example.weight for example in one.examples}) > 1:
        yield labelled("", "Each label is weighed by the number of outputs that it was drawn from")
    if one.same_in_both_orders is not None:
        yield labelled("Order", f"the same verdict in both orders in {percent(one.same_in_both_orders)}")
    if one.cost:
        yield labelled("Cost", dollars(one.cost))


def _disagreements(one: Calibration, verbose: bool) -> Iterator[Text]:
    shown = one.disagreements[: None if verbose else _ROWS]
    width = min(44, max((len(wrong.name) for wrong in shown), default=0))
    for wrong in shown:
        verdicts = f"label {wrong.human}, judge {wrong.judge or 'silent'}"
        line = f"{wrong.name:<{width}}  {verdicts}  {redact(wrong.reason)}"
        yield plain(line) if verbose else cut(line)
    if more := len(one.disagreements) - len(shown):
        yield plain(f"and {count(more, 'more disagreement')}; --verbose lists them all", "dim")
