"""The signature of a user's function."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """An annotation may name a class further down its module, or one for type checkers only."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)
