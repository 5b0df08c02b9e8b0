"""The steps of `nofluke ab`: check the options, read the events, and put the control first."""

import re
from pathlib import Path

from nofluke.core.errors import NoflukeError, placed, suggest
from nofluke.features.ab.analysis import Arm, Design, Experiment, Metric
from nofluke.features.ab.events import read_units
from nofluke.files.tables import column_key
from nofluke.files.text import shown
from nofluke.stats.means import Sample

_CONTROLS = ("control", "baseline", "a")
_MOST_METRICS = 100
_SPLIT_FIX = "give each arm a weight above 0: --split control=90,new=10"


def metrics_of(named: list[str], lower: list[str], summed: list[str]) -> list[Metric]:
    """Return the metrics. A column named only by --lower-is-better or --sum is a metric too."""
    names: dict[str, str] = {}
    for name in (*named, *lower, *summed):
        names.setdefault(column_key(name), name.strip())
    if not 0 < len(names) <= _MOST_METRICS:
        raise NoflukeError(f"there are {len(names)} metrics", f"name 1 to {_MOST_METRICS} with --metric COL")
    return [
        Metric(name, key in map(column_key, lower), key in map(column_key, summed))
        for key, name in names.items()
    ]


def analyse(path: Path, design: Design) -> Experiment:
    if len(set(map(column_key, design.columns))) < len(design.columns):
        raise NoflukeError("a column is used twice", "give --arm, --unit and --metric different columns")
    if design.detect is not None and not 0 < design.detect <= 1:
        raise NoflukeError(f"--detect is {design.detect:g}", "write a share between 0 and 1, such as 0.05")
    names, weights = _split(design.split)
    units = read_units(path, design)
    arms = {column_key(arm.name): arm for arm in sorted(units.arms, key=lambda arm: column_key(arm.name))}
    with placed(shown(path)):
        if names:
            arms = _as_named(arms, names, design)
        if len(arms) < 2:
            problem = f"every event is in the arm {units.arms[0].name!r}"
            raise NoflukeError(problem, "export the events of the other arms too")
        control = _control(arms, design.control, names)
        units.arms = [arms[control], *(arm for key, arm in arms.items() if key != control)]
        if names:
            by_arm = dict(zip(arms, weights, strict=True))
            weights = [by_arm[column_key(arm.name)] for arm in units.arms]
        elif weights and len(weights) != len(arms):
            listed = ", ".join(arm.name for arm in units.arms)
            raise NoflukeError(f"--split has {len(weights)} weights, but the arms are {listed}", _SPLIT_FIX)
    weights = weights or [1.0] * len(arms)
    return Experiment(design, units, [weight / sum(weights) for weight in weights])


def _split(typed: str | None) -> tuple[list[str], list[float]]:
    """Parse --split, such as `control=90,new=10` or `90/10`, into its names and weights."""
    if typed is None:
        return [], []
    parts = [part.rpartition("=") for part in re.split("," if "=" in typed else "[,/:]", typed)]
    names = [name.strip() for name, _, _ in parts if name.strip()]
    try:
        weights = [float(weight.strip().removesuffix("%")) for _, _, weight in parts]
    except ValueError:
        weights = []
    distinct = len(set(map(column_key, names)))
    if len(weights) < 2 or not all(1e-9 < one < 1e9 for one in weights) or distinct not in (0, len(weights)):
        raise NoflukeError(f"--split is {typed!r}", _SPLIT_FIX)
    return names, weights


def _as_named(arms: dict[str, Arm], names: list[str], design: Design) -> dict[str, Arm]:
    """Return the arms in the order of --split. One with no events stays, so that its loss is reported."""
    for key, arm in arms.items():
        if key not in map(column_key, names):
            raise NoflukeError(f"--split lacks the arm {arm.name!r}", _SPLIT_FIX)
    nothing = [Sample(0, 0.0, 0.0)] * len(design.metrics)
    return {column_key(name): arms.get(column_key(name), Arm(name, 0, nothing)) for name in names}


def _control(arms: dict[str, Arm], asked: str | None, names: list[str]) -> str:
    """Return the control's key. It is never guessed, since the wrong one would reverse every verdict."""
    known = [arm.name for arm in arms.values()]
    if asked is not None and column_key(asked) not in arms:
        raise NoflukeError(f"there is no arm {asked!r}", suggest(asked, known))
    candidates = [*_CONTROLS, *names[:1]] if asked is None else [asked]
    for name in candidates:
        if column_key(name) in arms:
            return column_key(name)
    raise NoflukeError(f"none of {', '.join(known)} is called control", "say which it is: --control ARM")
