"""What a pasted URL means. The hosts are made up, so no test here connects to a server."""

import pickle
import subprocess
import sys
import traceback
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import URL, NullPool, event, make_url
from sqlalchemy.exc import ArgumentError

from firm_core.errors import ConfigurationError, MissingExtra, UnknownOption
from firm_core.urls import locate, open_engine, shown

ADDRESS = "app:hunter2@db.invalid/shop"
POSTGRES = f"postgresql://{ADDRESS}"
MYSQL = f"mysql://{ADDRESS}"


@pytest.fixture(autouse=True)
def _no_tls_mode_from_environment(monkeypatch):
    monkeypatch.delenv("PGSSLMODE", raising=False)


def everything_said(error):
    """The messages of an error and of all that it chains, suppressed or not."""
    if error is None:
        return ""
    said = "".join(traceback.format_exception_only(error)) + repr(error)
    return said + everything_said(error.__cause__) + everything_said(error.__context__)


def driver_arguments(url):
    """What the driver would be called with. The call itself is never made."""
    engine, seen = open_engine(locate(url)), {}

    @event.listens_for(engine, "do_connect")
    def stop(dialect, record, args, kwargs):
        raise InterruptedError(seen.update(kwargs))

    with pytest.raises(InterruptedError):
        engine.pool.connect()
    return seen


def test_code_wins_over_firms_variable_which_wins_over_the_hosts(monkeypatch):
    assert (locate(None).source, locate(None).url.database) == (
        "default",
        str(Path.cwd() / "firm.db"),
    )
    monkeypatch.setenv("DATABASE_URL", MYSQL)
    assert (locate(None).source, locate(None).url) == ("DATABASE_URL", locate(MYSQL).url)
    monkeypatch.setenv("FIRM_DATABASE_URL", POSTGRES)
    assert (locate(None).source, locate(None).url) == ("FIRM_DATABASE_URL", locate(POSTGRES).url)
    assert (locate(MYSQL).source, locate(MYSQL).url.drivername) == ("code", "mysql+pymysql")


@pytest.mark.parametrize("empty", ["", " \n", '""'])
def test_an_empty_variable_is_unset_but_an_empty_argument_is_an_error(monkeypatch, empty):
    monkeypatch.setenv("FIRM_DATABASE_URL", empty)
    monkeypatch.setenv("DATABASE_URL", MYSQL)
    assert locate(None).source == "DATABASE_URL"
    with pytest.raises(ConfigurationError, match="from code: it is empty"):
        locate(empty)


SPELLINGS = {
    POSTGRES: [
        *(f"{scheme}://{ADDRESS}" for scheme in ("postgres", "postgis", "PostgreSQL")),
        *(f"postgresql+{driver}://{ADDRESS}" for driver in ("asyncpg", "psycopg_async")),
        f" {POSTGRES}\r\n",
        f'"{POSTGRES}"',
        f"'{POSTGRES}'\n",
        f"{POSTGRES}/",
        f"{POSTGRES}?schema=public&connection_limit=1&pool_timeout=20",
        f"{POSTGRES}?encoding=unicode&pool=5&reconnect=true",
        f"{POSTGRES}?pgbouncer=false&supa=base-pooler.x",
        "jdbc:postgresql://db.invalid/shop?user=app&password=hunter2",
    ],
    MYSQL: [
        *(f"{scheme}://{ADDRESS}" for scheme in ("mysql2", "trilogy", "mariadb", "jdbc:mysql")),
        *(f"mysql+{driver}://{ADDRESS}" for driver in ("aiomysql", "asyncmy", "pymysql")),
        f"mariadb+pymysql://{ADDRESS}",
        f"{MYSQL}?reconnect=true&encoding=utf8&pool=5",
        f"{MYSQL}?charset=latin1",
        f"{MYSQL}?useUnicode=true&characterEncoding=UTF-8&serverTimezone=UTC",
    ],
    "sqlite:///data/app.db": [
        "sqlite3:///data/app.db",
        "SQLite+aiosqlite:///./data/app.db\n",
        "sqlite3:data/app.db?pool=5",
        "jdbc:sqlite:data/app.db",
        "sqlite:///file:data/app.db?uri=true&mode=rwc",
        "sqlite:///data/app.db?check_same_thread=true",
        Path("data/app.db"),
    ],
    "sqlite:////data/app.db": ["sqlite:/data/app.db", "sqlite:///file:///data/app.db?uri=true"],
    "postgresql:///shop?host=/run/pg": ["postgres://%2Frun%2Fpg/shop"],
    "mysql://app@/shop?unix_socket=/run/my.sock": [
        "mysql2://app@db.invalid/shop?socket=/run/my.sock",
        "mysql://app@%2Frun%2Fmy.sock/shop",
    ],
    "postgresql://a.invalid:1,b.invalid/shop": [
        "postgresql:///shop?host=a.invalid:1&host=b.invalid:5432",
        "postgresql:///shop?host=a.invalid,b.invalid&port=1,5432",
    ],
}


@pytest.mark.parametrize(
    ("clean", "pasted"), [(clean, one) for clean, many in SPELLINGS.items() for one in many]
)
def test_a_pasted_url_means_the_same_as_a_clean_one(clean, pasted):
    assert locate(pasted) == locate(clean)


@pytest.mark.parametrize(
    "url", [*SPELLINGS, f"{MYSQL}?ssl_ca=ca.pem", f"{POSTGRES}?schema=a", f"{POSTGRES}?pgbouncer=1"]
)
def test_a_location_can_be_handed_to_another_process(url):
    location = locate(url)
    assert pickle.loads(pickle.dumps(location)) == location
    assert locate(location.url) == location
    assert locate(location.url.render_as_string(hide_password=False)) == location


@pytest.mark.parametrize(
    ("scheme", "driver"),
    [
        ("postgresql", "postgresql+psycopg"),
        ("postgres+psycopg2", "postgresql+psycopg2"),
        ("mariadb", "mysql+pymysql"),
        ("mariadb+mysqldb", "mysql+mysqldb"),
    ],
)
def test_the_driver_is_always_explicit(scheme, driver):
    assert locate(f"{scheme}://{ADDRESS}").url.drivername == driver
    assert locate(make_url(f"{scheme}://{ADDRESS}")).url.drivername == driver


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("host=db.invalid password=hunter2", "does not start with a scheme"),
        (f"psql '{POSTGRES}'", "does not start with a scheme"),
        (ADDRESS, "does not start with a scheme"),
        (f"{POSTGRES}\n{MYSQL}", "line break"),
        (f"mssql://{ADDRESS}", "'mssql' is not a supported database"),
        (f"postgresql+pg8000://{ADDRESS}", "'pg8000' is not supported"),
        ("postgresql://app:hunter2/shop", "host or port"),
        ("postgresql://app:hunter2@db.invalid:99999/shop", "host or port"),
        ("postgresql://app:a@b/hunter2@db.invalid/shop", "where the password ends"),
        ("postgresql://app:a?hunter2=b@db.invalid/shop", "where the password ends"),
        ("postgresql://db.invalid:5432/my@shop", "where the password ends"),
        ("postgresql://app:%fahunter2@db.invalid/shop", "%25"),
        ("postgresql://db.invalid/shop?password=a&hunter2", "%26"),
        ("postgresql:///shop?host=a.invalid,b.invalid&port=1,2,3", "one number for each host"),
        (f"{POSTGRES}?sslmode=hunter2", "sslmode must be one of"),
        (f"{POSTGRES}?sslmode=require&sslmode=disable", "given twice"),
        (f"{POSTGRES}?sslmode=disable&ssl=true", "both on and off"),
        (f"{POSTGRES}?connect_timeout=5s", "whole number"),
        (f"{POSTGRES}?schema=jobs&pgbouncer=true", "ALTER ROLE"),
        (f"{POSTGRES}?schema=a -c fsync=off", "plain names"),
        (f"{MYSQL}?read_timeout=0", "at least 1"),
        (f"{MYSQL}?ssl-mode=DISABLED&ssl_ca=ca.pem", "turned off"),
        (f"{MYSQL}?ssl_key=key.pem", "Add ssl_cert"),
        ("mysql://app:hunter2@db.invalid", "names no database"),
        ("mysql://app:hunter2@a.invalid,b.invalid/shop", "several hosts"),
        ("sqlite://app.db", "three slashes"),
        ("sqlite:///app.db?mode=ro", "writes to it"),
        ("sqlite:///app.db?timeout=soon", "number of seconds"),
        ("sqlite://", "a temporary one"),
        ("sqlite:///:memory:", "a temporary one"),
        ("sqlite3::memory:", "a temporary one"),
        ("sqlite:///file:app?mode=memory&cache=shared&uri=true", "a temporary one"),
    ],
)
def test_a_refusal_names_the_cause_and_the_variable_but_not_the_password(monkeypatch, url, cause):
    monkeypatch.setenv("DATABASE_URL", url)
    with pytest.raises(ConfigurationError, match=f"from DATABASE_URL: .*{cause}") as raised:
        locate(None)
    assert "hunter2" not in everything_said(raised.value)


def test_a_value_of_another_type_is_refused():
    with pytest.raises(ConfigurationError, match="not bytes"):
        locate(POSTGRES.encode())


@pytest.mark.parametrize(
    ("url", "nearest"),
    [
        (f"{POSTGRES}?sslmdoe=require", "sslmode"),
        (f"{MYSQL}?connectTimeout=3000", "connect_timeout"),
        ("sqlite:///app.db?timout=3", "timeout"),
    ],
)
def test_an_unknown_option_is_refused_with_the_nearest_name(url, nearest):
    with pytest.raises(UnknownOption, match=f"Did you mean '{nearest}'"):
        locate(url)


@pytest.mark.parametrize("password", ["p@ss", "@p@ss@", "p/s+s=", "p#s?s", "p:s,s", "[pass]", "5%"])
def test_a_password_needs_no_escaping_where_its_end_is_clear(password):
    url = locate(f"postgres://me@corp:{password}@[2001:db8::1]:6543/shop?sslmode=require").url
    assert url[1:6] == ("me@corp", password, "2001:db8::1", 6543, "shop")


def test_a_login_among_the_options_may_hold_an_at_sign():
    url = locate("jdbc:postgresql://db.invalid:1/shop?user=me@corp&password=p@ss").url
    assert url[1:6] == ("me@corp", "p@ss", "db.invalid", 1, "shop")


def test_a_password_that_sqlalchemy_cut_short_is_put_together_again():
    url = locate(make_url("postgresql://app:p@ss@db.invalid/shop")).url
    assert (url.password, url.host) == ("p@ss", "db.invalid")


passwords = st.lists(st.sampled_from([*"@:/?#&=,[] +", "QZ"]), min_size=1).map("".join)


@given(passwords)
def test_any_password_is_read_whole_or_refused_and_never_repeated(password):
    template = "postgresql://app:{}@db.invalid/shop"
    escaped = locate(template.format(quote(password, safe="")))
    assert escaped.url.password == password
    forms = [template.format(password)]
    with suppress(ValueError, ArgumentError):  # by SQLAlchemy's version, for a bad port
        # Where SQLAlchemy discards the real host, what is left looks like any valid URL.
        if "db.invalid" in str(parsed := make_url(forms[0])):
            assert "QZ" not in shown(parsed)
            forms.append(parsed)
    for form in forms:
        try:
            location = locate(form)
        except ConfigurationError as error:
            said = everything_said(error)
        else:
            assert location == escaped
            said = repr(location)
        assert "QZ" not in said


def test_a_shown_url_keeps_the_address_and_tls_mode_and_no_secret():
    url = make_url(f"{POSTGRES}?sslmode=require&password=a&sslpassword=b&api_token=c")
    assert shown(url) == "postgresql://app:***@db.invalid/shop?sslmode=require"
    assert shown(URL.create("sqlite", database="/my data/é.db")) == "sqlite:////my data/é.db"


@pytest.mark.parametrize(
    ("options", "postgres", "mysql"),
    [
        ("sslmode=disable", "disable", "DISABLED"),
        ("useSSL=false&verifyServerCertificate=false", "disable", "DISABLED"),
        ("sslmode=allow", "allow", "PREFERRED"),
        ("sslmode=require", "require", "REQUIRED"),
        ("ssl-mode=REQUIRED", "require", "REQUIRED"),
        ("ssl=true", "require", "REQUIRED"),
        ("ssl=require", "require", "REQUIRED"),
        ("sslmode=prefer&ssl=true", "require", "REQUIRED"),
        ("sslaccept=accept_invalid_certs", "require", "REQUIRED"),
        ("ssl_cert=me.pem&ssl_key=me.key", "require", "REQUIRED"),
        ("sslMode=VERIFY_CA", "verify-ca", "VERIFY_CA"),
        ("ssl_ca=ca.pem", "verify-ca", "VERIFY_IDENTITY"),
        ("sslmode=require&sslrootcert=ca.pem", "require", "VERIFY_CA"),
        ("ssl_mode=verify_identity", "verify-full", "VERIFY_IDENTITY"),
        ("sslmode=require&sslaccept=strict", "verify-full", "VERIFY_IDENTITY"),
        ('ssl={"rejectUnauthorized":true}', "verify-full", "VERIFY_IDENTITY"),
        ("tls=true", "verify-full", "VERIFY_IDENTITY"),
    ],
)
def test_every_way_to_ask_for_tls_becomes_one_mode(options, postgres, mysql):
    assert locate(f"{POSTGRES}?{options}").url.query["sslmode"] == postgres
    assert locate(f"{MYSQL}?{options}").url.query["ssl_mode"] == mysql


def test_a_jdbc_url_that_asks_for_ssl_verifies_the_server_as_jdbc_does():
    assert locate(f"jdbc:{POSTGRES}?ssl=true").url.query["sslmode"] == "verify-full"


def test_prismas_sslcert_is_the_authority():
    options = "sslaccept=strict&sslcert=ca.pem"
    assert locate(f"{POSTGRES}?{options}").url.query["sslrootcert"] == "ca.pem"
    assert locate(f"{MYSQL}?{options}").url.query["ssl_ca"] == "ca.pem"


def test_a_mode_that_was_only_implied_leaves_pgsslmode_in_force(monkeypatch):
    monkeypatch.setenv("PGSSLMODE", "verify-full")
    assert "sslmode" not in locate(f"{POSTGRES}?sslrootcert=ca.pem").url.query


def test_an_unusable_certificate_file_is_reported_before_connecting(tmp_path):
    location = locate(f"{MYSQL}?ssl_ca={tmp_path}/ca.pem")
    with pytest.raises(ConfigurationError, match=r"ssl_ca .* does not exist"):
        open_engine(location)
    (tmp_path / "ca.pem").write_text("not a certificate")
    with pytest.raises(ConfigurationError, match="PEM"):
        open_engine(location)


def test_postgres_gives_up_on_a_vanished_server_in_twenty_seconds():
    got = driver_arguments(POSTGRES)
    probing = int(got["keepalives_interval"]) * int(got["keepalives_count"])
    assert int(got["keepalives_idle"]) + probing == int(got["tcp_user_timeout"]) / 1000 == 20
    assert (got["connect_timeout"], got["client_encoding"]) == ("5", "utf8")
    assert not {"options", "target_session_attrs", "prepare_threshold"} & got.keys()


def test_mysql_gets_timeouts_and_utf8mb4():
    got = driver_arguments(MYSQL)
    assert (got["connect_timeout"], got["read_timeout"], got["write_timeout"]) == (5, 60, 60)
    assert got["charset"] == "utf8mb4"


@pytest.mark.parametrize("url", [POSTGRES, MYSQL])
def test_the_url_overrides_a_default(url):
    assert int(driver_arguments(f"{url}?connect_timeout=30")["connect_timeout"]) == 30


def test_several_postgres_hosts_lead_to_the_primary_unless_the_url_says_otherwise():
    url = "postgres://app@a.invalid:1,[2001:db8::1]:2/shop"
    got = driver_arguments(url)
    assert (got["host"], got["port"]) == ("a.invalid,2001:db8::1", "1,2")
    assert got["target_session_attrs"] == "read-write"
    assert driver_arguments(f"{url}?target_session_attrs=any")["target_session_attrs"] == "any"


def test_a_socket_directory_may_hold_colons():
    got = driver_arguments("postgresql://app@/shop?host=/cloudsql/project:region:name")
    assert got["host"] == "/cloudsql/project:region:name"


@pytest.mark.parametrize(
    "option", ["pgbouncer=true", "prepared_statements=false", "prepareThreshold=0"]
)
def test_a_pooler_turns_prepared_statements_off(option):
    assert locate(f"{POSTGRES}?{option}").pooled
    expected = {*driver_arguments(POSTGRES), "prepare_threshold"}
    got = driver_arguments(f"{POSTGRES}?{option}")
    assert (got.keys(), got["prepare_threshold"]) == (expected, None)


def test_a_schema_becomes_the_search_path_beside_other_server_options():
    got = driver_arguments(f"{POSTGRES}?options=endpoint%3Dep-1&schema=Jobs")
    assert got["options"] == 'endpoint=ep-1 -c search_path="Jobs"'


def test_pymysql_gets_the_password_as_utf8():
    assert driver_arguments("mysql://app:pä€@db.invalid/shop")["password"] == "pä€".encode()


def test_a_sqlite_path_is_fixed_when_located_and_the_file_made_on_connect(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    location = locate("sqlite:///my app.db")
    monkeypatch.chdir(tmp_path.parent)
    assert locate("sqlite:///~/my app.db") == location
    engine = open_engine(location)
    assert isinstance(engine.pool, NullPool)
    assert not list(tmp_path.iterdir())
    with closing(engine.pool.connect()):
        assert (tmp_path / "my app.db").exists()
    assert driver_arguments(location.url)["check_same_thread"] is False


def test_a_sqlite_path_that_cannot_be_opened_says_why(tmp_path):
    with pytest.raises(ConfigurationError, match="missing does not exist"):
        open_engine(locate(tmp_path / "missing" / "app.db"))
    with pytest.raises(ConfigurationError, match="is a directory"):
        open_engine(locate(tmp_path))


@pytest.mark.parametrize(
    ("scheme", "module", "error", "advice"),
    [
        ("postgres", "psycopg", MissingExtra, r"firm-solid\[postgres\]"),
        ("mysql", "pymysql", MissingExtra, r"firm-solid\[mysql\]"),
        ("postgresql+psycopg2", "psycopg2", ConfigurationError, "pip install psycopg2-binary"),
        ("mysql+mysqldb", "MySQLdb", ConfigurationError, "pip install mysqlclient"),
    ],
)
def test_a_missing_driver_says_what_to_install(monkeypatch, scheme, module, error, advice):
    monkeypatch.setitem(sys.modules, module, None)
    location = locate(f"{scheme}://{ADDRESS}")
    with pytest.raises(error, match=advice):
        open_engine(location)


def test_locating_imports_no_driver():
    script = (
        f"import sys; from firm_core.urls import locate; locate({POSTGRES!r}); locate({MYSQL!r});"
        "assert not {'psycopg', 'pymysql'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
