"""A simulated agent and a simulated judge. It follows rules, with random mistakes, and calls no model."""

import random
import re

import nofluke


def agent(task: str) -> str:
    """Follow the skill's rules 90% of the time if the skill is in the folder, and 30% if not."""
    trial = nofluke.current()
    assert trial.folder is not None
    has_skill = (trial.folder / ".claude/skills/release-notes/SKILL.md").exists()
    careful = random.Random(trial.seed).random() < (0.9 if has_skill else 0.3)
    text = "\n".join([task, *(file.read_text() for file in trial.folder.glob("*.txt"))])
    commits = re.findall(r"^(\w+)(!?): (.+)$", text, re.MULTILINE)
    if not careful:
        return "\n".join(f"- {subject}" for _, _, subject in commits)
    breaking = [f"Breaking\n- {subject}" for _, bang, subject in commits if bang]
    others = [f"- {subject}" for kind, bang, subject in commits if not bang and kind != "chore"]
    return "\n".join(breaking + others)


def judge(prompt: str) -> dict[str, object]:
    """Look in the output for the words that each expectation has in quotes."""
    output = re.findall(r'name="output">\n(.*?)\n</data', prompt, re.DOTALL)[0]
    verdicts = []
    for number, verb, words in re.findall(r'^(\d+)\. (\w+).*"(.+)"$', prompt, re.MULTILINE):
        found = output.startswith(words) if verb == "Starts" else words in output
        reason = f"{words!r} is {'there' if found else 'not there'}"
        verdicts.append({"item": int(number), "reason": reason, "pass": found != (verb == "Does")})
    return {"items": verdicts}
