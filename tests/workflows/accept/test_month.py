"""A month of a team's work on 30 cases, through the command and with real git branches."""

import json

from support import Project, needs_program
from workflows.accept.team import git


@needs_program("git")
def test_a_month_costs_only_the_calls_of_what_changed(team):
    project, folder = team.project, team.project.folder
    rows = {f"c{number:02}": f"q{number}" for number in range(30)}
    suite = """
        agent: {python: "bot.py:answer"}
        trials: auto
        checks: [{contains: "yes"}]
        cases: [{file: cases.csv}]
        gate: {baseline: base.json}
    """

    def write_cases(rows):
        lines = [f"{key},{text},{'refund' * (key < 'c06')}\n" for key, text in sorted(rows.items())]
        project.write("cases.csv", "id,input,tags\n" + "".join(lines))

    def accept(*flags, at=project):
        """Return the calls that it took."""
        team.calls()
        done = at.cli("accept", "suite.yaml", *flags)
        assert done.code == 0, done.err
        git(at.folder, "add", "-A")
        git(at.folder, "commit", "-m", "Accept")
        return team.calls()

    project.write(".gitignore", "calls.log\n__pycache__\n.nofluke\nclone\n")
    project.write("suite.yaml", suite)
    write_cases(rows)
    git(folder, "init", "-b", "main")
    assert accept("--traces") == 600

    git(folder, "switch", "-c", "add", "main")
    write_cases(rows | {"c10a": "x", "c20a": "y", "z": "z"})
    assert accept() == 60
    git(folder, "switch", "-c", "change", "main")
    assert accept("--tag", "refund") == 120
    git(folder, "switch", "-c", "rename", "main")
    write_cases({key.replace("c27", "c15a"): text for key, text in rows.items()})
    assert accept() == 0
    git(folder, "switch", "main")
    for branch in ("add", "change", "rename"):
        git(folder, "merge", "--no-edit", branch)
    assert project.cli("accept", "suite.yaml", "--json").json["changes"] == []

    git(folder, "-c", "core.autocrlf=true", "clone", "-c", "core.autocrlf=true", ".", "clone")
    clone = Project(folder / "clone")
    clone.write("suite.yaml", suite.replace('"yes"}', '"yes"}, {called: look_up}'))
    assert accept(at=clone) == 0
    entries = json.loads((clone.folder / "base.json").read_text())["cases"]
    assert [entry["patterns"] for entry in entries] == [{"pp": 20}] * 33
    gated = clone.cli("run", "suite.yaml", "--json")
    assert (gated.code, gated.json["comparison"]["cases_compared"]) == (0, 33)
