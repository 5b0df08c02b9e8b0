import nofluke
from nofluke import Case, Suite, checks


def agent(question):
    return "15 times 23 is 345."


def is_short(context):
    return len(context.output) < 80


suite = Suite(
    name="sums",
    agent=agent,
    trials=20,
    cases=[Case(id="times", input="15 times 23?", checks=[checks.Number(345), is_short])],
    gate={"pass_rate": 0.9},
)

if __name__ == "__main__":
    old, new = nofluke.run(suite), nofluke.run(suite)
    print(new.verdict, new.pass_rate, new.reason)
    print(nofluke.compare(old, new).verdict)
