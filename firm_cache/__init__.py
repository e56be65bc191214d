"""A cache in your own database."""

from typing import TYPE_CHECKING

from firm_core.exports import export_lazily

if TYPE_CHECKING:
    from firm_cache.cache import Cache as Cache
    from firm_cache.errors import BadKey as BadKey
    from firm_cache.errors import NotACounter as NotACounter
    from firm_cache.errors import UnreadableEntry as UnreadableEntry
    from firm_cache.errors import ValueTooLarge as ValueTooLarge
    from firm_cache.memoize import Memoized as Memoized
    from firm_cache.model.stats import Stats as Stats
    from firm_core.errors import FirmError as FirmError
else:
    _HOMES = {
        "firm_core.errors": ["FirmError"],
        ".cache": ["Cache"],
        ".errors": ["BadKey", "NotACounter", "UnreadableEntry", "ValueTooLarge"],
        ".memoize": ["Memoized"],
        ".model.stats": ["Stats"],
    }
    export_lazily(globals(), _HOMES)
