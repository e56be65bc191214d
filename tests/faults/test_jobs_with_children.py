"""Jobs that start processes of their own, under `firm queue start`."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.faults.fleet import PATIENCE, Process, eventually

pytestmark = pytest.mark.only("sqlite")

APP = """
import multiprocessing, os, subprocess, sys, time
from firm_queue import Queue

queue = Queue({url!r})

@queue.job(name="note")
def note(number):
    with open("notes", "a") as notes:
        print(number, file=notes)

@queue.job(name="fork")
def fork():
    if (pid := os.fork()) == 0:
        sys.exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7

@queue.job(name="terminate")
def terminate():
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
    child.start()
    time.sleep(0.2)
    child.terminate()
    child.join()

@queue.job(name="shell")
def shell():
    subprocess.run("touch began; until [ -e go ]; do sleep 0.05; done", shell=True, check=True)
"""


@pytest.fixture
def started(url, tmp_path):
    (tmp_path / "parents.py").write_text(APP.format(url=url))

    @contextmanager
    def start(*flags):
        command = [sys.executable, "-m", "firm_contrib", "queue", "start", "parents", *flags]
        process = Process(command, None, tmp_path, tmp_path / "log")
        try:
            yield process
        finally:
            process.kill_tree()

    return start


def test_a_forked_child_that_exits_does_not_go_on_as_a_worker(queue, started, tmp_path):
    note, fork = queue.by_name("note"), queue.by_name("fork")
    queue.enqueue_many(fork.prepare() if n == 150 else note.prepare(n) for n in range(300))

    with started("--threads", "1"):
        eventually(lambda: queue.counts()["finished"] == 300)

    assert len((tmp_path / "notes").read_text().split()) == 299


def test_a_job_can_terminate_a_process_that_it_has_forked(queue, started):
    job = queue.by_name("terminate").enqueue()

    with started():
        assert eventually(lambda: queue.get(job).state == "finished")


def test_ctrl_c_lets_a_jobs_program_end_within_the_grace(queue, started, tmp_path):
    job = queue.by_name("shell").enqueue()

    with started() as supervisor:
        eventually((tmp_path / "began").exists)
        supervisor.send_to_group(signal.SIGINT)
        eventually(lambda: "is stopping" in supervisor.log)
        (tmp_path / "go").touch()
        assert supervisor.wait() == 0

    assert queue.get(job).state == "finished"


def test_a_script_and_its_worker_agree_on_its_jobs_names(queue, url, tmp_path):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/tasks.py").write_text(
        f"from firm_queue import Queue\nqueue = Queue({url!r})\n"
        "@queue.job\ndef greet(): pass\n"
        "if __name__ == '__main__': greet.enqueue()\n"
    )

    for arguments in ([], ["-m", "firm_contrib", "queue", "drain"]):
        command = [sys.executable, *arguments, "scripts/tasks.py"]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=PATIENCE)

    assert [(job.name, job.state) for job in queue.jobs()] == [("tasks.greet", "finished")]
