import itertools
import json

import pytest
from support import needs_program
from workflows.accept.team import changes, git

import nofluke


def merged(team, base, ours, theirs):
    for name, content in (("o", base), ("a", ours), ("b", theirs)):
        team.project.write(name, content)
    done = git(team.project.folder, "merge-file", "a", "o", "b", check=False)
    return done.returncode, (team.project.folder / "a").read_bytes()


def blocks(content):
    return {entry["id"]: entry for entry in json.loads(content)["cases"]}


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@needs_program("git")
def test_changes_to_cases_that_are_not_neighbours_merge(team, ending):
    cases = [{"id": f"c{number}", "input": f"q{number}"} for number in range(6)]
    team.cases = cases
    team.accept()
    base = team.file.read_bytes().replace(b"\n", ending)
    edits = {  # By place in the file.
        -0.5: [{"id": "a", "input": "first"}, *cases],
        0: cases[1:],
        2: [*cases[:2], {"id": "c2", "input": "flaky"}, *cases[3:]],
        3.5: [*cases, {"id": "c3a", "input": "between"}],
        4: [*cases[:4], {"id": "c4", "input": "edited"}, cases[5]],
        5: cases[:5],
        5.5: [*cases, {"id": "z", "input": "last"}],
    }
    branches = {}
    for place, team.cases in edits.items():
        team.file.write_bytes(base)
        team.accept()
        branches[place] = team.file.read_bytes()
        assert branches[place].count(b"\n") == branches[place].count(ending)

    for one, other in itertools.combinations(edits, 2):
        if other - one > 1:
            conflicts, content = merged(team, base, branches[one], branches[other])
            old, ours, theirs = blocks(base), blocks(branches[one]), blocks(branches[other])
            wanted = {
                key: (ours if ours.get(key) != old.get(key) else theirs).get(key) for key in ours | theirs
            }
            assert conflicts == 0, (one, other)
            assert blocks(content) == {key: entry for key, entry in wanted.items() if entry}


@needs_program("git")
def test_after_a_conflict_either_side_and_accept_mend_the_file(team):
    team.accept()
    base, cases, sides = team.file.read_bytes(), team.cases, []
    added = [{"id": "x", "input": "x"}, {"id": "y", "input": "y"}]
    for case in added:
        team.file.write_bytes(base)
        team.cases = [*cases, case]
        team.accept()
        sides.append(team.file.read_bytes())
    team.cases = [*cases, *added]
    team.file.write_bytes(merged(team, base, *sides)[1])

    for command in (team.run, team.accept):
        with pytest.raises(
            nofluke.NoflukeError, match=r"(?s)base.json:\d+.*merge conflict.*--ours base.json"
        ):
            command()
    for side, lacking in zip(sides, "yx", strict=True):
        team.file.write_bytes(side)
        assert changes(team.accept()) == {lacking: "new"}
        assert team.run().verdict == "passed"


@pytest.mark.parametrize(
    "garble",
    [
        lambda entries: entries.append(entries[0]),
        lambda entries: entries[0].update(passed=3),
        lambda entries: entries[0].update(patterns={"pp": 4}),
        lambda entries: entries[0].update(checks=[{"mean": "high"}]),
    ],
)
def test_an_entry_that_a_merge_garbled_is_refused_by_the_gate_and_mended_by_accept(team, garble):
    team.accept()
    document = json.loads(team.file.read_text())
    garble(document["cases"])
    team.file.write_text(json.dumps(document))

    with pytest.raises(nofluke.NoflukeError, match="nofluke accept"):
        team.run()
    assert changes(team.accept()) == {"c0": "new"}
    assert json.dumps(document["cases"][1]) in team.file.read_text()
