"""The monitor sees a check fall in a failing case, and is deaf to a quarantined one."""

import pytest

pytest_plugins = ["servers"]


@pytest.mark.parametrize("trials", [10, "auto"])
def test_a_check_that_falls_where_another_always_fails_is_an_incident(watched, trials):
    cases = [{"id": f"c{number}", "input": number} for number in range(10)]
    cases[0]["checks"] = [{"contains": "never said"}]
    watched.suite(cases=cases, trials=trials)
    watched.save_baseline()

    for broken in ([], [0], [0], [], []):
        watched.round(broken=broken)

    assert watched.events == ["started", "ended"]
    assert watched.alerts[0]["problems"] == ["check"]
    assert "check equals passes 0%" in watched.alerts[0]["text"].lower()


def test_a_quarantined_case_raises_no_incident(watched):
    watched.save_baseline()
    watched.suite(gate={"baseline": "shop.json", "quarantine": {"c0": "known"}})

    rounds = [watched.round(broken=[0]) for _ in range(2)]

    assert ([len(done.runs) for done in rounds], watched.events) == ([1, 1], [])
