"""The example notebook, and interrupted runs, in a real Jupyter kernel."""

import json
import re
import signal
from textwrap import dedent

import pytest
from support import ROOT

EXAMPLE = ROOT / "examples/notebook/explore.ipynb"
STUCK = """
    import asyncio, os, nofluke

    async def agent(text):
        while nofluke.current().index >= 3 and not os.path.exists("go"):
            await asyncio.sleep(0.05)
        return text

    case = nofluke.Case(input="a", checks=[{"equals": "a"}])
    suite = nofluke.Suite(name="<b>stuck", agent=agent, trials=5, cases=[case])
"""


def execute(notebook, project, monkeypatch, interrupt_at=None):
    """Run a notebook, and return each cell's outputs by its id, and every text that progress showed."""
    from nbclient import NotebookClient

    shown = []

    class Client(NotebookClient):
        def process_message(self, message, cell, index):
            if message["msg_type"] in ("display_data", "update_display_data"):
                shown.append(message["content"]["data"]["text/plain"])
                if interrupt_at and [text for text in shown if interrupt_at in text] == shown[-1:]:
                    self.km.provisioner.process.send_signal(
                        signal.SIGINT
                    )  # As the notebook's stop button does.
            return super().process_message(message, cell, index)

    monkeypatch.setenv("IPYTHONDIR", str(project.folder / "ipython"))
    Client(notebook, timeout=240, kernel_name="python3", allow_errors=bool(interrupt_at)).execute()
    return {cell.id: cell.outputs for cell in notebook.cells if cell.cell_type == "code"}, shown


def result(outputs, kind="text/plain"):
    assert outputs[-1].output_type == "execute_result", outputs
    return outputs[-1].data[kind]


def test_the_example_is_stored_without_outputs():
    assert not any(cell.get("outputs") for cell in json.loads(EXAMPLE.read_text())["cells"])


@pytest.mark.slow
def test_the_example_finds_a_fault_and_proves_its_fix(project, monkeypatch):
    import nbformat

    cells, progress = execute(nbformat.read(EXAMPLE, 4), project, monkeypatch)

    bar, _ = cells["run"]
    assert '<progress max="120" value="120"' in bar.data["text/html"]
    assert any(
        re.match(r"router: \d+ of 120 trials in .*, about .* left, \d+ failed", text) for text in progress
    )
    assert "<b>Failed.</b>" in result(cells["run"], "text/html")
    assert "meta.language" in result(cells["frame"], "text/html")
    assert re.search(r"de +0\.0\b", result(cells["by-language"]))
    assert "rechnung" in result(cells["worst"])
    assert "pass_rate=0.666" in result(cells["regrade"])
    assert "<b>Better</b> than" in result(cells["compare"], "text/html")
    assert "Saved router.baseline.json: 6 new" in result(cells["accept"])
    assert "regressed" in result(cells["gated"], "text/html")
    assert result(cells["load"]) == "('failed', 120, 0.24)"
    assert [
        output for outputs in cells.values() for output in outputs if output.output_type == "stream"
    ] == []


@pytest.mark.slow
@pytest.mark.parametrize("call", ["nofluke.run(suite)", "await nofluke.arun(suite)"])
def test_an_interrupted_run_keeps_its_trials_and_can_be_resumed(project, monkeypatch, call):
    from nbformat.v4 import new_code_cell, new_notebook

    sources = {
        "suite": dedent(STUCK),
        "stopped": call,
        "partial": "partial = nofluke.load()\nprint(partial.id)\npartial.verdict, len(partial.trials)",
        "resumed": "os.mkdir('go')\nrun = nofluke.run(suite, resume=partial.id)\nbool(run), len(run.trials)",
    }
    notebook = new_notebook(cells=[new_code_cell(source, id=name) for name, source in sources.items()])

    cells, _ = execute(notebook, project, monkeypatch, interrupt_at="stuck: 3 of 5")

    bar, error = cells["stopped"]
    assert "&lt;b&gt;stuck: stopped after 3 of 5 trials" in bar.data["text/html"]
    assert f"resume={cells['partial'][0].text.strip()!r}" in "".join(error.traceback)
    assert result(cells["partial"]) == "('undecided', 3)"
    assert result(cells["resumed"]) == "(True, 5)"
