"""MySQL and MariaDB URLs, with the same options for both drivers."""

from sqlalchemy import URL

from firm_core.errors import ConfigurationError
from firm_core.urls.options import check_numbers, read_options, take_login
from firm_core.urls.tls import MODE_OPTIONS, Mode, take_mode

TLS_FILES = ("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key")

_TIMEOUTS = {"connect_timeout": "5", "read_timeout": "60", "write_timeout": "60"}
_KNOWN = (*_TIMEOUTS, *TLS_FILES, *MODE_OPTIONS, "user", "password", "unix_socket", "init_command")
_ALIASES = {
    **dict.fromkeys(("socket", "socketpath"), "unix_socket"),
    **dict.fromkeys(("sslca", "sslrootcert"), "ssl_ca"),
    "sslcapath": "ssl_capath",
    "sslkey": "ssl_key",
}
# Text is always utf8mb4, and times are never converted by the driver.
_DROPPED = (
    *("charset", "collation", "characterencoding", "useunicode", "use_unicode", "binary_prefix"),
    *("servertimezone", "timezone", "parsetime", "serverversion", "allowpublickeyretrieval"),
)


def normalise(url: URL) -> URL:
    options = read_options(url, known=(*_KNOWN, "sslcert"), aliases=_ALIASES, dropped=_DROPPED)
    url = take_login(url, options)
    check_numbers(options, _TIMEOUTS, least=1)
    _translate_tls(options)
    if not url.database:
        raise ConfigurationError("it names no database. Write mysql://user:password@host/name.")
    if url.host and url.host.startswith("/"):
        options.setdefault("unix_socket", url.host)
    if "unix_socket" in options:
        url = url.set(host="localhost")  # with any other host, mysqlclient ignores the socket
    return url.set(query={**_TIMEOUTS, **options, "charset": "utf8mb4"})


def _translate_tls(options: dict[str, str]) -> None:
    if "sslcert" in options:
        # The client's certificate to Rails, but the authority's to Prisma, which has no key.
        name = "ssl_cert" if "ssl_key" in options or "ssl_ca" in options else "ssl_ca"
        options.setdefault(name, options.pop("sslcert"))
    mode = take_mode(options)
    files = [name for name in TLS_FILES if name in options]
    if files and mode is Mode.DISABLED:
        raise ConfigurationError(f"TLS is turned off, yet {files[0]} is given. Keep one.")
    if "ssl_key" in files and "ssl_cert" not in files:
        raise ConfigurationError("ssl_key is given without its certificate. Add ssl_cert.")
    if "ssl_ca" in files or "ssl_capath" in files:
        # Given only an authority, SQLAlchemy with PyMySQL checks the host name too.
        mode = Mode.VERIFY_IDENTITY if mode is None else max(mode, Mode.VERIFY_CA)
    elif files:
        mode = max(mode or Mode.REQUIRED, Mode.REQUIRED)
    if mode is not None:
        options["ssl_mode"] = (Mode.PREFERRED if mode is Mode.ALLOWED else mode).name
