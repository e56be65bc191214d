"""Database URLs: from whatever was pasted to an engine, without ever repeating a password."""

from firm_core.urls.display import shown
from firm_core.urls.engine import open_engine
from firm_core.urls.location import Location, locate

__all__ = ["Location", "locate", "open_engine", "shown"]
