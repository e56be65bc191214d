"""Every setting of `firm dashboard`."""

from dataclasses import dataclass
from typing import ClassVar

from firm_core.errors import ConfigurationError
from firm_core.quantities import port, switch
from firm_core.settings import setting

_SHORTEST_PASSWORD = 12


def checked_password(name: str, value: object) -> str:
    if not isinstance(value, str) or len(value.strip()) < _SHORTEST_PASSWORD:
        raise ConfigurationError(
            f"{name} must have at least {_SHORTEST_PASSWORD} characters. "
            'Make one with: python -c "import secrets; print(secrets.token_urlsafe())"'
        )
    return value.strip()


@dataclass(frozen=True)
class Settings:
    prefix: ClassVar[str] = "FIRM_DASHBOARD_"

    host: str = setting("127.0.0.1", lambda name, value: str(value).strip(), "Where to listen.")
    port: int = setting(8787, port, "The port to listen on.")
    password: str | None = setting(
        None, checked_password, "What opens it. Without one, a token is printed.", secret=True
    )
    read_only: bool = setting(False, switch, "Show everything, and change nothing.")
    record_actions: bool = setting(False, switch, "Write what operators do to the audit log.")
