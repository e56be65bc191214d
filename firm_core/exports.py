"""A package's public names, each imported on first use.

So a command can answer, and catch signals, before SQLAlchemy loads.
"""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any


def export_lazily(package: dict[str, Any], homes: Mapping[str, Sequence[str]]) -> None:
    """`package` is the `globals()` of an `__init__`, and `homes` has the names of each module."""
    home_of = {name: home for home, names in homes.items() for name in names}

    def load(name: str) -> object:
        if name not in home_of:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        package[name] = getattr(importlib.import_module(home_of[name], package["__name__"]), name)
        return package[name]

    package.update(__all__=list(home_of), __getattr__=load, __dir__=lambda: list(home_of))
