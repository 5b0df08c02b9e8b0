"""The command reads `.env` beside the suite, and the library does not."""

import os

import pytest
from servers import completion, failure

pytest_plugins = ["servers"]

KEY = "key-from-the-file-1234567"
BOT = """
    import os

    AT_IMPORT = os.environ.get("SHOP_REGION")

    def answer(name):
        return f"{AT_IMPORT} {os.environ.get(name)}"
"""


@pytest.mark.slow
def test_the_file_lies_below_the_real_environment_and_reaches_child_processes(project, monkeypatch):
    monkeypatch.setenv("SHOP_TIER", "real")
    lines = "SHOP_REGION=north\nSHOP_TIER=file\nexport BOTH='${SHOP_TIER}'\n\nno good\nNOFLUKE_STORE=x.db\n"
    project.write("evals/.env", lines)
    project.write("evals/bot.py", BOT)
    project.write(
        "evals/suite.yaml",
        """
        agent: {python: "bot.py:answer", isolate: true}
        trials: 1
        cases:
          - {input: SHOP_TIER, checks: [{equals: north real}]}
          - {input: BOTH, checks: [{equals: north real}]}
          - {input: NOFLUKE_STORE, checks: [{equals: north None}]}
        """,
    )

    done = project.cli("run", "evals/suite.yaml")

    assert done.code == 0, done.out + done.err
    assert ".env:5: this line is skipped" in done.err


@pytest.mark.slow
def test_one_suite_does_not_get_anothers_variables(project):
    for folder, region in (("a", "north"), ("b", "south"), ("c", "")):
        project.write(f"{folder}/.env" + "/pyvenv.cfg" * (not region), f"SHOP_REGION={region}")
        project.write(
            f"{folder}/{folder}.yaml",
            f"""
            agent: {{command: [sh, -c, 'echo "in $SHOP_REGION."']}}
            trials: 1
            cases: [{{input: x, checks: [{{equals: "in {region}."}}]}}]
            """,
        )

    done = project.cli("run", "a/a.yaml", "b/b.yaml", "c/c.yaml")

    assert done.code == 0, done.out + done.err


@pytest.mark.slow
def test_resume_and_regrade_read_it_too_and_its_secrets_are_blanked(project, serve):
    server = serve(failure(402), completion(f"Your key is {KEY}"), completion("PASS"))
    project.write("evals/.env", f"OPENAI_BASE_URL={server.url}/v1\nOPENAI_API_KEY={KEY}\n")
    project.write(
        "evals/suite.yaml",
        """
        agent: {model: "openai:a", base_url: "${OPENAI_BASE_URL}"}
        judge: {model: "openai:b", base_url: "${OPENAI_BASE_URL}"}
        trials: 1
        cases: [{input: x, checks: [{judge: is polite}]}]
        """,
    )

    stopped = project.cli("run", "evals/suite.yaml")
    resumed = project.cli("run", "--resume", "latest", "--out", "rows.jsonl")
    regraded = project.cli("regrade", "latest")

    assert (stopped.code, resumed.code) == (2, 0), resumed.err
    assert regraded.code != 2, regraded.err
    assert {asked.headers["authorization"] for asked in server.requests} == {f"Bearer {KEY}"}
    assert "Your key is [secret]" in (project.folder / "rows.jsonl").read_text()


def test_the_library_does_not_read_it(project):
    project.write(".env", "SHOP_REGION=north")
    suite = """
        agent: {command: [echo, "${SHOP_REGION}"]}
        cases: [{input: x, checks: [{equals: north}]}]
    """

    assert "SHOP_REGION is not set" in project.refusal(suite)
    assert "SHOP_REGION" not in os.environ
