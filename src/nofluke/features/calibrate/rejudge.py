"""Running a suite's judge on a file of labelled outputs."""

import asyncio

from nofluke.analysis.pairwise import position_bias
from nofluke.analysis.ratings import ratings_in
from nofluke.core.errors import NoflukeError, Ungraded, suggest
from nofluke.core.located import LocatedMap
from nofluke.core.protocols import TrialContext
from nofluke.core.results import CaseRecord, Graded
from nofluke.core.score import CheckResult
from nofluke.core.seeds import new_trial
from nofluke.core.trial import current_trial
from nofluke.features.calibrate.analysis import FAIL, PASS, Calibration, Standard
from nofluke.features.calibrate.labelled_outputs import JudgeChecks, LabelledOutput
from nofluke.loading.planning import Planner
from nofluke.processes.activity import Activity
from nofluke.processes.recovery import handover
from nofluke.runner.loop import run_to_end
from nofluke.runner.schedule import all_or_none
from nofluke.runner.sync_executor import SyncExecutor


def judge_rows(
    rows: list[LocatedMap], suite: str, check: str | None, standard: Standard
) -> list[Calibration]:
    planner = Planner(suite, with_agent=False)
    checks, judge = JudgeChecks(planner), planner.workspace.judge
    if not checks.by_name or judge is None:
        raise NoflukeError(f"{suite} has no judge check", "add `judge:` and a check that uses it")
    if check is not None and check not in checks.by_name:
        raise NoflukeError(f"{suite} has no judge check {check!r}", suggest(check, checks.by_name))
    outputs = list(checks.outputs(rows, check))
    if not outputs:
        raise NoflukeError("no labelled row is for the judge check", "look at the `check` column")
    if handover.blame.trials():  # Asking again would end this process as it did the last.
        problem = "the judge's own code ended or blocked the process that ran it"
        raise NoflukeError(problem, "mend it, or set `isolate: true` on the judge's agent", suite)
    graded = run_to_end(_ask_all(outputs, planner))
    cases = [CaseRecord(id="", trials=1, questions=output.judge.questions()) for output in outputs]
    found = []
    for name in dict.fromkeys(output.check for output in outputs):
        asked = ratings_in(cases, [one for one in graded if one.grades[0].check == name])
        bias = position_bias(asked.all())
        found.append(
            Calibration(
                examples=[output.example for output in outputs if output.check == name],
                standard=standard,
                check=name,
                judge=judge.record["fingerprint"],
                judge_name=judge.record["name"],
                models=asked.models,
                rubrics=checks.rubrics(name),
                same_in_both_orders=bias.consistency if bias else None,
                cost=asked.cost,
                warnings=list(planner.workspace.warnings),
            )
        )
    return found


async def _ask_all(outputs: list[LabelledOutput], planner: Planner) -> list[Graded]:
    """Fills in each example's verdict. Each output counts as a case with one trial."""
    queue, suite, graded = enumerate(outputs), planner.loaded.suite, []

    async def work() -> None:
        executor = SyncExecutor()
        try:
            for index, output in queue:
                trial = new_trial("calibration", "0", index)
                context = TrialContext(
                    output.case, trial, planner.workspace, executor, suite.timeout, output.trace
                )
                current_trial.set(trial)
                activity = Activity((0, index, 0), context)
                activity.begin(0, suite.timeout)
                try:
                    score = await output.judge.evaluate(context)
                    output.example.judge, output.example.reason = PASS if score.passed else FAIL, score.reason
                except Ungraded as error:
                    output.example.reason = str(error)
                finally:
                    activity.end()
                graded.append(
                    Graded(index, 0, [CheckResult(output.check, None, None, "", context.judgements)])
                )
        finally:
            executor.close()

    async with planner.workspace.cleanup:
        await all_or_none([asyncio.create_task(work()) for _ in range(suite.concurrency)])
    return graded
