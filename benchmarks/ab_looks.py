"""Measure how often `nofluke ab` finds a difference that is not there, in 30 looks.

Run with `make bench-ab`.
Simulated units go through the command's own analysis. The last row also goes through its reading of files.
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nofluke import assign
from nofluke.features.ab.analysis import Arm, Design, Experiment, Metric, Units
from nofluke.features.ab.workflow import analyse
from nofluke.stats.means import Sample

LOOKS, REPETITIONS, MOST_FALSE_ALARMS = 30, 2000, 0.05

# Given each unit's arm and the look at which it arrives, its value at each look.
Values = Callable[[np.random.Generator, np.ndarray, np.ndarray], np.ndarray]


def once(draw: Callable[[np.random.Generator, np.ndarray], np.ndarray]) -> Values:
    return lambda rng, arms, _: np.broadcast_to(draw(rng, arms).astype(float), (LOOKS, len(arms)))


def rate(chance: float, lift: float = 0) -> Values:
    return once(lambda rng, arms: rng.random(len(arms)) < chance + lift * (arms > 0))


def cost(sigma: float) -> Values:
    return once(lambda rng, arms: rng.lognormal(-4, sigma, len(arms)))


def returning(*, summed: bool) -> Values:
    """Users come back, some very often, and each has a chance of their own, so old values keep changing."""

    def values(rng: np.random.Generator, arms: np.ndarray, arrivals: np.ndarray) -> np.ndarray:
        looks = np.arange(LOOKS)[:, None]
        visits = rng.poisson(rng.lognormal(0, 1, len(arms)), (LOOKS, len(arms)))
        events = visits * (looks >= arrivals) + (looks == arrivals)
        resolved = rng.binomial(events, rng.beta(1.2, 0.8, len(arms))).cumsum(0)
        return resolved / (1 if summed else np.maximum(events.cumsum(0), 1))

    return values


@dataclass
class Scenario:
    name: str
    metrics: list[Values]
    units: int = 6000
    shares: tuple[float, ...] = (0.5, 0.5)


rare_cost = once(lambda rng, arms: (rng.random(len(arms)) < 0.02) * rng.lognormal(0, 1, len(arms)))
NO_EFFECT = [
    Scenario("a rate of 60%", [rate(0.6)]),
    Scenario("a rate of 60%, 300 units", [rate(0.6)], 300),
    Scenario("a rate of 0.5%", [rate(0.005)]),
    Scenario("a rate of 0.5%, split 90/10", [rate(0.005)], shares=(0.9, 0.1)),
    Scenario("a rate of 0.5%, split 99/1", [rate(0.005)], shares=(0.99, 0.01)),
    Scenario("lognormal cost, sigma 2", [cost(2)]),
    Scenario("lognormal cost, sigma 2, split 90/10", [cost(2)], shares=(0.9, 0.1)),
    Scenario("a cost that is 0 for 98%, split 90/10", [rare_cost], shares=(0.9, 0.1)),
    Scenario("returning users, 26 events each, mean", [returning(summed=False)], 1500),
    Scenario("returning users, 26 events each, sum", [returning(summed=True)], 1500),
    Scenario("4 arms and 3 metrics", [rate(0.6), rate(0.02), cost(1)], shares=(0.25,) * 4),
]
EFFECT = [Scenario(f"60% against {60 + lift}%", [rate(0.6, lift / 100)]) for lift in (3, 5)]


def looks_at(scenario: Scenario, rng: np.random.Generator) -> Iterator[Experiment]:
    arms = rng.choice(len(scenario.shares), scenario.units, p=scenario.shares)
    arrivals = np.arange(scenario.units) * LOOKS // scenario.units
    tables = [values(rng, arms, arrivals) for values in scenario.metrics]
    design = Design(arm="arm", unit="user", metrics=[Metric(str(index)) for index in range(len(tables))])
    binary = {str(index) for index, table in enumerate(tables) if np.isin(table[-1], (0, 1)).all()}
    members = [np.flatnonzero(arms == arm) for arm in range(len(scenario.shares))]
    for look in range(LOOKS):
        present = [units[arrivals[units] <= look] for units in members]
        seen = [Arm("", len(units), [sample(table[look, units]) for table in tables]) for units in present]
        yield Experiment(design, Units(seen, binary=binary), list(scenario.shares))


def sample(values: np.ndarray) -> Sample:
    mean = float(values.sum()) / max(1, len(values))
    return Sample(len(values), mean, float(((values - mean) ** 2).sum()))


def looks_at_a_file(path: Path, name: str, rng: np.random.Generator) -> Iterator[Experiment]:
    """Yield each look at a growing file of 300 users, in arms by `assign`, who may come back."""
    arms, chances = [assign(user, name, ["control", "new"]) for user in range(300)], rng.beta(1.2, 0.8, 300)
    path.write_text("user,arm,resolved\n")
    for look in range(1, LOOKS + 1):
        users = [*range(look * 10 - 10, look * 10), *rng.integers(0, look * 10, 10)]
        with path.open("a") as file:
            file.writelines(f"{user},{arms[user]},{rng.random() < chances[user]}\n" for user in users)
        yield analyse(
            path, Design(arm="arm", unit="user", metrics=[Metric("resolved")], split="control=1,new=1")
        )


def outcomes(looks: list[Experiment], *, peeking: bool = False) -> list[str]:
    def found(experiment: Experiment, final: bool) -> bool:
        verdict = replace(experiment, design=replace(experiment.design, final=final)).verdict
        return verdict in ("better", "worse")

    happened = {
        "any look": any(found(look, False) for look in looks),
        "final": found(looks[-1], True),
        "invalid": any(look.problems for look in looks),
        "final at any look": peeking and any(found(look, True) for look in looks),
    }
    return [name for name, did in happened.items() if did]


def measure(scenario: Scenario, repetitions: int, *, peeking: bool = False) -> dict[str, float]:
    rng, seen = np.random.default_rng(0), Counter[str]()
    for _ in range(repetitions):
        seen.update(outcomes(list(looks_at(scenario, rng)), peeking=peeking))
    return {name: seen[name] / repetitions for name in ("any look", "final", "invalid", "final at any look")}


def show(name: str, shares: dict[str, float]) -> None:
    print(f"{name:<42}", *(f"{shares[key]:>9.1%}" for key in ("any look", "final", "invalid")), flush=True)


def main() -> None:
    print(f"{f'{REPETITIONS:,} experiments a row':<42} {'30 looks':>9} {'--final':>9} {'invalid':>9}")
    measured = [{}] * len(NO_EFFECT)
    for index, scenario in enumerate(NO_EFFECT):
        measured[index] = measure(scenario, REPETITIONS, peeking=index == 0)
        show(scenario.name, measured[index])
    for scenario in EFFECT:
        show(f"a real effect: {scenario.name}", measure(scenario, REPETITIONS))
    rng, seen, repetitions = np.random.default_rng(0), Counter[str](), REPETITIONS // 5
    with tempfile.TemporaryDirectory() as folder:
        for index in range(repetitions):
            seen.update(outcomes(list(looks_at_a_file(Path(folder, "events.csv"), f"test-{index}", rng))))
    measured.append({name: seen[name] / repetitions for name in measured[0]})
    show(f"from a growing file, {repetitions} experiments", measured[-1])
    print(f"--final misused at each look, on the first row: {measured[0]['final at any look']:.1%}")
    if max(shares["any look"] for shares in measured) > MOST_FALSE_ALARMS:
        sys.exit(f"a row with no effect is over {MOST_FALSE_ALARMS:.0%}")


if __name__ == "__main__":
    main()
