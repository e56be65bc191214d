"""The errors that every package raises. Each message says what to do next."""


class FirmError(Exception):
    """The base of every error that firm raises on purpose."""


class ConfigurationError(FirmError, ValueError):
    """A URL, setting or option has a value that cannot be used."""


class UnknownOption(ConfigurationError, TypeError):
    """An option does not exist. The message names the nearest one that does."""


class MissingExtra(FirmError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, needed_for: str, extra: str) -> None:
        super().__init__(
            f"{needed_for} needs the {extra!r} extra: pip install 'firm-solid[{extra}]'"
        )


class UnstorableValue(FirmError, ValueError, TypeError):
    """A value would not come back equal and of the same type, or is past a limit."""


class DatabaseError(FirmError):
    """The database refused an operation. The driver's error is the `__cause__`."""


class DatabaseUnavailable(DatabaseError):
    """The database could not be reached, or stayed locked, for longer than `timeout`."""


class UnsupportedServer(DatabaseError):
    """The server is older than the oldest version that firm works on."""


class MigrationNeeded(DatabaseError):
    """The tables are missing, or older than this release."""


class WrongConnection(FirmError, ValueError):
    """`conn=` is not a connection to the database that the object uses."""
