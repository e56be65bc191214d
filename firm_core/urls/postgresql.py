"""PostgreSQL URLs, as libpq's options plus `pgbouncer=true`."""

import os
import re

from sqlalchemy import URL

from firm_core.errors import ConfigurationError
from firm_core.quantities import BOOLEANS
from firm_core.urls.options import check_numbers, choose, read_options, take_login
from firm_core.urls.parsing import split_address
from firm_core.urls.tls import MODE_OPTIONS, Mode, take_mode

# A vanished server is noticed in 20 s: by keepalives when idle, by tcp_user_timeout when sending.
_NUMBERS = {
    "connect_timeout": "5",
    "keepalives": "1",
    "keepalives_idle": "5",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "20000",
}
_LIBPQ = (
    *("user", "password", "dbname", "host", "hostaddr", "port", "service", "passfile", "options"),
    *("client_encoding", "application_name", "fallback_application_name", "target_session_attrs"),
    *("load_balance_hosts", "channel_binding", "require_auth", "requirepeer", "gssencmode"),
    *("krbsrvname", "gsslib", "gssdelegation", "sslrootcert", "sslcert", "sslkey", "sslpassword"),
    *("sslcertmode", "sslcrl", "sslcrldir", "sslsni", "sslnegotiation", "sslcompression"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version"),
)
# Switching prepared statements off is how other clients are told about a pooler.
_PREPARING = (
    *("prepared_statements", "prepare_threshold", "preparethreshold"),
    *("statement_cache_size", "prepared_statement_cache_size"),
)
_KNOWN = (*_LIBPQ, *_NUMBERS, *_PREPARING, *MODE_OPTIONS, "pgbouncer", "schema")
_ALIASES = {
    **dict.fromkeys(("currentschema", "search_path", "schema_search_path"), "schema"),
    "applicationname": "application_name",
    "channelbinding": "channel_binding",
    "ssl_ca": "sslrootcert",
    "ssl_cert": "sslcert",
    "ssl_key": "sslkey",
}
_SSLMODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")  # by Mode


def normalise(url: URL) -> URL:
    options = read_options(
        _join_hosts(url), known=_KNOWN, aliases=_ALIASES, dropped=("serverversion", "charset")
    )
    url = take_login(url, options)
    check_numbers(options, _NUMBERS, least=0)
    _check_hosts(options)
    _translate_tls(options)
    _translate_pooler(options)
    _translate_schema(options)
    if url.host and url.host.startswith("/"):
        options.setdefault("host", url.host)
    if "host" in options:
        url = url._replace(host=None)
    return url.set(query={**_NUMBERS, "client_encoding": "utf8", **options})


def _join_hosts(url: URL) -> URL:
    """Turn host=a:1&host=b:2 into libpq's host=a,b&port=1,2, which can hold IPv6 addresses."""
    if len(url.normalized_query.get("host", ())) < 2:
        return url
    addresses = [split_address(address) for address in url.normalized_query["host"]]
    default = url.query.get("port", url.port or 5432)
    hosts = ",".join(host for host, _ in addresses)
    ports = ",".join(str(port or default) for _, port in addresses)
    return url.update_query_dict({"host": hosts, "port": ports})


def _check_hosts(options: dict[str, str]) -> None:
    commas = options.get("host", "").count(",")
    if not re.fullmatch(rf"[0-9]*(,[0-9]*){{{commas}}}", options.get("port", "," * commas)):
        raise ConfigurationError("port must have one number for each host.")
    if commas:
        # Otherwise libpq settles for the first host that answers, even a standby.
        options.setdefault("target_session_attrs", "read-write")


def _translate_tls(options: dict[str, str]) -> None:
    if "sslaccept" in options and "sslcert" in options and "sslkey" not in options:
        options.setdefault("sslrootcert", options.pop("sslcert"))  # Prisma's name for it
    mode = take_mode(options)
    # With only a certificate named, libpq would still fall back to plain text.
    if mode is None and "PGSSLMODE" not in os.environ and "service" not in options:
        if authority := options.get("sslrootcert"):
            mode = Mode.VERIFY_IDENTITY if authority == "system" else Mode.VERIFY_CA
        elif options.get("sslcert"):
            mode = Mode.REQUIRED
    if mode is not None:
        options["sslmode"] = _SSLMODES[mode]


def _translate_pooler(options: dict[str, str]) -> None:
    preparing = {options.pop(name).lower() for name in _PREPARING if name in options}
    named = choose("pgbouncer", options.pop("pgbouncer", "false"), BOOLEANS)
    if named or preparing & {"0", "false", "none"}:
        options["pgbouncer"] = "true"


def _translate_schema(options: dict[str, str]) -> None:
    schema = options.pop("schema", "public")
    if schema == "public":
        return
    if "pgbouncer" in options or not re.fullmatch(r"[\w-]+(,[\w-]+)*", schema):
        raise ConfigurationError(
            "schema works only with plain names and without a pooler. Remove it, and run "
            "ALTER ROLE ... SET search_path instead."
        )
    path = ",".join(f'"{name}"' for name in schema.split(","))
    options["options"] = f"{options.get('options', '')} -c search_path={path}".strip()
