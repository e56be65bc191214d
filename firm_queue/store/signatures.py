"""The names of each job's parameters, so that a page without the code can tell a secret."""

import json
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from firm_core import keys
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.schema import signatures

_ALL = Statement(sa.select(signatures.c.name, signatures.c.parameters))


def read(tx: Transaction) -> dict[str, list[str]]:
    return {name: json.loads(parameters) for name, parameters in tx.rows(_ALL)}


def publish(tx: Transaction, own: Mapping[str, Sequence[str]]) -> None:
    known = read(tx)
    changed = [name for name in own if known.get(name) != own[name]]
    rows = [(keys.hashed(name), name, json.dumps(own[name])) for name in changed]
    tx.upsert_many(signatures, sorted(rows))
