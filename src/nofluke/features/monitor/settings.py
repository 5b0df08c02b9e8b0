"""Loading the keys of a suite that the monitor itself needs. Each run loads the rest."""

from dataclasses import dataclass, replace
from pathlib import Path

from nofluke.agents.kinds import is_recorded
from nofluke.agents.parse import with_environment
from nofluke.core.config import validated
from nofluke.core.data import digest
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.located import like
from nofluke.core.monitoring import Monitoring, Receiver
from nofluke.core.secrets import hide, hide_environment, hide_in_command, hide_in_value
from nofluke.core.suite import Suite
from nofluke.files.commands import require_program
from nofluke.files.text import require_file
from nofluke.files.yaml import read_yaml
from nofluke.loading.suites import LoadedSuite, load_suite
from nofluke.models.http.endpoint import check_url


@dataclass
class Settings:
    name: str
    path: Path
    is_recorded: bool  # The agent is a recording.
    monitor: Monitoring
    alerts: dict[str, Receiver]  # By a digest of each as written, so that no secret is stored.
    post: Receiver | None


def load_settings(source: str) -> Settings:
    hide_environment()
    loaded = _load_leniently(source)
    suite = loaded.suite
    assert loaded.path is not None
    alerts = {
        digest([receiver.webhook, receiver.headers, receiver.command]): _resolved(
            receiver, loaded.place("alerts", position)
        )
        for position, receiver in enumerate(suite.alerts)
    }
    post = suite.monitor.post and _resolved(suite.monitor.post, loaded.place("monitor", "post"))
    return Settings(loaded.name, loaded.path, is_recorded(suite.agent), suite.monitor, alerts, post)


def _load_leniently(source: str) -> LoadedSuite:
    """Load the suite, or failing that only the monitor's keys, so a broken suite still sends an alert."""
    try:
        return load_suite(source)
    except NoflukeError:
        if Path(source).suffix.lower() not in (".yaml", ".yml", ".json"):
            raise
        path = require_file(Path(source)).absolute()
        written = read_yaml(path)
        if not isinstance(written, dict) or not written.get("alerts"):
            raise
    own = {key: written[key] for key in ("name", "alerts", "monitor") if key in written}
    return LoadedSuite(validated(Suite, like(written, {"agent": None, **own})), path, written)


def _resolved(receiver: Receiver, place: str | None) -> Receiver:
    """Return the receiver with `${NAME}` expanded, after checking it and hiding its secrets."""
    with placed(place):
        written = [receiver.webhook, receiver.headers, receiver.command]
        url, headers, command = with_environment(written, place)
        if command:
            hide_in_command(command, {})
            require_program(command[0])
            return replace(receiver, command=command)
        hide(url)
        for name, value in headers.items():
            hide_in_value(name, value)
        try:
            return replace(receiver, webhook=check_url(url, "webhook"), headers=headers)
        except NoflukeError:  # Its message quotes the path, which is the secret.
            raise NoflukeError("the webhook is not a URL", "write it like https://HOST/PATH") from None
