"""A cache in your own database."""

lazy from firm_cache.cache import Cache as Cache
lazy from firm_cache.errors import BadKey as BadKey
lazy from firm_cache.errors import NotACounter as NotACounter
lazy from firm_cache.errors import Unpicklable as Unpicklable
lazy from firm_cache.errors import UnreadableEntry as UnreadableEntry
lazy from firm_cache.errors import ValueTooLarge as ValueTooLarge
lazy from firm_cache.memoize import Memoized as Memoized
lazy from firm_cache.model.stats import Stats as Stats
lazy from firm_core.errors import FirmError as FirmError
