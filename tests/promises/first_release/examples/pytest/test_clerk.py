"""Run with: pytest examples/pytest"""

import pytest
from clerk import Clerk, answer

import nofluke
from nofluke import checks


@pytest.fixture
def clerk():
    return Clerk()  # A new one, with untouched loans, for each trial.


@pytest.mark.nofluke(trials=20, pass_rate=0.8)
def test_a_loan_is_renewed_once(clerk):
    reply = clerk.answer("Can I keep Emma?")

    assert "renewed" in reply
    assert clerk.loans["Emma"]["renewals"] == 1


@pytest.mark.nofluke(kind="regression")
@pytest.mark.parametrize(("title", "reason"), [("Kim", "reserved"), ("Ivanhoe", "no loan")])
def test_a_refusal_gives_its_reason(clerk, title, reason):
    reply = clerk.answer(f"Please renew {title}.")

    nofluke.expect(reply, checks.Contains(reason), checks.Called("find_loan"), checks.NotCalled("renew"))


@pytest.mark.nofluke(kind="capability")
async def test_the_new_term_is_stated():
    nofluke.expect(await answer("Can I keep Emma?"), checks.Regex(r"\w+ weeks"))
