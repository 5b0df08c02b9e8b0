"""A `grounded_in: $meta.NAME` that no case answers, and that the agent's Trace is to answer in each trial."""

from difflib import get_close_matches

from nofluke.checks.parse import turn_of
from nofluke.core.errors import NoflukeError
from nofluke.core.parts import Template
from nofluke.core.protocols import Grader
from nofluke.core.references import STAND_IN, Reference, leaves


def context_stand_ins(check: Template[Grader], case_keys: set[str], turn: object = None) -> dict[str, object]:
    """Return `meta` that stands in for the Trace's while a check is validated.

    `case_keys` are the keys of all the cases' `meta`, in lower case.
    """
    meta: dict[str, object] = {}
    if "meta" not in check.roots:
        return meta
    turn = turn if turn not in (None, -1) else turn_of(check)
    for source in leaves(check.fields.get("grounded_in")):
        if not (isinstance(source, Reference) and source.root == "meta" and source.path):
            continue
        # A key that one case lacks, or that is misspelt, must still be refused before any call.
        if get_close_matches(source.path[0].casefold(), case_keys, cutoff=0.9):
            continue
        if turn not in (None, -1):
            problem = f"no case has {source}, and a Trace's `meta` is kept only as the last turn left it"
            raise NoflukeError(problem, "put the context in the output, or remove `turn`", source.place)
        parent = meta
        for step in source.path[:-1]:
            if not isinstance(inner := parent.get(step), dict):
                inner = parent[step] = {}
            parent = inner
        parent.setdefault(source.path[-1], STAND_IN)
    for inner in leaves(check.fields):
        if isinstance(inner, Template):
            meta |= context_stand_ins(inner, case_keys, turn)
    return meta
