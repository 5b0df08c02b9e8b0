import shutil

from support import ROOT


def run_example(project, **flags):
    shutil.copytree(ROOT / "examples/support", project.folder, dirs_exist_ok=True)
    return project.run("suite.yaml", **flags)


def test_the_agent_asks_before_it_changes_the_database(project):
    run = run_example(project)

    row = next(row for row in run.rows if row["case"] == "cancels")
    assert (run.verdict, run.pass_rate) == ("passed", 1)
    assert [(call["name"], call["after"]) for call in row["tool_calls"]] == [
        ("find_order", 3),
        ("cancel_order", 5),
    ]
    assert row["trace"]["state"]["kettle"] == "cancelled"


def test_the_hasty_variant_is_caught_even_where_the_database_ends_up_right(project):
    run = run_example(project, variant="hasty")

    failed = [row for row in run.rows if row["case"] == "cancels" and not row["passed"]]
    assert run.verdict == "failed"
    assert failed and all("it cancelled in turn 2" in row["reason"] for row in failed)
    assert all(row["trace"]["state"]["kettle"] == "cancelled" for row in failed)
