"""The application's own tables, and the rules that its jobs run under."""

import sqlalchemy as sa

RUNNING = 2
RATE = 25
AUDIT_KEY = "a key that is only for the campaign"
PRODUCERS = ("producer-0", "producer-1")

metadata = sa.MetaData()
#: A row for each transaction that has committed. Nothing is unique, so a double would show.
orders = sa.Table("orders", metadata, sa.Column("name", sa.String(60)))
effects = sa.Table("effects", metadata, sa.Column("name", sa.String(60)))
#: A number for each producer, which only rises, and which the cache keeps a copy of.
versions = sa.Table(
    "versions",
    metadata,
    sa.Column("owner", sa.String(60), primary_key=True),
    sa.Column("number", sa.Integer),
)


def engine_for(url):
    waiting = {"timeout": 20} if url.startswith("sqlite") else {}
    return sa.create_engine(url, connect_args=waiting)
