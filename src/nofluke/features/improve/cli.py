"""The `nofluke skill` and `nofluke optimize` commands."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nofluke.cli.app import AsJson, CaseIds, Concurrency, Out, RunName, Seed, StoreFile, Tags, Verbose, app
from nofluke.cli.output import Terminated, output

_TRIALS = "Trials for each case, in each run that is compared."
_MAX_COST = "Stop once all the calls together have cost this many US dollars."
_DRY_RUN = "Validate the suite and count the calls, without calling anything."
_SUITE = "The suite with the agent, the judge and any more cases. Default: DIR/evals/nofluke.yaml."
_INSTALL_AT = "Where to copy the skill in each trial's folder. Default: .claude/skills/NAME."
_BENCHMARK = "Also write the results here, as skill-creator's benchmark.json."
_ROUNDS = "How many prompts to propose, at most."
_MODEL = "The model that proposes prompts. Default: the agent's model, or else the judge's."
_BASE_URL = "The address of the server for --model."
_TO = "Where to write the prompt. The file must not exist. Default: SUITE.prompt.md, beside the suite."

Trials = Annotated[int | None, Option(metavar="N", help=_TRIALS)]
MaxCost = Annotated[float | None, Option(metavar="USD", help=_MAX_COST)]
DryRun = Annotated[bool, Option("--dry-run", help=_DRY_RUN)]


@app.command()
def skill(
    path: Annotated[Path, Argument(metavar="DIR", help="A folder with a SKILL.md, or a plain prompt file.")],
    suite: Annotated[str | None, Option(metavar="FILE", help=_SUITE)] = None,
    install_at: Annotated[str | None, Option(metavar="PATH", help=_INSTALL_AT)] = None,
    case: CaseIds = None,
    tag: Tags = None,
    holdout: Annotated[bool, Option("--holdout", help="Run the suite's held-out cases too.")] = False,
    trials: Trials = None,
    concurrency: Concurrency = None,
    seed: Seed = None,
    name: RunName = None,
    max_cost: MaxCost = None,
    dry_run: DryRun = False,
    benchmark: Annotated[Path | None, Option(metavar="FILE", help=_BENCHMARK)] = None,
    as_json: AsJson = False,
    out: Out = None,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Run a skill's evals with and without the skill. Exits with 0 only if the skill is clearly better."""
    output.begin(as_json=as_json)
    from nofluke.cli.running import print_estimates, run_and_report
    from nofluke.features.improve.benchmark_json import write_benchmark
    from nofluke.features.improve.skill_test import prepare_skill
    from nofluke.store.store import Store
    from nofluke.workflows.options import options_from

    options = options_from(
        case=case,
        tag=tag,
        holdout=holdout,
        trials=trials,
        concurrency=concurrency,
        seed=seed,
        name=name,
        max_cost=max_cost,
        out=out,
        store=store,
    )
    target = benchmark.absolute() if benchmark else None
    group = prepare_skill(path, suite, install_at, options, target)
    if dry_run:
        print_estimates([group], options)
        return
    with Store(options.store, create=True) as opened:
        code = run_and_report([group], opened, options, verbose)
        if target:
            write_benchmark(target, opened, [job.run for job in group], str(path))
    raise typer.Exit(code)


@app.command()
def optimize(
    suite: Annotated[str, Argument(help="A suite in which some cases are held out.")],
    rounds: Annotated[int, Option(metavar="N", min=1, max=100, help=_ROUNDS)] = 3,
    max_cost: MaxCost = None,
    model: Annotated[str | None, Option(metavar="NAME", help=_MODEL)] = None,
    base_url: Annotated[str | None, Option(metavar="URL", help=_BASE_URL)] = None,
    to: Annotated[Path | None, Option(metavar="FILE", help=_TO)] = None,
    trials: Trials = None,
    concurrency: Concurrency = None,
    seed: Seed = None,
    name: RunName = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    out: Out = None,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Search for a better system prompt. Exits with 0 only if the held-out cases confirm one."""
    output.begin(as_json=as_json)
    from nofluke.cli.progress import ProgressBar
    from nofluke.cli.running import report_runs
    from nofluke.features.improve.optimize import Search
    from nofluke.features.improve.proposer import named_proposer
    from nofluke.features.improve.report import round_line
    from nofluke.reports.documents import FORMAT
    from nofluke.reports.text import plain, warning_line
    from nofluke.runner.loop import run_to_end
    from nofluke.store.store import Store
    from nofluke.workflows.options import options_from
    from nofluke.workflows.results import result_of

    options = options_from(
        trials=trials, concurrency=concurrency, seed=seed, name=name, max_cost=max_cost, out=out, store=store
    )
    search = Search(suite, options, rounds=rounds, proposer=named_proposer(model, base_url), target=to)
    calls, limits = search.estimate()
    if dry_run:
        reason = f"{limits} Nothing was called."
        if as_json:
            output.document(
                {"format": FORMAT, "verdict": "undecided", "reason": reason, "dry_run": True, "calls": calls}
            )
        else:
            output.lines([*map(warning_line, search.first.plan.workspace.warnings), plain(reason)])
        return
    print(limits, file=sys.stderr)

    def print_round(entry: dict[str, Any]) -> None:
        if sys.stderr.isatty():
            print(round_line(entry).plain, file=sys.stderr)

    def report() -> int:
        begun = [result_of(opened, job.run) for job in search.latest if job.stored]
        code = report_runs(begun, options, verbose) if begun else 0
        if len(begun) == 2 and not begun[0].summary.finished:
            command = shlex.join(["nofluke", "run", "--resume", begun[0].summary.run.id, *options.store_flag])
            print(f"The held-out test has not finished. To finish it: {command}", file=sys.stderr)
        return code

    with Store(options.store, create=True) as opened:
        try:
            run_to_end(search.run(opened, ProgressBar(verbose=verbose), print_round))
        except Terminated:
            report()
            raise
        raise typer.Exit(report())
