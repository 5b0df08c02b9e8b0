"""A quarantined case runs and is shown, but decides nothing."""

from xml.etree import ElementTree

import pytest

CASES = {f"c{number}": {} for number in range(10)}
BROKEN = CASES | {"c0": {"a": 0}}
QUARANTINE = {"quarantine": {"c0": "the stock service is down"}}


@pytest.mark.parametrize(
    "gate", [{}, {"baseline": None}, {"pass_rate": 1}, {"checks": {"a": {"pass_rate": 1, "mean": 1}}}]
)
def test_it_decides_nothing(team, gate):
    team.save(CASES)

    assert team.run(BROKEN, gate=gate).verdict == "failed"
    assert team.run(BROKEN, gate=gate | QUARANTINE).verdict == "passed"
    assert team.run(BROKEN | {"c1": {"a": 0}}, gate=gate | QUARANTINE).verdict == "failed"


def test_auto_does_not_follow_it_up(team):
    team.save(CASES)

    sound, broken = (team.run(rates, gate=QUARANTINE, trials="auto") for rates in (CASES, BROKEN))

    assert (broken.verdict, len(broken.rows)) == ("passed", len(sound.rows))


@pytest.mark.slow
def test_it_is_shown_everywhere_with_its_reason(team, project):
    team.save(CASES)
    case = team.run(BROKEN, gate=QUARANTINE).to_dict()["cases"][0]

    shown = project.cli("show", "--out", "r.md", "--out", "r.xml", "--out", "r.html").out

    assert (case["quarantine"], case["trials"], case["recovered"]) == ("the stock service is down", 20, False)
    assert "quarantined  c0   0/20  broken: the stock service is down" in shown
    assert all(
        "the stock service is down" in (project.folder / name).read_text() for name in ("r.md", "r.html")
    )
    (skipped,) = ElementTree.parse(project.folder / "r.xml").iter("skipped")
    assert skipped.get("message") == "quarantined: the stock service is down (0 of 20 trials passed)"


def test_its_recovery_is_told(team):
    document = team.run(CASES, gate=QUARANTINE | {"baseline": None}).to_dict()

    assert document["cases"][0]["recovered"]
    assert document["warnings"] == [
        "quarantined case c0 has recovered (20 of 20 trials passed); take it out of `gate.quarantine`"
    ]


def test_a_run_of_only_quarantined_cases_is_undecided(team):
    run = team.run(BROKEN, gate=QUARANTINE, options={"case": ["c0"]})

    assert (run.verdict, run.reason) == (
        "undecided",
        "Every case of this run is quarantined, so nothing was checked.",
    )


@pytest.mark.parametrize(
    ("quarantine", "said"),
    [
        ({"c00": "typo"}, "the gate quarantines the case 'c00', which the suite does not have"),
        (dict.fromkeys(CASES, "all"), "every case is quarantined"),
        ({"c0": " "}, "quarantine"),
    ],
)
def test_what_is_refused(team, project, quarantine, said):
    assert said in project.refusal(team.suite(CASES, gate={"quarantine": quarantine}))
