"""The commands that ask whether a skill, or a new prompt, earns its place."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nofluke.cli.app import AsJson, Out, RunName, StoreFile, Verbose, app
from nofluke.cli.output import output

Trials = Annotated[int | None, Option(metavar="N", help="Trials for each case on each side.")]
Concurrency = Annotated[int | None, Option(metavar="N", help="Trials at once.")]
Seed = Annotated[int | None, Option(metavar="N", help="Fixes each trial's seed and random wording.")]
MaxCost = Annotated[float | None, Option(metavar="USD", help="Spend no more than this in all.")]
DryRun = Annotated[bool, Option("--dry-run", help="Check everything, and count the calls. Call nothing.")]


@app.command()
def skill(
    path: Annotated[Path, Argument(metavar="DIR", help="A folder with a SKILL.md, or a plain prompt file.")],
    suite: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="The agent, the judge and any further cases. Default: DIR/evals/nofluke.yaml.",
        ),
    ] = None,
    install_at: Annotated[
        str | None,
        Option(
            metavar="PATH",
            help="Where a command finds the skill in its folder. Default: .claude/skills/NAME.",
        ),
    ] = None,
    case: Annotated[list[str] | None, Option(metavar="ID", help="Run only this case. Repeatable.")] = None,
    tag: Annotated[
        list[str] | None, Option("--tag", metavar="TAG", help="Run only cases with this tag. Repeatable.")
    ] = None,
    holdout: Annotated[bool, Option("--holdout", help="Run the suite's held-out cases too.")] = False,
    trials: Trials = None,
    concurrency: Concurrency = None,
    seed: Seed = None,
    name: RunName = None,
    max_cost: MaxCost = None,
    dry_run: DryRun = False,
    benchmark: Annotated[
        Path | None, Option(metavar="FILE", help="Also write skill-creator's benchmark.json here.")
    ] = None,
    as_json: AsJson = False,
    out: Out = None,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Run a skill's evals with and without it. Exits with 0 only if it is better with."""
    output.begin(as_json=as_json)
    from nofluke.features.improve import actions as contests

    flags: dict[str, Any] = {"case": case or [], "tag": tag or [], "holdout": holdout, "trials": trials}
    flags |= {"concurrency": concurrency, "seed": seed, "name": name, "max_cost": max_cost}
    flags |= {"dry_run": dry_run, "out": out, "store": store}
    raise typer.Exit(contests.skill(path, suite, install_at, benchmark, flags, verbose))


@app.command()
def optimize(
    suite: Annotated[str, Argument(help="A suite with some cases held out.")],
    rounds: Annotated[int, Option(metavar="N", min=1, max=100, help="The most prompts to propose.")] = 3,
    max_cost: MaxCost = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="The model that proposes prompts. Default: the suite's.")
    ] = None,
    base_url: Annotated[str | None, Option(metavar="URL", help="The server of --model.")] = None,
    to: Annotated[
        Path | None,
        Option(metavar="FILE", help="A new file for the prompt. Default: SUITE.prompt.md, beside the suite."),
    ] = None,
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
    """Search for a better system prompt. Exits with 0 if held-out cases confirm one."""
    output.begin(as_json=as_json)
    from nofluke.features.improve import actions as contests

    flags: dict[str, Any] = {"trials": trials, "concurrency": concurrency, "seed": seed, "name": name}
    flags |= {"max_cost": max_cost, "dry_run": dry_run, "out": out, "store": store}
    raise typer.Exit(contests.optimize(suite, rounds, (model, base_url), to, flags, verbose))
