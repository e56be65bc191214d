"""Fixtures that run a test on every kind of database.

A test that uses `kind`, directly or through `url`, runs once for each kind. `--db` and the `only`
marker narrow that. Each test process starts its own servers, when a test first needs them.
"""

import os
import random
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial

import pytest
from hypothesis import HealthCheck, settings
from sqlalchemy import create_engine

from firm_core.dialects.libpq import LibpqCursor
from firm_core.transactions import Cursor
from tests.harness import programs
from tests.harness.clocks import shifted_clock
from tests.harness.databases import Databases
from tests.harness.pgbouncer import pooled
from tests.harness.proxy import Proxy
from tests.harness.servers import RECIPES, Server

KINDS = ("sqlite", *RECIPES)
ALIKE = ("mariadb", "mysql")
KINDS_OF_FIXTURE = {"own_server": set(RECIPES), "proxy": set(RECIPES), "pgbouncer": {"postgresql"}}
MISSING = "Not installed: "

settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


def pytest_addoption(parser):
    everything = ",".join(KINDS)
    parser.addoption("--db", default=everything, help=f"kinds to test on (default: {everything})")
    parser.addoption(
        "--share", metavar="SEED", help="run each test on MariaDB or MySQL, as this text decides"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "only(*kinds): run on these kinds of database only")
    config.addinivalue_line("markers", "slow: takes long, so CI runs it on one SQLAlchemy only")
    _chosen_kinds(config)


def pytest_generate_tests(metafunc):
    # Without a kind, a test marked `only` would escape --db.
    if metafunc.definition.get_closest_marker("only") and "kind" not in metafunc.fixturenames:
        metafunc.fixturenames.append("kind")
        metafunc.parametrize("kind", KINDS, indirect=True)


def pytest_collection_modifyitems(config, items):
    chosen, seed = _chosen_kinds(config), config.getoption("--share")
    kept, dropped = [], []
    for item in items:
        kind = item.callspec.params.get("kind") if hasattr(item, "callspec") else None
        kinds = chosen & _suitable_kinds(item)
        if seed and kinds.issuperset(ALIKE):
            kinds.remove(random.Random(seed + item.nodeid.partition("[")[0]).choice(ALIKE))
        (dropped if kind in KINDS and kind not in kinds else kept).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


def pytest_terminal_summary(terminalreporter):
    # Read from the reports because, under xdist, other processes did the skipping.
    reasons = [report.longrepr[2] for report in terminalreporter.stats.get("skipped", [])]
    if missing := sorted({reason.partition(MISSING)[2] for reason in reasons if MISSING in reason}):
        terminalreporter.section("not installed, so not tested", yellow=True)
        for line in missing:
            terminalreporter.line(line)


def _chosen_kinds(config):
    return _checked([kind.strip() for kind in config.getoption("--db").split(",")], "--db")


def _suitable_kinds(item):
    marked = [_checked(marker.args, item.nodeid) for marker in item.iter_markers("only")]
    implied = [kinds for name, kinds in KINDS_OF_FIXTURE.items() if name in item.fixturenames]
    return set(KINDS).intersection(*marked, *implied)


def _checked(kinds, where):
    if not kinds or not set(kinds) <= set(KINDS):
        raise pytest.UsageError(f"{where}: choose from {', '.join(KINDS)}, not {list(kinds)}.")
    return set(kinds)


@contextmanager
def _skip_if_missing():
    try:
        yield
    except programs.MissingProgram as missing:
        if os.environ.get("CI", "").lower() in ("true", "1"):
            raise pytest.fail.Exception(f"{MISSING}{missing}", pytrace=False) from None
        pytest.skip(f"{MISSING}{missing}")


def _given_url(kind):
    return os.environ.get(f"TEST_{kind.upper()}_URL")


@pytest.fixture(autouse=True)
def _no_settings_from_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith("FIRM_") or name == "DATABASE_URL":
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def _shared_server():
    with ExitStack() as stack:

        @cache
        def of_kind(kind):
            if given := _given_url(kind):
                return Databases(kind, given)
            return stack.enter_context(Server(kind))

        yield of_kind


@pytest.fixture
def _new_database(kind, _shared_server, tmp_path):
    with ExitStack() as stack:

        def create(file_name):
            if kind == "sqlite":
                return f"sqlite:///{tmp_path / file_name}"
            server = _shared_server(kind)
            url = server.create_database()
            stack.callback(server.drop_database, url)
            return url

        yield create


@pytest.fixture(params=KINDS)
def kind(request):
    """The kind of database: "sqlite", "postgresql", "mariadb" or "mysql"."""
    if request.param in RECIPES and not _given_url(request.param):
        with _skip_if_missing():
            RECIPES[request.param]()
    return request.param


@pytest.fixture
def url(_new_database):
    """The URL of an empty database, with an explicit driver."""
    return _new_database("test.db")


@pytest.fixture
def other_url(_new_database):
    """A second empty database, on the same server as `url`."""
    return _new_database("other.db")


@pytest.fixture
def engine(url):
    """An engine on `url` with SQLAlchemy's defaults, as an application would build it."""
    engine = create_engine(url)
    yield engine
    engine.dispose()


@pytest.fixture
def own_server(kind):
    """A running Server that this test may stop. `create_database()` gives a URL on it."""
    with _skip_if_missing():
        server = Server(kind)
    with server:
        yield server


@pytest.fixture
def proxy():
    """`proxy(url)` gives a Proxy in front of that database."""
    with ExitStack() as stack:
        yield lambda url: stack.enter_context(closing(Proxy(url)))


@pytest.fixture
def pgbouncer():
    """`pgbouncer(url)` gives the URL of that database through PgBouncer in transaction mode."""
    with _skip_if_missing():
        program = programs.require("pgbouncer", package="pgbouncer")
    with ExitStack() as stack:
        yield lambda url: stack.enter_context(pooled(program, url))


@pytest.fixture
def chromium():
    with _skip_if_missing():
        return programs.require("chromium", package="chromium")


@pytest.fixture
def faketime(tmp_path_factory):
    """`faketime(seconds, env=os.environ)` gives the environment for a child with a wrong clock."""
    with _skip_if_missing():
        program = programs.require("faketime", package="faketime")
    return partial(shifted_clock, program, tmp_path_factory.mktemp("faketime"))


@pytest.fixture
def statements(monkeypatch):
    """Every statement that has parameters, as it goes to the real database."""
    seen = []

    def record(kind, method):
        def recording(self, *arguments):
            before = len(seen)
            result = method(self, *arguments)
            if len(seen) == before:  # a look-up may go through `execute`
                sql = arguments[0]
                seen.append(sql if isinstance(sql, str) else sql.compiled(self.driver).sql)
            return result

        monkeypatch.setattr(kind, method.__name__, recording)

    for kind in (Cursor, LibpqCursor):
        record(kind, kind.execute)
        record(kind, kind.look_up)
    return seen


@pytest.fixture
def errors():
    """What `on_error` has heard. A test that expects something takes it out of here."""
    heard = []
    yield heard
    assert heard == []


@pytest.fixture
def sql(engine):
    """Runs a statement behind firm's back."""

    def run(statement):
        with engine.begin() as conn:
            result = conn.execute(statement)
            return result.all() if result.returns_rows else None

    return run


@pytest.fixture
def python(tmp_path):
    """`python(program, env)` starts it in the test's directory, with pipes, until the test ends."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with ExitStack() as stack:

        def start(program, env):
            command = [sys.executable, "-c", program]
            process = subprocess.Popen(command, env=env, cwd=tmp_path, text=True, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start
