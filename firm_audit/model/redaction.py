"""Which columns hold a secret."""

from typing import Any

from firm_core.secrecy import is_secret


def holds_secret(column: Any, attribute: str = "") -> bool:
    """By its names, or as a foreign key to a secret. A number that is called an id holds none."""
    referred = (key.target_fullname.rpartition(".")[2] for key in column.foreign_keys)
    is_number = any(base.__name__ == "Integer" for base in type(column.type).__mro__)
    names = (attribute, column.name, *referred)
    return any(
        is_secret(name) and not (is_number and name.lower().endswith("id")) for name in names
    )
