"""`--reload` passes `--database-url` on to the supervisor that it starts."""

import signal

import pytest

from tests.frameworks.conftest import logged

pytestmark = [pytest.mark.slow, pytest.mark.only("sqlite")]

START = ("-m", "firm_contrib", "queue", "start", "jobs:queue", "--reload", "--database-url")


def test_the_url_is_refused_while_the_code_names_a_database_and_used_after(project, url, other_url):
    jobs = project.folder / "jobs.py"
    jobs.write_text(f"from firm_queue import Queue\nqueue = Queue({other_url!r})")
    worker = project.start(*START, url)
    logged(worker, "Leave out --database-url")

    jobs.write_text("from firm_queue import Queue\nqueue = Queue()")
    logged(worker, f"{url.removeprefix('sqlite:')} (from FIRM_DATABASE_URL)")
    worker.send_signal(signal.SIGINT)
    assert worker.wait(30) == 0


def test_an_empty_url_ends_it_since_no_edit_could_help(project):
    worker = project.start(*START, "")
    assert worker.wait(30) == 1
    assert "--database-url is empty" in worker.log()
