import pytest
from clerk import Clerk

import nofluke
from nofluke import checks


@pytest.fixture
def clerk():
    return Clerk()


@pytest.mark.nofluke(trials=20, pass_rate=0.8)
def test_a_loan_is_renewed_once(clerk):
    reply = clerk.answer("Can I keep Emma?")

    assert "renewed" in reply
    assert clerk.loans["Emma"]["renewals"] == 1


@pytest.mark.nofluke(kind="regression")
def test_a_refusal_gives_its_reason(clerk):
    reply = clerk.answer("Please renew Kim.")

    nofluke.expect(reply, checks.Contains("reserved"), checks.NotCalled("renew"))
