"""A project that is a real git repository. PYTEST_DONT_REWRITE"""

import hashlib
import subprocess
from contextlib import chdir
from dataclasses import dataclass

import pytest
from support import Project

_SETTINGS = (
    "user.name=Ada",
    "user.email=ada@example.com",
    "commit.gpgsign=false",
    "protocol.file.allow=always",
)


@dataclass
class Repo(Project):
    def __post_init__(self):
        self.folder.mkdir(exist_ok=True)
        if not (self.folder / ".git").exists():
            self.git("init", "--initial-branch=main")

    def git(self, *args):
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        command = ["git", *settings, *map(str, args)]
        return subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, check=True
        ).stdout.strip()

    def commit(self, files=None, message="A change"):
        """Write files, by name, and commit everything. Return the commit's hash."""
        for name, content in (files or {}).items():
            self.write(name, content)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def script(self, name, text):
        path = self.write(name, text)
        path.chmod(0o755)
        return path

    def state(self):
        """Return a hash of every file, git's own too, apart from what any run of the agent leaves."""
        return {
            path: hashlib.sha256(path.read_bytes()).hexdigest()
            for path in self.folder.rglob("*")
            if path.is_file() and not {"__pycache__", ".nofluke"} & set(path.parts)
        }


@pytest.fixture
def repo(project):
    """A repository to work in, with room beside it for what is outside."""
    made = Repo(project.folder / "shop")
    with chdir(made.folder):
        yield made
