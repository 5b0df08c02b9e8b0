"""Measure how the time and memory of `nofluke show` grow with the size of another tool's results.

Run with `python benchmarks/other_tools.py`. The files are made by repeating a trial that the real tool wrote.
"""

import gzip
import json
import tempfile
from pathlib import Path

from measuring import NOFLUKE, load, measure, report_targets

from nofluke.files.archives import zipfile

SAMPLES = Path(__file__).parents[1] / "tests/loading/other_tools/samples"
SIZES, REPEATS = (5_000, 20_000), 10  # Trials in a file, and of a case.


def write_promptfoo(folder: Path, trials: int) -> Path:
    document = json.loads(gzip.decompress((SAMPLES / "promptfoo-before.json.gz").read_bytes()))
    first, rows = document["results"]["results"][0], []
    for index in range(trials):
        case = index // REPEATS
        test = first["testCase"] | {"description": f"case {case}", "vars": {"question": f"question {case}"}}
        rows.append(first | {"testIdx": index, "repeatGroupId": f"test-{case}-vars-0", "testCase": test})
    document["results"]["results"] = rows
    (folder / "promptfoo.json").write_text(json.dumps(document))
    return folder / "promptfoo.json"


def write_inspect(folder: Path, trials: int) -> Path:
    with zipfile.ZipFile(SAMPLES / "inspect-before.eval") as archive:
        header, first = (
            json.loads(archive.read(name)) for name in ("header.json", "samples/hours_epoch_1.json")
        )
    header["eval"]["dataset"]["sample_ids"] = list(range(trials // REPEATS))
    with zipfile.ZipFile(folder / "inspect.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", json.dumps(header))
        for index in range(trials):
            case, epoch = divmod(index, REPEATS)
            sample = first | {"id": case, "epoch": epoch + 1, "input": f"question {case}"}
            archive.writestr(f"samples/{case}_epoch_{epoch + 1}.json", json.dumps(sample))
    return folder / "inspect.eval"


def main() -> None:
    targets = {}
    for write in (write_promptfoo, write_inspect):
        costs = []
        for trials in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                file = write(Path(folder), trials)
                costs.append(cost := measure([*NOFLUKE, "show", file], Path(folder)))
                size = f"{trials:,} trials, {file.stat().st_size / 2**20:.0f} MB"
            print(f"{file.name}, {size}: {cost.cpu:.1f} s of CPU, {cost.peak:.0f} MB at the peak")
        growth = max(costs[1].cpu / costs[0].cpu, costs[1].peak / costs[0].peak)
        targets[f"{file.name} costs no more than in proportion to its size"] = growth <= SIZES[1] / SIZES[0]
    print(load())
    report_targets(targets)


if __name__ == "__main__":
    main()
