"""Split pasted text into the parts of a URL.

SQLAlchemy's parser ends a password at its first "@", and quotes pieces of it in errors. No
message here repeats anything after the scheme, because any of it may be part of a password.
"""

import re
from urllib.parse import parse_qsl, unquote

from sqlalchemy import URL, make_url

from firm_core.errors import ConfigurationError
from firm_core.urls.schemes import drivername

_START = re.compile(r"(jdbc:)?(sqlite[\w+]*(?=:)|[\w+-]+(?=://)):(.*)", re.IGNORECASE)
_ADDRESS = re.compile(r"(?:\[([\w:.%]+)\]|([\w.%-]*))(?::([0-9]{0,5}))?")
_LOGIN_OPTION = re.compile(r"[?&](?:user|password)=[^&]*")
# Before the last "@": an option, a host and its path, a bare path, or a port and its path.
_MAY_BE_PAST_THE_HOST = re.compile(r"\?[\w.-]+=|:.*@.*[/?]|^[^:]*[/?]|^[^:]*:[0-9]+/")
_AMBIGUOUS = (
    "it is unclear where the password ends. In the password, the database name and options, "
    "write @ as %40, / as %2F and ? as %3F."
)


def parse(text: str) -> URL:
    text = text.strip()
    if text[:1] in ("'", '"') and text.endswith(text[0]):
        text = text[1:-1].strip()
    if not text:
        raise ConfigurationError("it is empty. Give a URL, or None to use the environment's.")
    if not text.isprintable():
        raise ConfigurationError("it contains a line break or an invisible character. Remove it.")
    start = _START.fullmatch(text)
    if not start:
        raise ConfigurationError(
            "it does not start with a scheme. Write postgresql://user:password@host/name, "
            "mysql://user:password@host/name or sqlite:///path/to/file.db."
        )
    jdbc, scheme, rest = start.groups()
    driver = drivername(scheme)
    url = _file(driver, rest) if driver.startswith("sqlite") else _server(driver, rest[2:])
    # To PostgreSQL's JDBC driver, unlike libpq, a lone ssl=true also means "verify the server".
    lone_ssl = url.query.get("ssl") == "true" and "sslmode" not in url.query
    if jdbc and lone_ssl and driver.startswith("postgresql"):
        return url.update_query_dict({"ssl": "verify-full"})
    return url


def repair(url: URL) -> URL:
    """Give back to the password what SQLAlchemy's parser took for a part of the host."""
    url = url.set(drivername=drivername(url.drivername))
    if url.password is None:
        return url
    if password_ran_past_host(url):
        raise ConfigurationError(f"{_AMBIGUOUS} Pass the URL as a string.")
    spilled, at, host = (url.host or "").rpartition("@")
    return url.set(password=f"{url.password}@{unquote(spilled)}", host=host) if at else url


def password_ran_past_host(url: URL) -> bool:
    """After an "@" and then a "/" or "?", SQLAlchemy puts a password's end in the later parts."""
    options = url.difference_update_query(("user", "password", "application_name")).query
    return url.password is not None and "@" in f"{url.database}{options}"


def split_address(address: str) -> tuple[str, int | None]:
    match = _ADDRESS.fullmatch(address)
    if not match or (match[3] and not 0 < int(match[3]) < 65536):
        raise ConfigurationError(
            "the host or port is not valid. Write user:password@host:port, with a port "
            "from 1 to 65535."
        )
    return unquote(match[1] or match[2]), int(match[3]) if match[3] else None


def _file(driver: str, rest: str) -> URL:
    path, _, query = rest.partition("?")
    host, path = path[2:].partition("/")[::2] if path.startswith("//") else ("", path)
    # SQLAlchemy 2.1 decodes %20 in a path and 2.0 does not: open the application's own file.
    database = make_url(f"sqlite:///{path}").database
    return _with_options(URL.create(driver, host=host or None, database=database), query)


def _server(driver: str, rest: str) -> URL:
    rest = _LOGIN_OPTION.sub(lambda option: option[0].replace("@", "%40"), rest)
    login, _, rest = rest.rpartition("@")
    if _MAY_BE_PAST_THE_HOST.search(login):
        raise ConfigurationError(_AMBIGUOUS)
    user, _, password = (unquote(part) for part in login.partition(":"))
    if "\N{REPLACEMENT CHARACTER}" in password:
        raise ConfigurationError("the password has a % that is not an escape. Write it as %25.")
    rest, _, query = rest.partition("?")
    addresses, _, database = rest.partition("/")
    database = unquote(database.rstrip("/"))
    url = URL.create(driver, user or None, password or None, database=database or None)
    if "," not in addresses:
        host, port = split_address(addresses)
        return _with_options(url.set(host=host or None, port=port), query)
    if not driver.startswith("postgresql"):
        raise ConfigurationError("only PostgreSQL takes several hosts. Name one.")
    return _with_options(url.update_query_dict({"host": addresses.split(",")}), query)


def _with_options(url: URL, query: str) -> URL:
    return url.update_query_pairs(parse_qsl(query, keep_blank_values=True), append=True)
