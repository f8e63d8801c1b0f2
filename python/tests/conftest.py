"""A pool of real daemons on loopback: a submitter with no slots, and the workers a and b with one each.

The tests' own environment is too large to send each time, so the workers share it, and SHARED has calls use that.
Scripts run in a bare environment, which does travel.
"""

import contextlib
import os
import pathlib
import subprocess
import sys
import tempfile
import textwrap

import pytest

import moyai

PACKAGE = pathlib.Path(__file__).parent.parent
BIN = pathlib.Path(os.environ.get("MOYAI_BIN") or PACKAGE.parent / "bin" / "test").absolute()
SHARED = {"software": [], "uses": ["tools"]}


class Peers:
    def __init__(self, folder, stack):
        self.folder, self._stack, self.daemons = pathlib.Path(folder), stack, {}

    def run(self, peer, *argv):
        env = os.environ | {"MOYAI_HOME": str(self.folder / peer)}
        return subprocess.run(argv, env=env, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout

    def start(self, peer, *flags):
        env = os.environ | {"MOYAI_HOME": str(self.folder / peer)}
        with open(self.folder / f"{peer}.log", "w") as log:
            daemon = subprocess.Popen(["peer", "run", "--name", peer, "--when", "always", *flags], env=env, stderr=log)
        self.daemons[peer] = self._stack.enter_context(daemon)
        self._stack.callback(daemon.terminate)
        self.run(peer, "peer", "status")


@contextlib.contextmanager
def peers():
    # pytest's own folders have paths that are too long for a socket.
    with (
        tempfile.TemporaryDirectory(prefix="moyai", ignore_cleanup_errors=True) as folder,
        contextlib.ExitStack() as stack,
    ):
        yield Peers(folder, stack)


@pytest.fixture(scope="session")
def commands():
    assert (BIN / "peer").exists(), "run `go test ./python`, or set MOYAI_BIN to a folder with peer and submit"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(BIN), prepend=os.pathsep)
        patch.setenv("MOYAI_LISTEN", "/ip4/127.0.0.1/tcp/0")
        patch.setenv("MOYAI_KEEP_PRIORITY", "1")
        yield


@pytest.fixture(scope="session")
def network(commands):
    with peers() as started, pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOYAI_HOME", str(started.folder / "me"))
        started.start("me", "--slots", "0")
        for worker in "ab":
            started.run(worker, "peer", "join", started.run("me", "peer", "invite").strip())
            started.start(worker, "--slots", "1", "--share", f"tools={sys.prefix}")
        for worker in "ab":  # each is known to the submitter before a test counts on it
            with moyai.Executor(where={"name": worker}, **SHARED) as pool:
                pool.submit(int).result()
        yield started


@pytest.fixture
def others(commands, monkeypatch):
    """A home with no daemon, and a place for more."""
    with peers() as started:
        monkeypatch.setenv("MOYAI_HOME", str(started.folder / "me"))
        yield started


@pytest.fixture(scope="module")
def pool(network):
    with moyai.Executor(**SHARED) as executor:
        yield executor
        executor._session.cancel_all()  # what a failed test has left


class Project:
    """A user's folder, with scripts that find this package through PYTHONPATH."""

    def __init__(self, folder, python):
        self.folder, self.python = folder, python

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def start(self, script, python=None, path=PACKAGE):
        self.write("script.py", script)
        return subprocess.Popen(
            [python or self.python, "-B", "script.py"],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def finish(self, process):
        try:
            return process.communicate(timeout=180)
        finally:
            process.kill()

    def run(self, script, **options):
        process = self.start(script, **options)
        stdout, stderr = self.finish(process)
        assert process.returncode == 0, stdout + stderr
        assert all(line.startswith("moyai: ") for line in stderr.splitlines()), stderr
        return stdout


@pytest.fixture(scope="session")
def bare_python():
    return subprocess.check_output([PACKAGE / "tools", "bare"], text=True).strip() + "/bin/python"


@pytest.fixture
def project(tmp_path, bare_python):
    folder = tmp_path / "my project"
    folder.mkdir()
    return Project(folder, bare_python)
