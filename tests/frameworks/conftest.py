"""Real applications, each in a folder of its own, on the project as its wheel installs it."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from tests.harness.waiting import wait_until

HERE = Path(__file__).parent
ROOT = HERE.parents[1]

collect_ignore = ["django_site", "flask_site", "plugin_site"]


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = ["build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run([sys.executable, "-m", *build], check=True, capture_output=True)
    install = ["pip", "install", "--no-deps", "--target", folder / "site", *folder.glob("*.whl")]
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    return folder / "site"


class Project:
    """Commands are the arguments of `python`."""

    def __init__(self, folder, installed, stack):
        self.folder = folder
        self.env = {**os.environ, "PYTHONPATH": str(installed), "PYTHONUNBUFFERED": "1"}
        self._stack = stack

    def copy(self, source):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source, self.folder, dirs_exist_ok=True, ignore=ignore)
        return self

    def run(self, *command, status=0):
        __tracebackhide__ = True
        process = self.start(*command)
        assert process.wait() == status, process.log()
        return process.log()

    def start(self, *command, **options):
        path = self.folder / f"{len(list(self.folder.glob('*.log')))}.log"
        with path.open("w") as log:
            process = subprocess.Popen(
                [sys.executable, *map(str, command)],
                **{"cwd": self.folder, "env": self.env, "stdout": log, "stderr": log, **options},
            )
        process.log = path.read_text
        self._stack.callback(_stop, process)
        return process

    def serve(self, *command):
        """`{fd}` stands for a socket that is listening. Returns a client, with the `process`."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            words = [word.format(fd=listener.fileno()) for word in command]
            process = self.start(*words, pass_fds=[listener.fileno()])
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        # No keep-alive, so that requests spread over the server's processes.
        limits = httpx.Limits(max_keepalive_connections=0)
        client = httpx.Client(base_url=address, timeout=60, limits=limits, trust_env=False)
        client.process = process
        return self._stack.enter_context(client)

    def gunicorn(self, app):
        options = ("--preload", "--workers=2", "--no-control-socket", "--bind=fd://{fd}")
        return self.serve("-m", "gunicorn", *options, app)

    def uvicorn(self, app):
        return self.serve("-m", "uvicorn", "--fd={fd}", "--timeout-graceful-shutdown=2", app)


def logged(process, text, times=1):
    __tracebackhide__ = True
    wait_until(lambda: process.log().count(text) >= times or process.poll() is not None, 40)
    assert process.log().count(text) >= times, process.log()


def _stop(process):
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(15)
    process.kill()
    print(process.args, process.log(), sep="\n")


@pytest.fixture
def project(installed, tmp_path, request):
    if "url" in request.fixturenames:
        request.getfixturevalue("url")  # first, so that it outlasts the processes
    (folder := tmp_path / "project").mkdir()
    with ExitStack() as stack:
        yield Project(folder, installed, stack)
