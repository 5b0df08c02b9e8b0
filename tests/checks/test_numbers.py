"""How `number` reads what models write."""

from decimal import Decimal

import pytest

from nofluke import checks
from nofluke.checks.numerals import last_number

READ = {
    "The chance is 3/8.": "0.375",
    "7 / 2": "3.5",
    r"\boxed{\dfrac{1}{4}}": "0.25",
    r"$x = -\tfrac{3}{4}$": "-0.75",
    r"\frac{-3}{4}": "-0.75",
    r"\(\frac12\)": "0.5",
    r"2\frac{1}{2}": "2.5",
    "Use 1 3/4 cups": "1.75",
    "-2½": "-2.5",
    "¾ of it": "0.75",
    r"\boxed{- \frac{1}{2}}": "-0.5",
    r"\(- 5\)": "-5",
    "$1.2 M": "1200000",
    "5 miles": "5",
    "5 milliamps": "5",
    "300 K": "300",
    "2^10": "1024",
    "2**3": "8",
    "10⁻²": "0.01",
    r"6.02 \times 10^{23}": "6.02e23",
    "1.5 x 10^-3 m": "0.0015",
    "3\u00d710⁸ m/s": "3e8",
    r"3\sqrt{16}": "12",
    r"\frac{\sqrt{9}}{2}": "1.5",
    "It covers 36 m^2.": "36",
    "36m2": "36",
    "9.8 m/s²": "9.8",
    "12 kg m^-3": "12",
    r"\boxed{27\,\mathrm{cm}^{3}}": "27",
    r"\boxed{36 \text{ cm}^2}": "36",
    r"90^\circ": "90",
    r"\boxed{\$1{,}250}": "1250",
    r"10,\!000": "10000",
    r"12\,345": "12345",
    r"\boxed{25\%}": "25",
    "18 litres of H2O": "18",
    r"5 t of \text{CO}_2": "5",
    "7 cases of COVID-19, says GPT-4.1": "7",
    "It is 310 m tall [2][3].": "310",
    "It is 310 m tall.[1, 2]": "310",
    "It is 310 m tall.²": "310",
    "42, see https://example.com/a/7": "42",
    "After 2 tries, the answer is [42]": "42",
    "Rating: [[8]]": "8",
    "1 234 567,89 €": "1234567.89",
    "18\u202f500": "18500",
    "1.234.567": "1234567",
    "1.249,50": "1249.5",
    "249,50 €": "249.5",
    "0,125": "0.125",
    "1.249": "1.249",
    "1,249": "1249",
    "12,34,567": "1234567",
    "CHF 12\u2019300.50": "12300.5",
    "1_000": "1000",
    "USD50": "50",
    "In 2023 500 came": "500",
    "$2.5 million": "2500000",
    "$3M": "3000000",
    "40k users": "40000",
    "100m": "100",
    "3 lakhs": "300000",
    "3万元": "30000",
    "1億2000万円": "120000000",
    "3万5千": "35000",
    "3千克": "3",
    "\u0663\u066b\u0665": "3.5",
    "४२": "42",
    "\uff11\uff0c\uff12\uff10\uff10": "1200",
    "1\u200b2": "12",
    "It is minus 5 outside": "-5",
    "**-5**": "-5",
    "Total 3\n- 5 apples": "5",
    "2 + 3 = 5!": "5",
    "$15/hour": "15",
    "3x faster": "3",
    '{"total": 5}': "5",
    "1, 2, 3": "3",
    "1e-07": "1e-7",
}
UNCLEAR = [
    *(
        "2024-01-15",
        "3/8/2024",
        "at 12:30",
        "a ratio of 3 : 4",
        "version 1.2.3",
        "555-0100",
        "1,2,3",
        "(3,4)",
    ),
    *("(3, 4)", r"\boxed{3,4}", r"\boxed{5!}", r"\boxed{\infty}", "1 in 4", "1.2 B", "3 mil", "३ लाख"),
    *("10-5", "3 + 4", "3 x 4", "2x + 3", "x - 5", "5 -3", "5 ± 0.1", "10 minus 5", "2 out of 10", "1/0"),
    *("x^2", "3x^2", "2^n", "2^3^2", "(1+2)/3", "(-2)^2", "3/x", "5 squared", "0x1F", "1h30", "101₂"),
    *(r"\frac{x}{2}", r"\frac{1}{x}", r"\frac{1+\sqrt{5}}{2}", r"\sqrt[3]{8}", r"\binom{5}{2}", r"\log_2 8"),
    *(r"0.\overline{3}", r"\boxed{2y}", r"\sqrt{x+1}", "sqrt(5)", "the square root of 5", "2 and a half"),
    *(
        "300K",
        "1.249 €",
        "3万5",
        "3分之1",
        "2 hours 30 minutes",
        "5'10\"",
        "2 million 500 thousand",
        "9^99999999",
    ),
]


@pytest.mark.parametrize(("text", "value"), READ.items())
def test_a_number_is_read_as_a_person_would(text, value):
    assert last_number(text).value == Decimal(value)


@pytest.mark.parametrize("text", UNCLEAR)
def test_a_piece_of_something_larger_has_no_value(text):
    assert last_number(f"First 7. Then {text}").value is None


@pytest.mark.parametrize("check", [checks.Number(30), checks.NotNumber(30), checks.NotNumber(1)])
def test_an_unclear_number_fails_the_check_and_its_opposite(project, check):
    row = project.trial(lambda _: "We open at 12:30.", check)

    assert row["status"] == "failed"
    assert "cannot be read whole and unambiguously: it is in 'We open at 12:30.'" in row["reason"]


def test_the_reason_gives_the_value_that_was_read(project):
    row = project.trial(lambda _: "About 3/8.", checks.Number(8))

    assert row["reason"] == "number: the last number in output is 3/8, read as 0.375, expected 8"


@pytest.mark.parametrize(
    ("check", "output", "status"),
    [
        (checks.Number("1/3"), r"\frac{2}{6}", "passed"),
        (checks.Number(0.333), "1/3", "failed"),
        (checks.Number(6.283, tolerance=0.001), r"2\pi", "passed"),
        (checks.Number(-200, relative_tolerance=0.01), "-202", "passed"),
        (checks.Number(200, relative_tolerance="1%"), "202.1", "failed"),
        (checks.Number(0, relative_tolerance="1%", tolerance=0.5), "0.4", "passed"),
    ],
)
def test_fractions_and_tolerances(project, check, output, status):
    assert project.trial(lambda _: output, check)["status"] == status


@pytest.mark.parametrize(
    ("fields", "fix"), [("tolerance: 2%", "relative_tolerance: 2%"), ("relative_tolerance: 5", "below 1")]
)
def test_a_tolerance_that_may_be_a_mistake_is_refused(project, fields, fix):
    suite = f"agent: {{command: [cat]}}\ncases: [{{input: a, checks: [{{number: {{equals: 1, {fields}}}}}]}}]"

    assert fix in project.refusal(suite)
