"""`compare` counts a file of outcomes without storing it, and must find what storing it would."""

import pytest

from nofluke import NoflukeError
from nofluke.loading import outcomes
from nofluke.workflows.comparisons import snapshot_with_examples
from nofluke.workflows.outcome_counts import outcomes_snapshot
from nofluke.workflows.results import open_result

KEY = "sk-" + "a1B2" * 8
FILES = {
    "alike.csv": "case,trial,passed\na,0,true\nb,0,no\na,1,true\na,2,false\nb,1,no\nc,0,1\na,3,true\n",
    "counts.csv": "case,trials,passed\na,10,7\nb,3,0\nc,4,4\n",
    "scores.csv": "case,passed,score,cost\na,true,0.5,0.25\na,true,0.5,0.25\na,false,,\nb,true,1,0.5\n",
    "off-scale.csv": "case,passed,score\na,true,0.5\na,true,7\n",
    "causes.csv": (
        "case,passed,status,reason,output,seconds\n"
        f"a,false,,wrong: x,first,1\na,false,error,crash,{KEY},2\nb,false,ungraded,down,,4\nb,true,,,fine,1\n"
    ),
    "rows.jsonl": '{"case": "a", "passed": false, "output": {"n": 0}}\n{"case": "a", "passed": true}\n',
}


@pytest.mark.parametrize("batch", [2, 1000])
@pytest.mark.parametrize("name", FILES)
def test_a_counted_file_has_the_figures_of_a_stored_one(project, monkeypatch, name, batch):
    monkeypatch.setattr(outcomes, "_BATCH_ROWS", batch)
    file = project.write(name, FILES[name])

    counted = outcomes_snapshot(file, None)

    with open_result(name, project.folder / "unused.db") as result:
        stored = snapshot_with_examples(result.store, result.summary.run, result.summary.all_tallies)
    assert (counted.label, counted.cases) == (stored.label, stored.cases)
    assert KEY not in repr(counted)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("case,trials,passed\na,10,7\na,10,7\n", "x.csv:3: case 'a' has a row of counts, and another row"),
        ("case,passed\na,true\na,true\nb,maybe\nb,maybe\n", "x.csv:4: `passed` is 'maybe'"),
        ("case,passed\n", "holds no outcomes"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(project, rows, message):
    with pytest.raises(NoflukeError, match=message):
        outcomes_snapshot(project.write("x.csv", rows), None)
