"""What `skill` and `optimize` do once their flags are parsed. Each returns the exit code."""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

from nofluke.cli.output import Terminated, output
from nofluke.cli.progress import ProgressBar
from nofluke.cli.running import report_runs, run_and_report
from nofluke.core.config import validated
from nofluke.core.data import count
from nofluke.core.errors import NoflukeError
from nofluke.features.improve.benchmark_json import benchmark_document
from nofluke.features.improve.optimize import Search
from nofluke.features.improve.report import round_line
from nofluke.features.improve.skill_test import prepare_skill
from nofluke.files.atomic import atomic_write
from nofluke.files.text import shown
from nofluke.models.model import Model
from nofluke.reports.documents import FORMAT, joined
from nofluke.reports.text import plain, warning_line
from nofluke.runner.loop import run_to_end
from nofluke.store.store import Store, store_path
from nofluke.workflows.dry_run import estimate
from nofluke.workflows.options import Options
from nofluke.workflows.results import result_of


def skill(
    path: Path,
    suite: str | None,
    install_at: str | None,
    benchmark: Path | None,
    flags: dict[str, Any],
    verbose: bool,
) -> int:
    options = validated(Options, flags)
    targets = [benchmark.absolute()] if benchmark else []
    if benchmark and benchmark.suffix.lower() != ".json":
        raise NoflukeError(f"cannot write a benchmark to {shown(benchmark)}", "end its name in .json")
    group = prepare_skill(path, suite, install_at, options, targets)
    if options.dry_run:
        estimates = [estimate(job, options.store) for job in group]
        lines = [one.sentence for one in estimates]
        return _dry_run(joined([one.document() for one in estimates]), estimates[-1].warnings, lines)
    with Store(options.store, create=True) as store:
        code = run_and_report([group], store, options, verbose)
        for target in targets:
            with atomic_write(target) as file:
                document = benchmark_document([result_of(store, job.run) for job in group], str(path))
                file.write(json.dumps(document, indent=2) + "\n")
    return code


def optimize(
    suite: str,
    rounds: int,
    proposer: tuple[str | None, str | None],
    target: Path | None,
    flags: dict[str, Any],
    verbose: bool,
) -> int:
    options, (name, base_url) = validated(Options, flags), proposer
    if base_url and not name:
        raise NoflukeError("--base-url is the server of --model", "add --model")
    model = None if name is None else validated(Model, {"model": name, "base_url": base_url})
    search = Search(suite, options, rounds=rounds, proposer=model, target=target)
    tuning, *final = (estimate(job, options.store) for job in (search.first, *search.final))
    calls = tuning.calls * (rounds + 1) + sum(one.calls for one in final)
    budget = f"At most {count(rounds, 'round')} and {count(calls, 'agent call')}"
    budget += f", within ${options.max_cost:g}." if options.max_cost else ", with no limit on cost."
    if options.dry_run:
        said = f"{budget} Nothing was called."
        document = {"format": FORMAT, "verdict": "undecided", "reason": said, "dry_run": True, "calls": calls}
        return _dry_run(document, tuning.warnings, [said])
    print(budget, file=sys.stderr)
    with Store(options.store, create=True) as store:

        def report() -> int:
            begun = [result_of(store, job.run) for job in search.latest if job.stored]
            code = report_runs(begun, options, verbose) if begun else 0
            if len(begun) == 2 and not begun[0].summary.finished:
                flag = [] if options.store == store_path(None) else ["--store", shown(options.store)]
                command = shlex.join(["nofluke", "run", "--resume", begun[0].summary.run.id, *flag])
                print(f"The held-out test has not finished. To finish it: {command}", file=sys.stderr)
            return code

        try:
            run_to_end(search.run(store, ProgressBar(verbose=verbose), _tell))
        except Terminated:
            report()
            raise
        return report()


def _tell(entry: dict[str, Any]) -> None:
    if sys.stderr.isatty():
        print(round_line(entry).plain, file=sys.stderr)


def _dry_run(document: dict[str, Any], warnings: list[str], lines: list[str]) -> int:
    if output.as_json:
        output.document(document)
    else:
        output.lines([*map(warning_line, warnings), *map(plain, lines)])
    return 0
