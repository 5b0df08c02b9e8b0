"""A real Dask cluster on loopback: a scheduler and workers, each in a process of its own."""

import json
import os
import subprocess
import sys
import time

WORKERS_KEY = "sk-only-the-workers-have-this"
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, env=None):
        self.folder, self.workers = folder, []
        self.scratch = folder / "scratch"  # The cluster's temporary folder.
        self.scratch.mkdir()
        own = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy") and "OPENAI" not in k}
        self._env = own | {"TMPDIR": str(self.scratch), **(env or {})}
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")

    def __enter__(self):
        try:
            file = self.folder / "scheduler.json"
            self._wait_for(lambda: file.exists() and file.read_text().endswith("}"))
            self.address = json.loads(file.read_text())["address"]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()

    def add_workers(self, number, threads=1):
        flags = ["--nthreads", str(threads), "--no-nanny", "--memory-limit", "0"]
        registered = self.log.count("Registered to:")
        self.workers += [self._start("worker", self.address, *flags) for _ in range(number)]
        self._wait_for(lambda: self.log.count("Registered to:") >= registered + number)

    def kill_worker(self, pid):
        self.workers.remove(worker := next(one for one in self.workers if one.pid == pid))
        worker.kill()
        worker.wait()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def _start(self, *args):
        with (self.folder / "log").open("a") as log:
            command = [sys.executable, "-m", "dask", *args, *_LOOPBACK]
            return subprocess.Popen(command, cwd=self.folder, env=self._env, stdout=log, stderr=log)

    def _wait_for(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline and self.scheduler.poll() is None, self.log
            time.sleep(0.05)
