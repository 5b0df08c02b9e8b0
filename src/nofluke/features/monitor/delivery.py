"""Sending alerts to webhooks and commands, and keeping those that did not arrive for another try."""

import asyncio
import json
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nofluke.core.monitoring import Receiver
from nofluke.core.parts import Workspace
from nofluke.features.monitor.processes import run_process
from nofluke.models.http.endpoint import CONNECTION_ERRORS, Endpoint
from nofluke.runner.loop import run_to_end

_WEBHOOK_SECONDS = 10
_COMMAND_SECONDS = 60
_MOST_WAITING = 100


@dataclass
class PendingAlert:
    """An alert in the outbox. It lists who has received it, so it also reaches a URL corrected later."""

    document: dict[str, Any]
    delivered_to: list[str] = field(default_factory=list)


def queued(outbox: list[PendingAlert], alert: dict[str, Any]) -> list[PendingAlert]:
    """Return the outbox with the alert added. Reminders that still wait are stale, and are dropped."""
    kept = [pending for pending in outbox if pending.document["event"] != "reminder"]
    return [*kept, PendingAlert(alert)][-_MOST_WAITING:]


def deliver(
    outbox: list[PendingAlert], receivers: Mapping[str, Receiver], folder: Path
) -> Iterator[str | None]:
    """Send each receiver its alerts in order. After each attempt, yield why it failed, or None."""
    for receiver_id, receiver in receivers.items():
        for pending in (pending for pending in outbox if receiver_id not in pending.delivered_to):
            if failure := send(pending.document, receiver, folder):
                yield failure
                break
            pending.delivered_to.append(receiver_id)
            yield None
    outbox[:] = [pending for pending in outbox if receivers.keys() - set(pending.delivered_to)]


def send(document: dict[str, Any], receiver: Receiver, folder: Path) -> str | None:
    """Send one document, and return why it failed, or None. A URL is secret, so only its host is named."""
    body = json.dumps(document).encode()
    if receiver.webhook:
        endpoint = Endpoint(receiver.webhook, receiver.headers)
        failure = run_to_end(_post(body, endpoint, Workspace(folder)))
        return failure and f"the webhook at {endpoint.host} {failure}"
    command = f"the command {receiver.command[0]}"
    try:
        exited = run_process(receiver.command, _COMMAND_SECONDS, stdin=body + b"\n", folder=folder)
    except subprocess.TimeoutExpired:
        return f"{command} did not end within {_COMMAND_SECONDS} seconds"
    except (OSError, ValueError) as error:
        return f"{command} could not be started: {getattr(error, 'strerror', error)}"
    return f"{command} {exited.how}" if exited.code else None


async def _post(body: bytes, endpoint: Endpoint, workspace: Workspace) -> str | None:
    try:
        async with (
            workspace.cleanup,
            asyncio.timeout(_WEBHOOK_SECONDS),
            endpoint.post(body, workspace) as reply,
        ):
            return None if 200 <= reply.status < 300 else f"answered {reply.status}"
    except (*CONNECTION_ERRORS, ValueError) as error:  # Their messages may quote the URL.
        return f"could not be reached ({type(error).__name__})"
