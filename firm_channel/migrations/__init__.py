"""The channel's alembic revisions. A released revision never changes."""

from pathlib import Path

from firm_core.migrations import Migrations

MIGRATIONS = Migrations("firm_channel", Path(__file__).parent)
