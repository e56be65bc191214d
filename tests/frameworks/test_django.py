import json
import re
import signal

import pytest
import sqlalchemy as sa
from websockets.sync.client import connect

from firm_audit import AuditLog
from firm_queue import Queue
from tests.frameworks.conftest import HERE, logged
from tests.harness.django import database_setting
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.slow

USERS = """
from django.contrib.auth.models import User
User.objects.create_user("ann", password="secret", is_staff=True)
User.objects.create_user("bob", password="secret")
"""


@pytest.fixture
def site(project, url):
    def configure(database=None, **settings):
        databases = {"default": database_setting(url) | (database or {})}
        project.env["SITE_SETTINGS"] = json.dumps({"DATABASES": databases, **settings})

    project.configure = configure
    project.manage = lambda *words, **options: project.run("manage.py", *words, **options)
    project.shell = lambda code: project.manage("shell", "-v0", "-c", code)
    configure()
    return project.copy(HERE / "django_site")


def our_tables(engine):
    return {name for name in sa.inspect(engine).get_table_names() if name.startswith("firm_")}


def sign_in(client, name):
    page = client.get("/ops/firm/", follow_redirects=True)
    assert page.url.path == "/admin/login/"
    form = {
        "username": name,
        "password": "secret",
        "csrfmiddlewaretoken": client.cookies["csrftoken"],
    }
    return client.post(page.url, data=form, follow_redirects=True)


def value_of(client, reply):
    return wait_until(lambda: client.get(f"/result/{reply.json()['id']}").json()["value"], 40)


def test_the_backends_keep_their_contracts_in_djangos_own_test_runner(site, engine, kind):
    if kind in ("mariadb", "mysql"):  # where our account may create only such names
        site.configure({"TEST": {"NAME": f"{engine.url.database}_django"}})
    assert re.search(r"Ran \d\d+ tests.*\n\nOK", site.manage("test", "--noinput"))
    assert our_tables(engine) == set()


@pytest.mark.only("sqlite", "postgresql")
def test_tests_run_in_parallel_and_under_pytest_django(site, engine):
    site.manage("test", "--noinput", "--parallel=2", "shop.tests.test_transactions")
    options = ("--ds=config.settings", "--no-migrations", "--rootdir=.", "with_pytest.py")
    assert "5 passed" in site.run("-m", "pytest", *options, "-k", "not async")
    assert "1 passed" in site.run("-m", "pytest", *options, "-k", "async")
    assert our_tables(engine) == set()


def test_migrate_makes_the_tables_and_takes_them_back(site, engine, url):
    site.manage("migrate", "firm")
    made = our_tables(engine)
    assert "No changes" in site.manage("makemigrations", "--check")
    site.manage("firm", "migrate", "--check", "--settings", "config.settings")
    site.manage("migrate", "firm", "zero")
    assert our_tables(engine) == set()
    site.manage("migrate", "firm")
    assert our_tables(engine) == made
    assert Queue(url).migrate() == []


@pytest.mark.parametrize("server", ["gunicorn", "uvicorn"])
def test_a_request_a_worker_and_the_dashboard(site, url, server, installed):
    site.configure({"ATOMIC_REQUESTS": server == "gunicorn"})
    site.manage("migrate")
    site.shell(USERS)
    client = getattr(site, server)("config.servers:" + ("wsgi" if server == "gunicorn" else "asgi"))
    worker = site.start("manage.py", "firm_worker", "--threads", "2")

    visits = [client.get("/visits").json() for _ in range(20)]
    assert [visit["count"] for visit in visits] == [*range(1, 21)]
    assert visits[0]["at"].startswith(str(installed))

    assert client.get("/ops/firm/static/app.css").status_code == 302
    page = sign_in(client, "ann")
    assert (page.status_code, page.url.path) == (200, "/ops/firm/")
    assert client.get(re.search(r'href="(\S+\.css\S*)"', page.text)[1]).status_code == 200
    client.get("/order/refused")
    assert value_of(client, client.get("/order/teapot")) == "teapot"

    form = {"csrf": re.search(r'name="csrf" value="(.*?)"', client.get("/ops/firm/queues").text)[1]}
    action = {"queue": "default", "action": "pause"}
    assert client.post("/ops/firm/queues", data=action).status_code == 403
    assert client.post("/ops/firm/queues", data=form | action).status_code == 303

    queue, audit = Queue(url), AuditLog(url)
    assert [(job.name, job.state) for job in queue.jobs()] == [("shop.tasks.ship", "finished")]
    assert [one.name for one in queue.queues() if one.paused] == ["default"]
    events = [(event.action, str(event.actor)) for event in audit.history(limit=3)]
    assert events[1:] == [("order.updated", "None"), ("order.created", "User:1")]
    assert "ann" in events[0][1]
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(30) == 0
    assert "Traceback" not in worker.log() + client.process.log()


def test_a_socket_hears_what_another_server_commits(site):
    site.manage("migrate")
    sockets, pages = site.uvicorn("config.servers:asgi"), site.gunicorn("config.servers:wsgi")
    with connect(
        str(sockets.base_url.copy_with(scheme="ws")), open_timeout=60, proxy=None
    ) as socket:
        for name in ("first", "refused", "second"):
            pages.get(f"/order/{name}")
        assert [json.loads(socket.recv(20)) for _ in range(2)] == ["first", "second"]


def test_a_worker_outlives_a_broken_connection_and_a_task_that_hangs(site):
    site.configure({"CONN_MAX_AGE": None})
    site.manage("migrate")
    worker = site.start("manage.py", "firm_worker", "--threads", "1")
    output = site.shell("""
from firm_contrib.django import queue
from shop import tasks
from shop.models import Order
order = Order.objects.create(name="teapot")
tasks.break_connection.enqueue()
results = [tasks.ship.enqueue(order.pk), tasks.count_orders.enqueue(), tasks.hang.enqueue()]
results.append(tasks.elsewhere.using(backend="default").enqueue())
for result in results:
    try:
        print(queue.result(result.id, timeout=60))
    except Exception:
        result.refresh()
        print(result.status, result.errors[0].exception_class.__name__)
""")
    assert output.splitlines() == ["teapot", "1", "FAILED JobTimedOut", "moved"]
    assert "runs on a thread" not in worker.log()


@pytest.mark.only("postgresql")
def test_an_async_job_that_ends_leaves_the_connection_of_the_others_open(site):
    site.manage("migrate")
    output = site.shell("""
from firm_contrib.django import queue
from shop import models, tasks
models.Order.objects.bulk_create(models.Order() for _ in range(8))
slow = [tasks.iterate.enqueue() for _ in range(6)]
quick = [tasks.count_orders.enqueue() for _ in range(20)]
queue.drain()
print(queue.counts()["finished"])
""")
    assert output == "26\n"


@pytest.mark.only("sqlite")
def test_the_dashboard_is_for_staff_and_may_ask_for_a_permission(site):
    site.configure(FIRM={"DASHBOARD": {"permission": "shop.view_order"}}, ALLOWED_HOSTS=["*"])
    site.manage("migrate")
    output = site.shell(f"""{USERS}
from django.contrib.auth.models import Permission
from django.test import Client
for _ in range(2):
    for user in User.objects.order_by("pk"):
        (client := Client()).force_login(user)
        print("status", client.get("/ops/firm/").status_code)
        user.user_permissions.add(Permission.objects.get(codename="view_order"))
""")
    assert re.findall(r"^status (\d+)", output, re.M) == ["403", "403", "200", "403"]


def test_a_package_can_have_a_database_of_its_own(site, url, other_url, engine):
    databases = {"default": database_setting(url), "jobs": database_setting(other_url)}
    site.configure(DATABASES=databases, FIRM={"QUEUE": {"database": "jobs"}})
    site.manage("migrate", "firm")
    site.manage("migrate", "firm", "--database", "jobs")
    site.manage("firm", "queue", "enqueue", "shop.tasks.echo")
    assert "Ran 1 job" in site.manage("firm", "queue", "drain")
    assert Queue(other_url).counts()["finished"] == 1
    assert {name.split("_")[1] for name in our_tables(engine)} == {"cache", "channel", "audit"}


@pytest.mark.only("postgresql")
def test_options_reach_the_driver(site, sql):
    sql(sa.text("CREATE SCHEMA shop"))
    options = {"options": "-c search_path=shop", "server_side_binding": True, "sslmode": "disable"}
    site.configure({"OPTIONS": options})
    site.manage("migrate", "firm")
    site.shell("from shop.tasks import echo; echo.enqueue()")
    assert sql(sa.text("SELECT count(*) FROM shop.firm_queue_jobs")) == [(1,)]


@pytest.mark.only("sqlite")
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"FIRM": {"QUEU": {}}}, "Did you mean 'QUEUE'"),
        ({"FIRM": {"QUEUE": {"thread": 2}}}, "Did you mean 'threads'"),
        ({"FIRM": {"DATABASE": "defualt"}}, "Did you mean 'default'"),
        ({"FIRM": {"DATABASE": "postgres://me:hunter2@host/shop"}}, "by its alias"),
        ({"FIRM": {"IMPORTS": "shop.tasks"}}, "must be a list"),
    ],
)
def test_a_mistake_in_the_settings_is_named(site, settings, message):
    site.configure(**settings)
    assert message in (output := site.manage("check", status=1))
    assert "hunter2" not in output


@pytest.mark.only("sqlite")
def test_a_flag_reaches_the_supervisor(site):
    site.manage("migrate", "firm")
    logged(site.start("manage.py", "firm_worker", "--processes", "2"), "serves", times=2)


@pytest.mark.only("sqlite")
def test_a_worker_restarts_at_an_edit_and_survives_a_broken_one(site):
    site.manage("migrate", "firm")
    worker = site.start("manage.py", "firm_worker", "--reload")
    logged(worker, "serves")
    jobs = site.folder / "shop" / "jobs.py"
    jobs.write_text("def broken(")
    logged(worker, "It restarts at the next edit")
    jobs.write_text("from firm_contrib.django import queue\n@queue.job\ndef new(): print('it ran')")
    site.manage("firm", "queue", "enqueue", "shop.jobs.new")
    logged(worker, "it ran\n")
    worker.send_signal(signal.SIGINT)
    assert worker.wait(30) == 0
    assert json.loads(site.manage("firm", "queue", "workers", "--json")) == []
