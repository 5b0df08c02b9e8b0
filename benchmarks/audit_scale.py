"""Measure how the CPU time of `nofluke audit` grows with the number of cases.

Every case has its own expected value and a stored answer, and four probes fool it, so that checks are
suggested and tried for each.

    python benchmarks/audit_scale.py
"""

import tempfile
import time
from pathlib import Path

import nofluke
from nofluke import Case, Suite, ToolCall, Trace


async def agent(number: int) -> Trace:
    return Trace(f"The code is item-{number}-x, on shelf 12.", [ToolCall("find", {"number": number})])


def main() -> None:
    for size in (1_000, 3_000, 10_000):
        cases = [Case(id=f"c{number}", input=number, expected=f"item-{number}-x") for number in range(size)]
        suite = Suite(agent=agent, trials=1, checks=[{"contains": "$expected"}], cases=cases)
        with tempfile.TemporaryDirectory() as folder:
            run = nofluke.run(suite, store=Path(folder, "runs.db"))
            start = time.process_time()
            audit = nofluke.audit(suite, run)
            seconds = time.process_time() - start
        fooled = f"{len(audit.fooled):,} fooled"
        print(f"{size:>7,} cases, {fooled}: {seconds:.1f} s of CPU, {seconds / size * 1000:.2f} ms a case")


if __name__ == "__main__":
    main()
