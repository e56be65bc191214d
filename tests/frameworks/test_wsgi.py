"""A client that goes away in the middle of a form."""

import io
import threading
from contextlib import closing
from wsgiref.util import setup_testing_defaults

import pytest
from flask import Flask

from firm_contrib.flask import Firm
from firm_dashboard import Dashboard
from firm_queue import Queue

pytestmark = pytest.mark.only("sqlite")

FORM = b"csrf=" + b"t" * 43 + b"&action=pause&queue=mail-bulk"


def alone(queue):
    return Dashboard(queue, auth=lambda request: "ann").wsgi, "/queues"


def in_flask(queue):
    app = Flask(__name__)
    Firm(queue, app=app).mount_dashboard(app, auth=lambda: "ann")
    return app, "/firm/queues"


def post(application, path, form):
    environ = {
        "REQUEST_METHOD": "POST",
        "SCRIPT_NAME": "",
        "PATH_INFO": path,
        "QUERY_STRING": "",
        "CONTENT_TYPE": "application/x-www-form-urlencoded",
        "CONTENT_LENGTH": str(len(FORM)),
        "HTTP_COOKIE": "firm_csrf=" + "t" * 43,
        "wsgi.input": io.BytesIO(form),
    }
    setup_testing_defaults(environ)
    statuses = []

    def serve():
        list(application(environ, lambda status, *rest: statuses.append(int(status[:3]))))

    (thread := threading.Thread(target=serve, daemon=True)).start()
    thread.join(10)
    assert not thread.is_alive()
    return statuses[0]


@pytest.mark.parametrize("mount", [alone, in_flask])
def test_a_form_that_is_cut_short_holds_no_thread(mount, url):
    with closing(Queue(url)) as queue:
        target = mount(queue)
        assert post(*target, FORM[:20]) == 400
        assert post(*target, FORM) == 303
        assert [one.name for one in queue.queues() if one.paused] == ["mail-bulk"]


@pytest.mark.parametrize("mount", [alone, in_flask])
def test_the_part_that_came_is_not_acted_on(mount, url):
    with closing(Queue(url)) as queue:
        assert post(*mount(queue), FORM.removesuffix(b"-bulk")) == 400
        assert [one.name for one in queue.queues() if one.paused] == []
