"""Turns a plan into the records that the store keeps, and finds a stored run's suite again."""

import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from nofluke.checks.baseline import BestMatch
from nofluke.checks.classification import HasClass
from nofluke.checks.parse import written_form
from nofluke.checks.structure import Matches
from nofluke.core.case import Case, Message, conversation_of, input_of
from nofluke.core.data import UNSET, text_of, to_data
from nofluke.core.errors import NoflukeError
from nofluke.core.media import PDF, TEXT
from nofluke.core.plan import Plan, PlannedCase
from nofluke.core.results import CaseRecord, RunRecord
from nofluke.core.secrets import pdf_holds_secret, redact, redact_data
from nofluke.files.attachments import Attachment, attachments_of, media_among
from nofluke.loading.attachments import gives_files_to_models
from nofluke.loading.judges import questions_of
from nofluke.loading.run_kinds import handler_for
from nofluke.loading.suites import Source
from nofluke.store.files import hash_of
from nofluke.store.records import gate_to_stored, selection_to_stored
from nofluke.store.store import Store

_META_CHARS = 100_000  # Of one value. Many cases may share a long document, and each would store a copy.


def new_run(plan: Plan, store: Path, seed: int | None, name: str | None) -> RunRecord:
    """Return the record of a run that has yet to start. `seed` and `name` are the flags, if given."""
    if name == "latest":
        raise NoflukeError("`latest` always means the newest run", "choose another name")
    seed = next(one for one in (seed, plan.suite.seed, secrets.randbits(31)) if one is not None)
    kind = plan.kind
    if kind and kind.path:
        kind = replace(kind, path=relative_path(Path(kind.path), store))
    return RunRecord(
        id=secrets.token_hex(5),
        suite=plan.name,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        name=name,
        seed=seed,
        path=relative_path(plan.path, store),
        kind=kind,
        git_commit=git_commit(plan.workspace.folder),
        variant=plan.variant,
        baseline=plan.baseline,
        judge=plan.workspace.judge.record if plan.workspace.judge else None,
        rounds=plan.rounds,
        replay=plan.replay,
        classification=plan.classification,
        gate=gate_to_stored(plan.suite.gate),
        selection=selection_to_stored(plan.selection),
        fingerprints=plan.fingerprints,
        warnings=list(plan.workspace.warnings),
    )


def store_new_run(run: RunRecord, plan: Plan, store: Store) -> None:
    """Add a run and its cases to the store, counting one more look at held-out cases if it has any."""
    if any(planned.case.holdout for planned in plan.cases):
        earlier = [other for other in store.runs() if other.suite == run.suite and other.id not in run.group]
        run.holdout_look = 1 + max((other.holdout_look for other in earlier), default=0)
    records = [case_record(planned) for planned in plan.cases]
    store.add_run(run, records, _files_to_store(plan, records))


def _files_to_store(plan: Plan, records: list[CaseRecord]) -> Iterator[bytes]:
    """Yield the content of each image, PDF and text that a model gets, and list it in its case's record."""
    listed: dict[Attachment, dict[str, Any]] = {}
    for planned, record in zip(plan.cases, records, strict=True):
        for file in _shown_files(planned, plan) if planned.case.files else ():
            if file not in listed:
                media_type, content = _without_secrets(file)
                listed[file] = {"name": redact(file.name), "type": media_type, "bytes": file.size}
                listed[file]["hash"] = hash_of(content)
                yield content
            record.files.append(listed[file])


def _without_secrets(file: Attachment) -> tuple[str, bytes]:
    """Return the type and the content to store. A PDF cannot be edited, so a note takes its place."""
    if file.media_type == TEXT:
        return TEXT, redact(file.text()).encode()
    content = file.content()
    if file.media_type == PDF and pdf_holds_secret(content):
        return TEXT, b"This PDF holds a secret, so it was not stored. Open your own copy."
    return file.media_type, content


def _shown_files(planned: PlannedCase, plan: Plan) -> list[Attachment]:
    if gives_files_to_models(plan.suite):
        with suppress(NoflukeError):  # Then this is a run of another agent, and its judge does not need them.
            return attachments_of(planned.case.files, plan.workspace)
    with suppress(NoflukeError):  # They are too large for a model, and so no model gets them.
        return media_among(planned.case.files, plan.workspace)
    return []


def case_record(planned: PlannedCase) -> CaseRecord:
    case, samples = planned.case, list(enumerate(check.sample for check in planned.checks))
    return CaseRecord(
        id=planned.id,
        trials=planned.trials,
        fixed=planned.fixed,
        tags=case.tags,
        kind=case.kind,
        holdout=bool(case.holdout),
        description=case.description,
        variations=[_stored(input_of(variation)) for variation in planned.variations],
        expected=_stored(case.expected),
        meta=_stored_meta(case.meta),
        checks=[check.name for check in planned.checks],
        check_fingerprints=[check.fingerprint for check in planned.checks],
        weights=[check.weight for check in planned.checks],
        questions=questions_of(planned.checks),
        baseline_checks=[position for position, check in enumerate(planned.checks) if check.against_baseline],
        baseline_forms=[
            redact_data(written_form(check.check.template))
            for check in planned.checks
            if check.against_baseline and isinstance(check.check, BestMatch)
        ],
        skipped_checks=[check.name for check in planned.checks if check.skipped],
        baseline=planned.baseline,
        fingerprints=planned.fingerprints,
        origin=planned.origin,
        followed=planned.followed,
        label=next(((at, check.label) for at, check in samples if isinstance(check, HasClass)), None),
        fields=[(at, check.field_names()) for at, check in samples if isinstance(check, Matches)],
        opening=_opening_of(planned.variations[0]),
        messages=_messages_of(case),
    )


def _messages_of(case: Case) -> list[Message] | None:
    """Return a case's `messages` or `turns`, if its input is not all of them."""
    messages = conversation_of(case) if case.messages or case.turns else []
    return to_data(messages, lenient=True) if messages[1:] else None


def _opening_of(case: Case) -> object:
    """Return the first of a case's user messages, if it has several."""
    if case.messages is None and case.turns is None:
        return None
    asked = [message.get("content") for message in conversation_of(case) if message["role"] == "user"]
    return _stored(asked[0]) if asked[1:] else None


def relative_path(path: Path | None, store: Path) -> str | None:
    """Return a path relative to the store, so that a checkout can be moved with its store in it."""
    try:
        return Path(os.path.relpath(path.resolve(), store.resolve().parent)).as_posix() if path else None
    except ValueError:  # It is on another drive.
        return str(path)


def names_cases(run: RunRecord) -> bool:
    """Tell whether a run's cases were selected by id or by tag."""
    return bool(run.selection.get("cases") or run.selection.get("tags"))


def is_pytest_session(run: RunRecord) -> bool:
    return run.suite == "pytest" and run.path is None


def suite_file_of(run: RunRecord, store: Path, how_else: str) -> Source:
    """Return the suite that a stored run came from. `how_else` is the fix to suggest if it has no file."""
    if is_pytest_session(run):
        raise NoflukeError(f"run {run.id} is a pytest session", "run pytest again")
    if run.path is None:
        raise NoflukeError(f"run {run.id} did not come from a suite file", how_else)
    kind_path = from_store(run.kind.path, store) if run.kind and run.kind.path else None
    return handler_for(run).suite(from_store(run.path, store), kind_path)


def from_store(relative: str, store: Path) -> Path:
    """Return the absolute form of a path that `relative_path` made."""
    return Path(os.path.normpath(store.resolve().parent / relative))


def _stored(value: object) -> object:
    return None if value is UNSET else to_data(value, lenient=True)


def _stored_meta(meta: dict[str, Any]) -> dict[str, Any]:
    stored: dict[str, Any] = to_data(meta, lenient=True) if meta else {}
    for key, value in stored.items():
        if (size := len(text_of(value))) > _META_CHARS:
            stored[key] = f"<a value of {size:,} characters>"
    return stored


def git_commit(folder: Path) -> str | None:
    """Return the commit that is checked out in a folder, or None if git cannot tell."""
    command = ["git", "rev-parse", "HEAD"]
    try:
        git = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return git.stdout.strip() if git.returncode == 0 else None
