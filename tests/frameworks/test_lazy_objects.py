"""An application may import its objects lazily, as `firm_contrib.django` does."""

from contextlib import closing

import pytest

from firm_queue import Queue

pytestmark = [pytest.mark.slow, pytest.mark.only("sqlite")]


def test_a_command_finds_a_lazy_object_beside_an_import_that_is_missing(project, url):
    (project.folder / "jobs.py").write_text(f"from firm_queue import Queue\nqueue = Queue({url!r})")
    (project.folder / "shop.py").write_text(
        "lazy import not_installed\nlazy from jobs import queue"
    )
    with closing(Queue(url)) as queue:
        job = queue.by_name("send").enqueue()

    assert job.id in project.run("-m", "firm_contrib", "queue", "show", job.id, "--app", "shop")
