"""Make both MySQL drivers use the TLS that a URL asks for."""

import os
import ssl
from contextlib import closing
from typing import Any

from sqlalchemy import Dialect, Engine, event
from sqlalchemy.engine.interfaces import DBAPIConnection

from firm_core.errors import ConfigurationError
from firm_core.urls.display import shown
from firm_core.urls.location import Location
from firm_core.urls.mysql import TLS_FILES
from firm_core.urls.tls import Mode

_BAD_HANDSHAKE = 1043  # MySQL's answer when PyMySQL 1.1 announces TLS that was not offered
_TLS_ERROR = 2026
_NOT_OFFERED = "SSL is required"  # only the text tells this from other errors with that code


def tls_arguments(location: Location) -> dict[str, Any]:
    """The driver's arguments for the URL's `ssl_mode` and certificate files."""
    query, mode = location.url.query, _mode(location)
    files = {
        name.removeprefix("ssl_"): os.path.expanduser(str(query[name]))
        for name in TLS_FILES
        if name in query
    }
    for name, path in files.items():
        if not os.path.exists(path):
            raise ConfigurationError(
                f"ssl_{name} in the database URL from {location.source} is {path!r}, "
                "which does not exist. Correct the path."
            )
    if mode is Mode.PREFERRED:
        return {}
    if location.url.get_driver_name() == "mysqldb":
        return {"ssl_mode": mode.name, "ssl": files} if files else {"ssl_mode": mode.name}
    if mode is Mode.DISABLED:
        return {"ssl_disabled": True}
    try:
        return {"ssl": _context(mode, files)}
    except OSError as error:
        raise ConfigurationError(
            f"Cannot load the TLS files of the database URL from {location.source}: {error}. "
            "They must be readable, and in PEM format."
        ) from error


def refuse_plain_text(engine: Engine, location: Location) -> None:
    """libmariadb and PyMySQL 1.1 carry on without TLS when the server does not offer it."""
    mode = _mode(location)
    if mode < Mode.REQUIRED:
        return
    absent = (
        f"The database URL from {location.source} asks for TLS, but {shown(location.url)} does "
        "not offer it. Turn TLS on at the server, or remove the TLS options from the URL."
    )
    must_probe = engine.driver == "mysqldb" and mode is Mode.REQUIRED

    def connect(dialect: Dialect, _: object, args: Any, kwargs: Any) -> DBAPIConnection:
        nonlocal must_probe
        try:
            if must_probe:
                _probe(dialect, kwargs)
                must_probe = False
            connection = dialect.connect(*args, **kwargs)
        except dialect.loaded_dbapi.OperationalError as error:
            if _NOT_OFFERED in str(error) or error.args[0] == _BAD_HANDSHAKE:
                raise ConfigurationError(absent) from error
            raise
        try:
            if not _cipher(connection):
                raise ConfigurationError(absent)
        except BaseException:
            connection.close()
            raise
        return connection

    event.listen(engine, "do_connect", connect)


def _probe(dialect: Dialect, kwargs: dict[str, Any]) -> None:
    """Fail unless the server offers TLS, with any certificate.

    Told only to encrypt, libmariadb believes that it does, and sends MySQL 8 the password in the
    clear. Told to verify, it stops before the login.
    """
    try:
        dialect.connect(**{**kwargs, "ssl_mode": "VERIFY_IDENTITY"}).close()
    except dialect.loaded_dbapi.OperationalError as error:
        if error.args[0] != _TLS_ERROR or _NOT_OFFERED in str(error):
            raise


def _cipher(connection: DBAPIConnection) -> str:
    with closing(connection.cursor()) as cursor:
        cursor.execute("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
        row = cursor.fetchone()
    return row[1] if row else ""


def _mode(location: Location) -> Mode:
    return Mode[str(location.url.query.get("ssl_mode", "PREFERRED"))]


def _context(mode: Mode, files: dict[str, str]) -> ssl.SSLContext:
    """Built here because PyMySQL skips the host name check unless an authority is named."""
    context = ssl.create_default_context(cafile=files.get("ca"), capath=files.get("capath"))
    # Python's default, which the certificates that MySQL generates do not pass.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.check_hostname = mode is Mode.VERIFY_IDENTITY
    context.verify_mode = ssl.CERT_REQUIRED if mode >= Mode.VERIFY_CA else ssl.CERT_NONE
    if "cert" in files:
        context.load_cert_chain(files["cert"], files.get("key"))
    return context
