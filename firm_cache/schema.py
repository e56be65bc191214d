"""The cache's tables."""

from typing import Any

import sqlalchemy as sa

from firm_cache.model.space import LONGEST_NAMESPACE
from firm_core import keys
from firm_core.sql import LONG_BYTES, LONG_TEXT, MOMENT, SERIAL, exact_text

metadata = sa.MetaData()

_KEY = exact_text(keys.LENGTH, ascii_only=True)
_NAMESPACE = exact_text(LONGEST_NAMESPACE)


def _column(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


# `model.entry.Entry` says what the columns mean. The value is last, so that SQLite reads the others
# without passing over it.
entries = sa.Table(
    "firm_cache_entries",
    metadata,
    sa.Column("key_hash", SERIAL, primary_key=True, autoincrement=False),
    _column("namespace", _NAMESPACE),
    _column("version", _KEY),
    _column("written_at", MOMENT),
    _column("expires_at", MOMENT),
    _column("kept_until", MOMENT),
    _column("size", sa.Integer),
    _column("priority", sa.BigInteger),
    sa.Column("lease", _KEY),
    _column("leased_until", MOMENT),
    _column("full_key", LONG_BYTES),
    sa.Column("tags", LONG_TEXT),
    sa.Column("value", LONG_BYTES),
    sa.Index("firm_cache_entries_by_age", "namespace", "written_at", "version"),
    sa.Index("firm_cache_entries_by_end", "kept_until"),
    sa.Index("firm_cache_entries_by_priority", "namespace", "priority"),
    mysql_engine="InnoDB",
)

# `store.tags` says how these rows work.
invalidations = sa.Table(
    "firm_cache_invalidations",
    metadata,
    sa.Column("id", _KEY, primary_key=True),
    _column("namespace", _NAMESPACE),
    _column("tag_hash", sa.BigInteger),
    _column("weight", sa.BigInteger),
    _column("merged_at", MOMENT),
    sa.Index("firm_cache_invalidations_by_tag", "tag_hash", "weight"),
    sa.Index("firm_cache_invalidations_by_age", "namespace", "merged_at"),
    mysql_engine="InnoDB",
    sqlite_with_rowid=False,
)
