"""The signature of a user's function."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any


def signature_of(function: Callable[..., Any], *, evaluated: bool = False) -> inspect.Signature:
    """An annotation may name what is further down, is imported lazily, or is for type checkers."""
    form = Format.FORWARDREF if evaluated else Format.STRING
    return inspect.signature(function, annotation_format=form)
