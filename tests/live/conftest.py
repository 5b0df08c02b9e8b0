"""A real model, served on loopback by `transformers serve`. Run with `make test-live`."""

import os
import socket
import subprocess

import pytest
from support import LIVE_MODEL


@pytest.fixture(scope="session")
def base_url(tmp_path_factory):
    command = os.environ.get("NOFLUKE_TEST_TRANSFORMERS") or pytest.skip(
        "no model server: use `make test-live`"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = tmp_path_factory.mktemp("server") / "log"
    with log.open("w") as file:
        arguments = [command, "serve", LIVE_MODEL, "--host", "127.0.0.1", "--port", str(port)]
        arguments += ["--dtype", "float32"]  # Most CPUs emulate the model's bfloat16, many times slower.
        quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
        server = subprocess.Popen(arguments, stdout=file, stderr=file, env=os.environ | quiet)
    try:
        for _ in range(1200):  # The first start downloads the model.
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            with pytest.raises(subprocess.TimeoutExpired):
                server.wait(1)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()
        print(log.read_text()[-3000:])
