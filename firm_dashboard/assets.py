"""The files that pages load, each with a version that changes when it does."""

from pathlib import Path
from typing import NamedTuple

from firm_core import keys

_KINDS = {"app.css": "text/css", "app.js": "text/javascript", "icon.svg": "image/svg+xml"}


class Asset(NamedTuple):
    kind: str
    body: str
    version: str


def _asset(name: str) -> Asset:
    body = Path(__file__).with_name("static").joinpath(name).read_text("utf-8")
    return Asset(_KINDS[name], body, keys.hashed(body)[:8])


ASSETS = {name: _asset(name) for name in _KINDS}
