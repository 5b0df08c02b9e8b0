"""What the keys of a case do."""

import pytest

import nofluke
from nofluke import Case, Suite, checks

ANY = [checks.MinLength(0)]
ECHO = 'agent: {python: "bot.py:echo"}\ntrials: 1\nchecks: [{min_length: 0}]\n'


@pytest.fixture(autouse=True)
def bot(project):
    project.write("bot.py", "def echo(text, **params):\n    return params or text\n")


def trials_by_case(run):
    return {case["id"]: case["trials"] for case in run.to_dict()["cases"]}


@pytest.mark.parametrize(
    "typed", ["2026-01-05", "no", "12:30", "0123", "0x1F", "+4915112345", "1_000", "$expected"]
)
def test_what_json_would_not_call_a_number_stays_text(project, typed):
    assert project.run(f"{ECHO}cases:\n  - input: {typed}\n").rows[0]["output"] == typed


def test_case_data_is_never_interpreted(project):
    text = "{{ 7*7 }} ${HOME} $expected {x}"

    run = project.run(
        f"{ECHO}cases: [{{input: '{text}', expected: $input, checks: [{{not_equals: $expected}}]}}]"
    )

    assert (run.rows[0]["output"], run.verdict) == (text, "passed")


def test_references_reach_the_agents_settings_at_any_depth(project, monkeypatch):
    monkeypatch.setenv("SHORT", "abc")

    run = project.run("""
        agent:
          python: "bot.py:echo"
          params: {a: [$meta.user.name], n: $trial.index, m: $messages, env: "x-${SHORT}", raw: "$${SHORT}"}
        trials: 2
        cases: [{input: hi, meta: {user: {name: Ada}}, checks: [{equals: $trial.index, at: n}]}]
    """)

    messages = [{"role": "user", "content": "hi"}]
    assert run.rows[1]["output"] == {"a": ["Ada"], "n": 1, "m": messages, "env": "x-abc", "raw": "${SHORT}"}
    assert run.verdict == "passed"


def test_anchors_and_merges_work(project):
    run = project.run(f"{ECHO}cases:\n  - &base {{id: a, input: x, tags: [t]}}\n  - {{<<: *base, id: b}}\n")

    assert run.to_dict()["tags"]["t"]["cases"] == 2


def test_variations_are_taken_in_turn_and_each_has_its_rate(project):
    case = Case(input="a", variations=["b", "c"], checks=[checks.NotEquals("c"), checks.Equals("$input")])

    run = project.run(Suite(agent=str, trials=6, cases=[case]))

    assert [row["output"] for row in run.rows] == list("abcabc")
    assert [(v["input"], v["passed"]) for v in run.to_dict()["cases"][0]["variations"]] == [
        ("a", 2),
        ("b", 2),
        ("c", 0),
    ]


def test_a_variation_rewords_the_last_user_message(project):
    messages = [
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": "b"},
        {"role": "user", "content": "c"},
    ]

    run = project.run(
        Suite(agent=list, trials=2, checks=ANY, cases=[Case(messages=messages, variations=["d"])])
    )

    assert ["".join(m["content"] for m in row["output"]) for row in run.rows] == ["abc", "abd"]


def test_the_seed_fixes_random_wordings_and_each_trials_seed(project):
    def agent(text):
        return [text, nofluke.current().seed]

    suite = Suite(
        agent=agent, trials=30, vary="random", checks=ANY, cases=[Case(input="a", variations=["b"])]
    )

    one, same, other = ([row["output"] for row in project.run(suite, seed=seed).rows] for seed in (1, 1, 2))

    assert one == same != other
    assert len({seed for _, seed in one}) == 30
    assert [text for text, _ in one] != list("ab" * 15)


def test_a_kind_raises_the_trials_and_only_the_flag_lowers_them(project):
    cases = [Case(id="r", input="a", kind="regression"), Case(id="c", input="b")]
    suite = Suite(agent=str, trials=2, kind="capability", checks=ANY, cases=cases)

    lowered = project.run(suite, trials=3)

    assert trials_by_case(project.run(suite)) == {"r": 20, "c": 10}
    assert trials_by_case(lowered) == {"r": 3, "c": 3}
    assert "cut the regression cases from 20 trials to 3" in str(lowered.to_dict()["warnings"])


def test_one_trial_is_allowed_with_a_warning(project):
    assert "with 1 trial" in project.run(f"{ECHO}cases: [{{input: a}}]").to_dict()["warnings"][0]


def test_when_runs_or_skips_a_case_in_any_file_order(project):
    run = project.run(f"""{ECHO}gate: {{pass_rate: 0}}
cases:
  - {{id: after-skip, input: e, when: not cases.no.passed}}
  - {{id: yes, input: c, when: "cases.first-go.score > 0.8 and not cases['2nd'].passed"}}
  - {{id: no, input: d, when: cases.2nd.pass_rate >= 0.5}}
  - {{id: first-go, input: a}}
  - {{id: 2nd, input: b, checks: [{{equals: other}}]}}
""")

    assert [case["id"] for case in run.to_dict()["cases"] if case["skipped"]] == ["after-skip", "no"]
    assert trials_by_case(run) == {"after-skip": 0, "yes": 1, "no": 0, "first-go": 1, "2nd": 1}


def test_an_outage_does_not_make_a_dependent_case_vanish(project):
    cases = [
        Case(id="a", input="a", checks=[checks.MaxCost(1)]),
        Case(id="b", input="b", when="cases.a.passed"),
    ]

    assert trials_by_case(project.run(Suite(agent=str, trials=1, checks=ANY, cases=cases))) == {
        "a": 1,
        "b": 1,
    }


def test_selecting_a_case_also_runs_those_it_names(project):
    cases = [Case(id="a", input="a"), Case(id="b", input="b", when="cases.a.passed"), Case(id="c", input="c")]

    assert list(trials_by_case(project.run(Suite(agent=str, checks=ANY, cases=cases), case="b"))) == [
        "a",
        "b",
    ]


def test_held_out_cases_are_picked_by_id_and_run_only_on_request(project):
    def suite(ids):
        return Suite(agent=str, trials=1, holdout=0.2, checks=ANY, cases=[Case(id=n, input="a") for n in ids])

    tuning = set(trials_by_case(project.run(suite(range(200)))))
    held = next(str(n) for n in range(200) if str(n) not in tuning)

    assert 140 < len(tuning) < 180
    assert set(trials_by_case(project.run(suite(range(199, 99, -1))))) == {n for n in tuning if int(n) > 99}
    assert project.run(suite(range(200)), holdout=True).to_dict()["holdout"]["cases"] == 200 - len(tuning)
    assert "--holdout" in project.refusal(suite(range(200)), case=held)


def test_a_held_out_id_is_never_suggested(project):
    cases = [Case(id="open", input="a"), Case(id="hidden", input="b", holdout=True)]

    assert project.refusal(Suite(agent=str, checks=ANY, cases=cases), case="hiden").endswith("one of: open")


@pytest.mark.slow
def test_two_suites_each_get_their_own_modules(project):
    for name in ("one", "two"):
        project.write(f"{name}/words.py", f"WORD = {name!r}")
        project.write(f"{name}/bot.py", "from words import WORD\ndef echo(_): return WORD")
        project.write(f"{name}/suite.yaml", f"{ECHO}cases: [{{input: a, checks: [{{equals: {name}}}]}}]")

    finished = project.cli("run", "one/suite.yaml", "two/suite.yaml", "--json")

    assert [run["verdict"] for run in finished.json["runs"]] == ["passed", "passed"]


@pytest.mark.slow
def test_the_command_runs_a_suite_written_in_python(project):
    project.write(
        "evals.py",
        """
        from nofluke import Case, Suite, checks
        suite = Suite(agent=str.upper, cases=[Case(input="a", checks=[checks.Equals("A")])])
        """,
    )

    assert project.cli("run", "evals.py:suite", "--json").json["suite"] == "evals"
    assert project.cli("regrade").code == 0
