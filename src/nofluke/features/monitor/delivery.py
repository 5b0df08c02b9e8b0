"""Getting a document to a webhook or a command."""

import asyncio
import json
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nofluke.core.monitoring import Receiver
from nofluke.core.parts import Workspace
from nofluke.features.monitor.processes import finish
from nofluke.models.http.endpoint import CONNECTION_ERRORS, Endpoint
from nofluke.runner.loop import run_to_end

_WEBHOOK_SECONDS = 10
_COMMAND_SECONDS = 60
_MOST_WAITING = 100


@dataclass
class Waiting:
    """An alert. It lists who has it, not who is to get it, so it also reaches a URL that was corrected."""

    document: dict[str, Any]
    delivered_to: list[str] = field(default_factory=list)


def queued(outbox: list[Waiting], alert: dict[str, Any]) -> list[Waiting]:
    """An old reminder is no news once there is a later alert."""
    kept = [waiting for waiting in outbox if waiting.document["event"] != "reminder"]
    return [*kept, Waiting(alert)][-_MOST_WAITING:]


def deliver(outbox: list[Waiting], receivers: Mapping[str, Receiver], folder: Path) -> Iterator[str | None]:
    """Yields after each attempt: why it failed, or None. A receiver gets its alerts in order."""
    for key, receiver in receivers.items():
        for waiting in (waiting for waiting in outbox if key not in waiting.delivered_to):
            if failure := send(waiting.document, receiver, folder):
                yield failure
                break
            waiting.delivered_to.append(key)
            yield None
    outbox[:] = [waiting for waiting in outbox if receivers.keys() - set(waiting.delivered_to)]


def send(document: dict[str, Any], receiver: Receiver, folder: Path) -> str | None:
    """Why it did not arrive, if it did not. Of a URL, only the host is ever named."""
    body = json.dumps(document).encode()
    if receiver.webhook:
        endpoint = Endpoint(receiver.webhook, receiver.headers)
        failure = run_to_end(_post(body, endpoint, Workspace(folder)))
        return failure and f"the webhook at {endpoint.host} {failure}"
    command = f"the command {receiver.command[0]}"
    try:
        exited = finish(receiver.command, _COMMAND_SECONDS, stdin=body + b"\n", folder=folder)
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
