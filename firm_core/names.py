"""Names that are stored: those that users choose, and those of their functions."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from firm_core.errors import ConfigurationError

LONGEST_NAME = 200


def checked_name(kind: str, name: object, longest: int = LONGEST_NAME) -> str:
    if not isinstance(name, str):
        problem = f"must be text, not {type(name).__name__}"
    elif not 0 < len(name) <= longest:
        problem = f"must have 1 to {longest} characters"
    elif not name.isprintable() or name != name.strip():
        problem = "must have no control character, and no space at either end"
    else:
        return str.__str__(name)  # the value of an enum that mixes in str
    raise ConfigurationError(f"The {kind} {name!r:.80} {problem}.")


def name_of(function: Callable[..., Any]) -> str:
    """`module.function`, whether its file is run as a script or imported."""
    qualified = getattr(function, "__qualname__", "<lambda>")
    if qualified.endswith("<lambda>"):
        raise ConfigurationError(f"{function!r} has no name of its own. Give it one with name=.")
    return f"{_module_of(function)}.{qualified}"


def supersedes(new: Callable[..., Any], old: Callable[..., Any]) -> bool:
    """Whether `new` is `old` defined anew: by a reload, or a script that is imported too."""
    new_code, old_code = (getattr(inspect.unwrap(one), "__code__", None) for one in (new, old))
    # One code object behind two functions means a factory, whose closures are different things.
    return (
        new_code is not None
        and old_code is not None
        and new_code is not old_code
        and new.__qualname__ == old.__qualname__
        and _module_of(new) == _module_of(old)
    )


def import_path(file: Path) -> tuple[Path, str]:
    """The folder to import `file` from, and its dotted name there."""
    file = file.resolve()
    parts, folder = [file.stem], file.parent
    while (folder / "__init__.py").exists() and folder != folder.parent:
        parts.insert(0, folder.name)
        folder = folder.parent
    return folder, ".".join(parts)


def _module_of(function: Callable[..., Any]) -> str:
    module = sys.modules.get(function.__module__)
    if function.__module__ not in ("__main__", "__mp_main__") or module is None:
        return function.__module__
    if module.__spec__:
        return module.__spec__.name
    return import_path(Path(getattr(module, "__file__", "__main__")))[1]
