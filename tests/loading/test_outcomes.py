import pytest

import nofluke


def table(project, name, header, cells):
    rows = [f"c{case};{cell}\n" for case in range(20) for cell in cells]
    return project.write(name, f"case;{header}\n{''.join(rows)}")


@pytest.mark.parametrize(
    ("header", "cells"),
    [("passed", ["true"] * 6), ("passed;score", [f"true;{score}" for score in range(6)])],
)
def test_scores_that_are_absent_or_on_another_scale_are_unknown(project, header, cells):
    other = table(project, "other.csv", header, cells)
    graded = table(project, "graded.csv", "passed;score", ["true;0.5", "true;0.6"] * 3)

    compared = nofluke.compare(other, graded)

    assert (compared.verdict, compared.to_dict()["score"]) == ("no_clear_difference", None)


def test_a_decimal_comma_or_a_gap_does_not_hide_a_fall_in_score(project):
    before = table(project, "before.csv", "passed;score", ["true;0,9", "true;0,8", "false;NaN"] * 2)
    after = table(project, "after.csv", "passed;score", ["true;0,6", "true;0,5", "false;n/a"] * 2)

    assert "the score fell from 0.57 to 0.37" in nofluke.compare(before, after).reason


@pytest.mark.slow
def test_an_export_reads_the_same_after_a_spreadsheet_changes_its_capitals(project):
    cells = ["TRUE;Passed;FALSE", "FALSE;Ungraded;FALSE", "FALSE;Error;FALSE", "FALSE;Failed;TRUE"]

    shown = project.cli("show", table(project, "saved.csv", "Passed;Status;Top_Up", cells), "--json").json

    assert shown["trials"] == {"total": 60, "passed": 20, "failed": 0, "error": 20, "ungraded": 20}


def test_a_figure_that_is_no_number_is_refused_with_its_own_fix(project):
    file = table(project, "costs.csv", "passed;cost", ["true;0,012"])

    with pytest.raises(nofluke.NoflukeError, match=r"(?s)costs.csv:2: cost .* decimal point"):
        nofluke.compare(file, file)
