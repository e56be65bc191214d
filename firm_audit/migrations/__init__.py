"""The audit log's alembic revisions. A released revision never changes."""

from pathlib import Path

from firm_audit.migrations.triggers import triggers
from firm_core.migrations import Migrations

MIGRATIONS = Migrations("firm_audit", Path(__file__).parent, triggers)
