"""Read the options of a URL. Values may be secret, so no message repeats one."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches

from sqlalchemy import URL

from firm_core.errors import ConfigurationError, UnknownOption

# These tune the connection pool of Rails, Prisma, Django or a host, and mean nothing to ours.
_FOREIGN = (
    *("pool", "pool_size", "pool_timeout", "pool_recycle", "pool_pre_ping", "max_overflow"),
    *("connection_limit", "checkout_timeout", "reaping_frequency", "idle_timeout"),
    *("conn_max_age", "socket_timeout", "reconnect", "autoreconnect", "encoding", "supa"),
)


def read_options(
    url: URL, *, known: Collection[str], aliases: Mapping[str, str], dropped: Collection[str]
) -> dict[str, str]:
    """Return the `known` options under their own names, and refuse any that nobody knows."""
    options: dict[str, str] = {}
    for written, values in url.normalized_query.items():
        name = written.lower().replace("-", "_")
        name = aliases.get(name, name)
        if name in known:
            for value in values:
                if options.setdefault(name, value) != value:
                    raise ConfigurationError(f"{name} is given twice. Keep one.")
        elif name not in dropped and name not in _FOREIGN:
            if any(earlier.endswith("password") for earlier in options):
                raise UnknownOption(
                    "an option after the password is unknown. In a password, write & as %26."
                )
            nearest = get_close_matches(name, [*known, *aliases, *dropped, *_FOREIGN], n=1)
            advice = f"Did you mean {nearest[0]!r}?" if nearest else "Remove it."
            raise UnknownOption(f"the option {written!r} is unknown. {advice}")
    return options


def choose[T](name: str, value: str, choices: Mapping[str, T]) -> T:
    if value.lower() not in choices:
        raise ConfigurationError(f"{name} must be one of: {', '.join(choices)}.")
    return choices[value.lower()]


def check_numbers(options: Mapping[str, str], names: Collection[str], *, least: int) -> None:
    for name in names:
        value = options.get(name, str(least))
        if not (value.isascii() and value.isdigit() and int(value) >= least):
            raise ConfigurationError(f"{name} must be a whole number, at least {least}.")


def take_login(url: URL, options: dict[str, str]) -> URL:
    """Move what JDBC and libpq allow among the options to its usual place."""
    return url.set(
        username=options.pop("user", None),
        password=options.pop("password", None),
        database=options.pop("dbname", None),
    )
