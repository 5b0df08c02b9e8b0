"""The earlier side of `--against` runs the commit's code, however the agent reaches it, or is refused."""

import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from repositories import Repo
from servers import completion
from support import needs_mcp, needs_program

import nofluke

pytest_plugins = ["repositories", "servers"]
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")]

OLD, NEW = "WORD = 'old'\n", "WORD = 'new'\n"
FINDER = """
    import sys
    from importlib.util import spec_from_file_location

    class Finder:
        @staticmethod
        def find_spec(name, path=None, target=None):
            return spec_from_file_location(name, {file!r}) if name == "found" else None

    sys.meta_path.append(Finder)
"""


def suite(agent, inputs=("x",), **keys):
    cases = [{"id": text, "input": text} for text in inputs]
    written = {"agent": agent, "trials": 1, "checks": [{"contains": "old"}], "cases": cases, **keys}
    return json.dumps(written, indent=1)


def answers(repo, path="suite.yaml"):
    """Run against HEAD. Return each case's output, or else its reason, at the commit and now."""
    run = nofluke.run(path, against="HEAD")
    sides = nofluke.load(run.to_dict()["comparison"]["before"]["run"]), run
    return [{trial.case: trial.output or trial.reason for trial in side.trials} for side in sides]


def all_old_then_new(*inputs):
    return [dict.fromkeys(inputs or "x", word) for word in ("old", "new")]


def environment(folder):
    """Make a virtual environment that also has this one's packages. Return its Python and site-packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    (packages / "ours.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")
    return folder / "bin" / "python", packages


def test_a_python_agent_gets_the_commits_modules_and_files(repo, monkeypatch):
    bot = f"""
        import importlib, os, subprocess, sys
        from pathlib import Path
        sys.path.append("{repo.folder}/fixed")
        sys.path.append("{repo.folder.parent}" + "/shop/computed")
        import helper

        def answer(how):
            files = {{"beside": Path(__file__).parent / "word.txt", "relative": "evals/word.txt"}}
            files |= {{"absolute": "{repo.folder}/evals/word.txt", "link": "link"}}
            files["variable"] = os.environ["WORD"]
            if how == "child":
                return subprocess.getoutput(f"{{sys.executable}} -c 'import on_path; print(on_path.WORD)'")
            return Path(files[how]).read_text() if how in files else importlib.import_module(how).WORD
    """
    modules = ["evals/helper", "package/inner", "space/inner", "src/on_path", "fixed/one", "computed/two"]
    ways = ["helper", "package.inner", "space.inner", "on_path", "one", "two", "child"]
    ways += ["beside", "relative", "absolute", "link", "variable"]
    (repo.folder / "link").symlink_to(repo.folder / "evals/word.txt")
    files = {"evals/bot.py": bot, "package/__init__.py": "", "evals/word.txt": "old"}
    repo.commit(
        files | {f"{name}.py": OLD for name in modules} | {"evals/s.yaml": suite("bot.py:answer", ways)}
    )
    for name in modules:
        repo.write(f"{name}.py", NEW)
    repo.write("evals/word.txt", "new")
    monkeypatch.setenv("PYTHONPATH", str(repo.folder / "src"))
    monkeypatch.setenv("WORD", str(repo.folder / "evals/word.txt"))
    monkeypatch.syspath_prepend(repo.folder / "src")

    assert answers(repo, "evals/s.yaml") == all_old_then_new(*ways)


@pytest.mark.parametrize("keys", [{}, {"capture": True}], ids=["in one process", "in workers"])
def test_an_editable_install_is_redirected(repo, keys):
    python, packages = environment(repo.folder / ".venv")
    (packages / "shop.pth").write_text(f"{repo.folder / 'src'}\nimport finder")
    repo.write(packages / "finder.py", FINDER.format(file=str(repo.folder / "lib/__init__.py")))
    bot = "import importlib\ndef answer(name): return importlib.import_module(name).WORD"
    agent = {"python": "shop.bot:answer", **keys}
    files = {
        "src/shop/bot.py": bot,
        "src/shop/__init__.py": OLD,
        "lib/__init__.py": OLD,
        ".gitignore": ".venv",
    }
    repo.commit(files | {"suite.yaml": suite(agent, ["shop", "found"], trials=6, concurrency=1)})
    repo.commit({"src/shop/__init__.py": NEW, "lib/__init__.py": NEW})

    command = [python, "-m", "nofluke", "run", "suite.yaml", "--against", "HEAD~", "--json"]
    finished = subprocess.run(command, capture_output=True, text=True)

    assert finished.returncode == 1, finished.stderr
    assert json.loads(finished.stdout)["comparison"]["before"]["pass_rate"] == 1


def test_a_command_gets_the_commits_scripts_and_packages(repo, monkeypatch):
    python, packages = environment(repo.folder / ".venv")
    (packages / "shop.pth").write_text(str(repo.folder / "src"))
    repo.script(".venv/bin/shop-bot", f"#!{python}\nimport shop.__main__")
    elsewhere = repo.folder.parent / "bin"
    elsewhere.mkdir()
    (elsewhere / "linked").symlink_to(repo.script("tools/say", "#!/bin/sh\necho old"))
    repo.script("bin/on-path", "#!/bin/sh\necho old")
    script = f"""
        case $(cat) in
          script) shop-bot;; module) python -m shop;; linked) linked;; path) on-path;;
          own_path) PYTHONPATH=/nowhere python -m shop;; child) python "$(dirname "$0")/parent.py";;
          absolute) sh {repo.folder}/tools/say;; argument) sh "$1";; beside) sh "$(dirname "$0")/tools/say";;
        esac
    """
    ways = ["script", "module", "own_path", "child", "linked", "path", "absolute", "argument", "beside"]
    agent = {"command": ["sh", "run.sh", f"{repo.folder}/tools/say"], "env": {"PYTHONPATH": "/nowhere"}}
    files = {"src/shop/__main__.py": "print('old')", "run.sh": script, ".gitignore": ".venv"}
    files["parent.py"] = "import subprocess, sys\nsubprocess.run([sys.executable, '-m', 'shop'], env={})"
    repo.commit(files | {"suite.yaml": suite(agent, ways)})
    repo.write("src/shop/__main__.py", "print('new')")
    for name in ("tools/say", "bin/on-path"):
        repo.write(name, "#!/bin/sh\necho new")
    monkeypatch.setenv("PATH", f"{python.parent}:{elsewhere}:{repo.folder}/bin:{os.environ['PATH']}")

    assert answers(repo) == all_old_then_new(*ways)


def test_an_installed_copy_of_the_project_is_refused(repo):
    python, packages = environment(repo.folder.parent / "venv")
    files = {"src/shop/__init__.py": "", "src/shop/__main__.py": "print('old')"}
    repo.commit(files | {"suite.yaml": suite({"command": [str(python), "-m", "shop"]})})
    repo.write("src/shop/__main__.py", "print('new')")
    shutil.copytree(repo.folder / "src/shop", packages / "shop")

    refusal = repo.refusal("suite.yaml", against="HEAD")

    assert "an installed copy of src/shop/__main__.py" in refusal
    assert "pip install -e" in refusal


def test_a_computed_path_to_an_edited_file_is_refused(repo):
    bot = f"def answer(_): return open('{repo.folder.parent}' + '/shop/word.txt').read()"
    repo.commit({"bot.py": bot, "word.txt": "old", "suite.yaml": suite("bot.py:answer")})
    repo.write("word.txt", "new")

    assert "used today's word.txt" in repo.refusal("suite.yaml", against="HEAD")
    assert nofluke.load().verdict == "undecided"


def test_a_model_agent_has_the_commits_settings_prompts_and_tools(repo, serve):
    def model(asked):
        system, question, *_, last = [*asked.body["messages"], asked.body["messages"][-1]]
        if last["role"] != "tool":
            return completion(None, ("look", {}))
        return completion(
            f"{asked.body['model']} {system['content']} {question['content']} {last['content']}"
        )

    def files(word):
        tools = [{"name": "look", "python": "tools.py:look"}]
        system = {"file": str(repo.folder / "system.txt")}
        agent = server.agent(f"openai:{word}", system=system, prompt=word + "{{input}}", tools=tools)
        return {"suite.yaml": suite(agent), "system.txt": word, "helper.py": f"WORD = '{word}'"}

    server = serve(model)
    repo.commit(files("old") | {"tools.py": "import helper\ndef look(): return helper.WORD"})
    for name, text in files("new").items():
        repo.write(name, text)

    assert answers(repo) == [{"x": "old old oldx old"}, {"x": "new new newx new"}]


@needs_mcp
def test_an_mcp_server_imports_the_commits_modules(repo, serve):
    def model(asked):
        last = asked.body["messages"][-1]
        is_answered = last["role"] == "tool"
        return completion(last["content"]) if is_answered else completion(None, ("look", {}))

    program = """
        import helper
        from mcp.server import MCPServer
        server = MCPServer("shop")
        @server.tool()
        def look() -> str: return helper.WORD
        server.run()
    """
    mcp = [{"command": [sys.executable, "server.py"], "env": {"PYTHONPATH": str(repo.folder / "src")}}]
    repo.commit(
        {"server.py": program, "src/helper.py": OLD, "suite.yaml": suite(serve(model).agent(mcp=mcp))}
    )
    repo.write("src/helper.py", NEW)

    assert answers(repo) == all_old_then_new()


def test_a_suite_that_was_moved_keeps_its_settings(repo):
    def written(bot, word):
        return suite({"python": f"{bot}:answer", "params": {"word": word}}, description="A long line.\n" * 40)

    repo.commit({"bot.py": "def answer(_, word): return word", "suite.yaml": written("bot.py", "old")})
    repo.git("rm", "suite.yaml")
    repo.commit({"evals/new.yaml": written("../bot.py", "new")})

    run = nofluke.run("evals/new.yaml", against="HEAD~")

    assert run.to_dict()["comparison"]["before"]["pass_rate"] == 1


def test_a_suite_and_an_adapter_that_the_commit_lacks(repo):
    repo.commit({"app.py": OLD})
    repo.write("app.py", NEW)
    repo.write("evals/adapter.py", "import app\ndef answer(_): return app.WORD")
    repo.write("evals/s.yaml", suite("adapter.py:answer"))

    refusal = repo.refusal("evals/s.yaml", against="HEAD")
    repo.write("evals/s.yaml", suite("adapter.py:answer", checkout={"share": "adapter.py"}))

    assert "cannot run as it was at HEAD@" in refusal
    assert "checkout.share" in refusal
    assert answers(repo, "evals/s.yaml") == all_old_then_new()
    assert "today's agent settings" in " ".join(nofluke.load().to_dict()["warnings"])


def test_a_suite_in_python_as_a_file_and_as_an_object(repo):
    written = "import bot, nofluke\nsuite = nofluke.Suite(agent=bot.answer, trials=1, cases=[{}])"
    case = {"id": "x", "input": "x", "checks": [{"equals": "old"}]}
    repo.commit({"bot.py": "def answer(_): return 'old'", "evals.py": written.format(case)})
    repo.write("bot.py", "def answer(_): return 'new'")

    assert answers(repo, "evals.py") == all_old_then_new()
    assert answers(repo, sys.modules["evals"].suite) == all_old_then_new()
    unnamed = nofluke.Suite(agent=lambda _: "old", cases=[case])
    assert "top level of a file" in repo.refusal(unnamed, against="HEAD")


def test_a_submodule_is_taken_at_the_commit_that_was_pinned(repo):
    library = Repo(repo.folder.parent / "library")
    library.commit({"bot.py": "def answer(_): return 'old'"})
    repo.git("submodule", "add", library.folder, "library")
    repo.commit({"suite.yaml": suite("library/bot.py:answer")})
    Repo(repo.folder / "library").commit({"bot.py": "def answer(_): return 'new'"})

    assert answers(repo) == all_old_then_new()


def test_code_of_another_repository_is_refused_unless_it_is_shared(repo):
    other = Repo(repo.folder.parent / "other")
    other.commit({"brain.py": NEW})
    bot = f"import sys\nsys.path.append('{other.folder}')\nimport brain\ndef answer(_): return brain.WORD"
    repo.commit({"bot.py": bot, "suite.yaml": suite("bot.py:answer")})

    assert "brain.py, which is in another repository" in repo.refusal("suite.yaml", against="HEAD")
    repo.write("suite.yaml", suite("bot.py:answer", checkout={"share": "../other"}))
    assert answers(repo) == [{"x": "new"}] * 2


def test_a_program_that_uses_nothing_of_the_commit_is_refused(repo):
    program = repo.script("../elsewhere/bot", "#!/bin/sh\necho old")
    repo.commit({"suite.yaml": suite({"command": [str(program.resolve())]})})

    assert "the agent used no file of HEAD@" in repo.refusal("suite.yaml", against="HEAD")


@needs_program("node")
def test_a_workspace_link_leads_into_the_commit(repo):
    files = {
        "packages/words/index.js": "exports.word = 'old'",
        "node_modules/say/index.js": "exports.say = console.log",
    }
    files |= {"bot.js": "require('say').say(require('@shop/words').word)", ".gitignore": "node_modules"}
    repo.commit(files | {"suite.yaml": suite({"command": ["node", "bot.js"]})})
    (repo.folder / "node_modules/@shop").mkdir()
    (repo.folder / "node_modules/@shop/words").symlink_to("../../packages/words")
    repo.write("packages/words/index.js", "exports.word = 'new'")

    assert answers(repo) == all_old_then_new()
    assert (repo.folder / "node_modules/say/index.js").exists()


def test_build_output_is_made_again_and_never_borrowed(repo):
    agent = {"command": ["sh", "dist/bot.sh"]}
    repo.commit({"source.sh": "echo old", ".gitignore": "dist", "suite.yaml": suite(agent)})
    repo.write("source.sh", "echo new")
    repo.write("dist/bot.sh", "echo new")

    refusal = repo.refusal("suite.yaml", against="HEAD")
    repo.write(
        "suite.yaml", suite(agent, checkout={"build": ["sh", "-c", "mkdir dist; cp source.sh dist/bot.sh"]})
    )

    assert "its command needs dist/bot.sh" in refusal
    assert "checkout.build" in refusal
    assert answers(repo) == all_old_then_new()


@pytest.mark.parametrize("ignored", ["data", ""], ids=["ignored", "never added"])
def test_an_untracked_file_that_the_agent_reads_must_be_shared_or_omitted(repo, ignored):
    bot = """
        def answer(_):
            try:
                return open("data/index.txt").read()
            except OSError:
                return "I do not know"
    """
    repo.commit({"bot.py": bot, ".gitignore": ignored, "suite.yaml": suite("bot.py:answer")})
    repo.write("data/index.txt", "new")

    assert "needs data/index.txt, which git does not track" in repo.refusal("suite.yaml", against="HEAD")
    repo.write("suite.yaml", suite("bot.py:answer", checkout={"share": "data"}))
    assert answers(repo) == [{"x": "new"}] * 2
    repo.write("suite.yaml", suite("bot.py:answer", checkout={"omit": "data/index.txt"}))
    assert answers(repo) == [{"x": "I do not know"}, {"x": "new"}]


def test_a_tracked_env_file_is_the_commits_and_an_ignored_one_is_shared(repo):
    bot = "import os\ndef answer(_): return os.environ['WORD'] + open('.env.local').read()"
    files = {"bot.py": bot, ".env": "WORD=old", ".env.local": "!", ".gitignore": ".env.local"}
    repo.commit(files | {"suite.yaml": suite("bot.py:answer", checks=[{"equals": "old!"}], trials=8)})
    repo.write(".env", "WORD=new")

    finished = repo.cli("run", "suite.yaml", "--against", "HEAD", "--json")

    assert (finished.code, finished.json["comparison"]["before"]["pass_rate"]) == (1, 1)


def test_todays_fixture_runs_beside_the_earlier_agent(repo):
    bot = """
        import nofluke
        def answer(messages):
            nofluke.current().fixture.append("{}")
            return str(len(messages))
    """
    hooks = "def fresh(case):\n    yield ['{}']\ndef dump(basket): return basket"
    case = {"id": "x", "turns": ["a", "b"], "checks": [{"python": "checks.py:is_filled"}]}
    written = suite("bot.py:answer", fixture="hooks.py:fresh", state="hooks.py:dump", cases=[case], checks=[])
    repo.commit({"bot.py": bot.format("old"), "hooks.py": hooks.format("then"), "suite.yaml": written})
    repo.write("bot.py", bot.format("new"))
    repo.write("hooks.py", hooks.format("today"))
    repo.write("checks.py", "import nofluke\ndef is_filled(_): return len(nofluke.current().fixture) == 3")

    run = nofluke.run("suite.yaml", against="HEAD")

    (before,), (after,) = nofluke.load(run.to_dict()["comparison"]["before"]["run"]).trials, run.trials
    assert (before.status, before.output, before.trace.state) == ("passed", "3", ["today", "old", "old"])
    assert after.trace.state == ["today", "new", "new"]


@pytest.mark.parametrize(
    ("agent", "problem"),
    [
        ({"http": "http://127.0.0.1:9/chat"}, "the agent is a service (http)"),
        ({"recorded": "rows.jsonl"}, "a recorded agent cannot be run"),
        ({"command": [sys.executable, "-I", "-m", "shop"]}, "-I`, with which Python may import today's code"),
        ({"command": ["sh", "bot.sh"]}, "has `env -i`, with which Python may import today's code"),
    ],
)
def test_agents_that_would_be_the_same_on_both_sides_are_refused(repo, agent, problem):
    repo.write("bot.sh", "env -i python3 -m shop")
    repo.commit({"suite.yaml": suite(agent), "rows.jsonl": '{"case": "x", "output": "old"}\n'})

    assert problem in repo.refusal("suite.yaml", against="HEAD")


def test_a_script_that_comes_from_the_cases_files_is_refused(repo):
    cases = [{"input": "x", "files": ["bot.sh"]}]
    repo.commit({"bot.sh": "echo old", "suite.yaml": suite({"command": ["sh", "bot.sh"]}, cases=cases)})
    repo.write("bot.sh", "echo new")

    assert "the command runs bot.sh from those" in repo.refusal("suite.yaml", against="HEAD")


def test_a_local_service_that_runs_todays_code_is_refused(repo):
    server = """
        import socket, words
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        while True:
            with listener.accept()[0] as client:
                client.sendall(words.WORD.encode())
    """
    bot = """
        import socket
        def answer(port):
            with socket.create_connection(("127.0.0.1", int(port))) as server:
                return server.recv(9).decode()
    """
    repo.commit({"server.py": server, "words.py": OLD, "bot.py": bot})
    repo.write("words.py", NEW)

    with subprocess.Popen([sys.executable, "server.py"], stdout=subprocess.PIPE, text=True) as process:
        try:
            refusal = repo.refusal(
                suite("bot.py:answer", [process.stdout.readline().strip()]), against="HEAD"
            )
        finally:
            process.kill()

    assert "which runs today's words.py" in refusal


def test_what_both_sides_have_in_common_is_warned_of(repo):
    bot = "import os\ndef answer(_): return str(os.path.exists('index.db'))"
    files = {"bot.py": bot, "index.db": "", ".gitignore": "*.db", "requirements.txt": "a==1"}
    repo.commit(files | {"suite.yaml": suite("bot.py:answer")})
    repo.write("requirements.txt", "a==2")

    warnings = " ".join(nofluke.run("suite.yaml", against="HEAD").to_dict()["warnings"])

    assert "requirements.txt has changed since HEAD@" in warnings
    assert "bot.py names index.db, which git does not track" in warnings


def test_a_fixture_of_a_command_sets_variables_for_both_sides(repo):
    hooks = "import os\ndef fresh(case):\n    os.environ['ORDER'] = case.input\n    yield {'id': 7}"
    agent = {"command": ["sh", "bot.sh", "$trial.fixture.id"]}
    written = suite(agent, ["a", "b"], fixture="hooks.py:fresh", concurrency=1)
    repo.commit({"bot.sh": "echo old $ORDER $1", "hooks.py": hooks, "suite.yaml": written})
    repo.write("bot.sh", "echo new $ORDER $1")

    finished = repo.cli("run", "suite.yaml", "--against", "HEAD", "--json")

    before = nofluke.load(finished.json["comparison"]["before"]["run"])
    assert [trial.output for trial in before.trials] == ["old a 7", "old b 7"]


def test_a_simulated_user_talks_to_the_earlier_agent_which_can_time_out(repo):
    bot = "import time\ndef answer(said): return time.sleep(600 * (said[0]['content'] == 'slow')) or '{}'"
    user = {"agent": "user.py:reply", "goal": "Say more.", "max_turns": 2}
    written = suite("bot.py:answer", ["quick", "slow"], user=user, timeout=2)
    repo.commit(
        {"bot.py": bot.format("old"), "user.py": "def reply(*_, **__): return 'more'", "suite.yaml": written}
    )
    repo.write("bot.py", "def answer(_): return 'new'")

    assert answers(repo)[0] == {"quick": "old", "slow": "timed out after 2 s"}


@pytest.mark.parametrize(
    "manifests",
    [
        {"package.json": '{"name": "@shop/shop-bot", "bin": "cli.js"}', "template/package.json": "{{name}}"},
        {"cli/package.json": '{"bin": {"shop-bot": "cli.js"}}'},
        {"Cargo.toml": '[package]\nname = "shop-bot"', "src/main.rs": ""},
        {"go.mod": "module example.com/ada/shop-bot/v2\n", "main.go": ""},
        {"cmd/shop-bot/main.go": ""},
    ],
    ids=["npm", "npm with names", "cargo", "go", "go with commands"],
)
def test_an_installed_build_of_the_project_is_refused_unless_it_is_shared(repo, monkeypatch, manifests):
    program = repo.script("../installed/shop-bot", "#!/bin/sh\necho old")
    monkeypatch.setenv("PATH", f"{program.parent.resolve()}:{os.environ['PATH']}")
    agent = {"command": ["sh", "run.sh"]}
    repo.commit(manifests | {"run.sh": "shop-bot || echo old", "suite.yaml": suite(agent)})

    refused = repo.cli("run", "suite.yaml", "--against", "HEAD")
    repo.write("suite.yaml", suite(agent, checkout={"share": str(program)}))

    assert refused.code == 2
    assert "shop-bot, an installed build of this project" in refused.err
    assert answers(repo) == [{"x": "old"}] * 2


@needs_program("node")
def test_a_local_package_that_was_installed_as_a_copy_is_the_commits(repo):
    files = {
        "package.json": '{"dependencies": {"@shop/words": "file:./words"}}',
        "words/index.js": "exports.word = 'old'",
        "bot.js": "console.log(require('@shop/words').word)",
        ".gitignore": "node_modules",
    }
    repo.commit(files | {"suite.yaml": suite({"command": ["node", "bot.js"]})})
    for folder in ("words", "node_modules/@shop/words"):
        repo.write(f"{folder}/index.js", "exports.word = 'new'")

    assert answers(repo) == all_old_then_new()


def test_a_path_from_the_home_folder_leads_into_the_commit(repo, monkeypatch):
    script = """
        case $(cat) in
          tilde) cd ~/shop && cat word.txt;; plain) cat $HOME/shop/word.txt;;
          braces) cat "${HOME}/shop/word.txt";;
        esac
    """
    ways = ["tilde", "plain", "braces"]
    repo.commit(
        {"run.sh": script, "word.txt": "old", "suite.yaml": suite({"command": ["sh", "run.sh"]}, ways)}
    )
    repo.write("word.txt", "new")
    monkeypatch.setenv("HOME", str(repo.folder.parent))

    assert answers(repo) == all_old_then_new(*ways)


def test_a_folder_that_was_a_file_and_a_broken_link_are_no_obstacle(repo, monkeypatch):
    bot = "def answer(_): return '{}'"
    repo.commit({"bot.py": bot.format("old"), "evals": "", "data": "", "work": ""})
    repo.git("rm", "evals", "data", "work")
    written = suite("../bot.py:answer", checkout={"share": "../data/index.txt"}, trials=6)
    repo.commit({"bot.py": bot.format("new"), "evals/s.yaml": written, "data/index.txt": "", "work/a": ""})
    (repo.folder / ".env.local").symlink_to("nowhere")
    monkeypatch.chdir("work")

    assert nofluke.run("../evals/s.yaml", against="HEAD~").verdict == "failed"


def test_a_container_is_refused_if_the_project_builds_an_image_that_is_not_shared(repo, monkeypatch):
    docker = repo.script("../installed/docker", "#!/bin/sh\necho old")
    monkeypatch.setenv("PATH", f"{docker.parent.resolve()}:{os.environ['PATH']}")
    agent = {"command": ["sh", "run.sh"]}
    repo.commit({"run.sh": "docker run shop-bot", "suite.yaml": suite(agent)})
    assert answers(repo) == [{"x": "old"}] * 2

    repo.commit({"deploy/Dockerfile": "FROM scratch"})
    refused = repo.cli("run", "suite.yaml", "--against", "HEAD")
    repo.write("suite.yaml", suite(agent, checkout={"share": "deploy/Dockerfile"}))

    assert refused.code == 2
    assert "an image built from deploy/Dockerfile" in refused.err
    assert answers(repo) == [{"x": "old"}] * 2
