"""The Flask extension."""

from firm_contrib.flask.extension import Firm

__all__ = ["Firm"]
