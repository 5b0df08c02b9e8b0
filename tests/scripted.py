"""Helpers to make a stored run from outputs that the test lists, without calling an agent."""

import json

import nofluke

# Markup of every format, and characters that some formats cannot hold.
HOSTILE = (
    '=cmd() </script><img src=x onerror="document.title=1"> [red]x[/red] <!channel> @octocat #12 '
    "| `tick` [a](https://example.com) ]]> {{ 7*7 }} \x1b[2J \x00 \ud800 \uffff\n# heading"
)


def scripted(project, scripts, more="", fields=None, **keywords):
    """Run a recorded agent on `scripts`, which maps each case's id to its outputs. Only "ok" passes.

    An output that is a mapping is taken as a whole row, such as a trace. `more` is YAML to add to the suite,
    and `fields` maps a case's id to further fields of its rows.
    """
    rows = [
        {"case": case, "input": f"ask {case}", **(fields or {}).get(case, {})}
        | (answer if isinstance(answer, dict) else {"output": answer})
        for case, answers in scripts.items()
        for answer in answers
    ]
    project.write_rows("r.jsonl", rows)
    project.write("s.yaml", f"name: shop\nagent: {{recorded: r.jsonl}}\nchecks: [{{equals: ok}}]\n{more}")
    return nofluke.run(project.folder / "s.yaml", **keywords)


def calling(output, *calls):
    """Return a row with a transcript. Each call is a tool's name, its arguments and its result."""
    messages = [{"role": "user", "content": "where is it?"}]
    for number, (name, args, result) in enumerate(calls):
        call = {"id": str(number), "function": {"name": name, "arguments": json.dumps(args)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": str(number), "content": result})
    return {"messages": [*messages, {"role": "assistant", "content": output}]}
