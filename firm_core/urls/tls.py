"""The many ways to ask for TLS, as one mode. Where options differ, the strictest counts."""

from enum import IntEnum

from firm_core.errors import ConfigurationError
from firm_core.quantities import BOOLEANS
from firm_core.urls.options import choose


class Mode(IntEnum):
    DISABLED = 0
    ALLOWED = 1
    PREFERRED = 2
    REQUIRED = 3
    VERIFY_CA = 4
    VERIFY_IDENTITY = 5


def _switch(on: Mode | None, off: Mode | None) -> dict[str, Mode | None]:
    return {word: on if value else off for word, value in BOOLEANS.items()}


_MODES = {
    **dict.fromkeys(("disable", "disabled"), Mode.DISABLED),
    "allow": Mode.ALLOWED,
    **dict.fromkeys(("prefer", "preferred"), Mode.PREFERRED),
    **dict.fromkeys(("require", "required", "no-verify", "skip-verify"), Mode.REQUIRED),
    **dict.fromkeys(("verify-ca", "verify_ca"), Mode.VERIFY_CA),
    **dict.fromkeys(("verify-full", "verify_identity"), Mode.VERIFY_IDENTITY),
}
_NODE = {
    '{"rejectunauthorized":true}': Mode.VERIFY_IDENTITY,
    '{"rejectunauthorized":false}': Mode.REQUIRED,
}
MODE_OPTIONS: dict[str, dict[str, Mode | None]] = {
    "sslmode": {**_MODES},
    "ssl_mode": {**_MODES},
    "ssl": {**_switch(Mode.REQUIRED, Mode.DISABLED), **_MODES, **_NODE},
    "tls": {**_switch(Mode.VERIFY_IDENTITY, Mode.DISABLED), **_MODES},  # Go's true verifies
    "sslaccept": {"strict": Mode.VERIFY_IDENTITY, "accept_invalid_certs": Mode.REQUIRED},
    "usessl": _switch(Mode.REQUIRED, Mode.DISABLED),
    "requiressl": _switch(Mode.REQUIRED, None),
    "verifyservercertificate": _switch(Mode.VERIFY_CA, None),
    "ssl_disabled": _switch(Mode.DISABLED, None),
    "ssl_verify_cert": _switch(Mode.VERIFY_CA, None),
    "ssl_verify_identity": _switch(Mode.VERIFY_IDENTITY, Mode.REQUIRED),
    "ssl_check_hostname": _switch(Mode.VERIFY_IDENTITY, Mode.REQUIRED),
}


def take_mode(options: dict[str, str]) -> Mode | None:
    """Remove the options that name a mode, and return the strictest, if any."""
    asked = {
        name: mode
        for name, choices in MODE_OPTIONS.items()
        if name in options and (mode := choose(name, options.pop(name), choices)) is not None
    }
    strictest = max(asked.values(), default=None)
    if Mode.DISABLED in asked.values() and strictest is not Mode.DISABLED:
        raise ConfigurationError(f"{' and '.join(asked)} turn TLS both on and off. Keep one.")
    return strictest
