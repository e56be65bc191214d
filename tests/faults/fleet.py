"""The real processes of one test. Each leads a process group, which ends when the test does."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.harness.waiting import wait_until

#: How long to wait for what must happen, when the machine may be busy with other tests.
PATIENCE = 60
#: Settings under which a silent worker is soon presumed dead, and a busy machine's is not.
QUICK = {"heartbeat_interval": 1, "dead_after": 4}
MODES = ("start", "embedded", "drain")

_ROOT = Path(__file__).parents[2]
_COMMANDS = {
    "start": ("firm_contrib", "queue", "start", "tests.faults.app:queue"),
    "drain": ("firm_contrib", "queue", "drain", "tests.faults.app:queue"),
    "embedded": ("tests.faults.app", "embedded"),
    "produce": ("tests.faults.app", "produce"),
    "preload": ("tests.faults.preloader",),
}


def eventually(predicate):
    __tracebackhide__ = True
    return wait_until(predicate, PATIENCE)


def end_with(tests):
    """For a child. No fixture is left to end its process group once the tests are killed."""

    def watch():
        while psutil.pid_exists(tests):
            time.sleep(1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def status_of(pid):
    try:
        return psutil.Process(pid).status()
    except psutil.NoSuchProcess:
        return psutil.STATUS_DEAD


def is_alive(pid):
    return status_of(pid) not in (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE)


class Process:
    def __init__(self, command, env, directory, log):
        self._log = log
        self._emptied = False
        with log.open("wb") as output:
            self._popen = subprocess.Popen(
                command,
                env=env,
                cwd=directory,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.pid = self._popen.pid

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def complaints(self):
        """The lines of the log that tell of trouble."""
        return re.findall(r"^.*(?: ERROR | WARNING |Traceback|Fatal).*$", self.log, re.MULTILINE)

    @property
    def is_running(self):
        return self._popen.poll() is None

    def tree(self):
        """The ids of this process and of all that it has started, orphans too, that still live."""
        found = []
        for pid in psutil.pids():
            with suppress(ProcessLookupError):
                if os.getsid(pid) == self.pid and is_alive(pid):
                    found.append(pid)
        return found

    def send(self, number):
        self._popen.send_signal(number)

    def send_to_group(self, number):
        os.killpg(self.pid, number)

    def wait(self, timeout=PATIENCE):
        return self._popen.wait(timeout)

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.send(signal.SIGTERM)
        return self.wait()

    def kill_tree(self):
        # Once the group is empty its id is free, and may come to be a stranger's.
        if not self._emptied and self.tree():
            with suppress(ProcessLookupError):
                self.send_to_group(signal.SIGKILL)
        self.wait()
        eventually(lambda: not self.tree())
        self._emptied = True


class Fleet:
    def __init__(self, directory, url):
        self.url = url
        self._directory = directory
        self._processes = []

    def start(self, mode="start", *args, url=None, app=None, env=None, **settings):
        """`settings` become FIRM_QUEUE_* variables, and the entries of `app` become APP_* ones."""
        env = dict(env or os.environ)
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(_ROOT)]))
        app = {"url": url or self.url, "tests": os.getpid(), **(app or {})}
        for prefix, values in (("APP_", app), ("FIRM_QUEUE_", settings)):
            env |= {prefix + name.upper(): str(value) for name, value in values.items() if value}
        command = [sys.executable, "-m", *_COMMANDS[mode], *map(str, args)]
        log = self._directory / f"{len(self._processes)}-{mode}.log"
        self._processes.append(Process(command, env, self._directory, log))
        return self._processes[-1]

    @property
    def log(self):
        return "".join(process.log for process in self._processes)

    @property
    def complaints(self):
        return [line for process in self._processes for line in process.complaints]

    def close(self):
        for process in self._processes:
            process.kill_tree()
            print(f"--- process {process.pid}\n{process.log[-6000:]}")  # shown if the test failed
