"""Our cache against the peers that set its targets, and against itself."""

from collections.abc import Iterator

from benchmarks.contenders import CACHE_FLOOR, DISKCACHE, FIRM_1_CACHE, OUR_CACHE, REDIS_PY
from benchmarks.databases import POSTGRESQL, REDIS, SQLITE, Database
from benchmarks.tables import Figure, Row, Sizes, Target
from benchmarks.trials import Trial
from benchmarks.trials.cache import FEW, SMALL_VALUE, crowded, get_and_set, interfaces

KB = 1_000
VALUES = {"1 kB": KB, "100 B": SMALL_VALUE, "100 kB": 100 * KB, "1 MB": KB * KB}
FASTEST_PEER = {POSTGRESQL: (REDIS_PY, REDIS), SQLITE: (DISKCACHE, SQLITE)}
INTERFACES = {
    "aget": ("`aget`, one caller", "get", 0.5),
    "aget 50": ("`aget`, 50 callers", "get", 1),
    "aset": ("`aset`, one caller", "set", 0.5),
    "aset 50": ("`aset`, 50 callers", "set", 1),
    "get_many": ("`get_many`, keys", "get", None),
    "set_many": ("`set_many`, keys", "set", None),
    "fetch hit": ("`fetch` that hits", "get", None),
    "fetch cold": ("`fetch` that computes", "set", None),
    "memoize": ("A memoized call that hits", "get", None),
    "increment": ("`increment`", "set", None),
    "tagged": ("`get` with two tags", "get", None),
    "nested": ("`get` of nested data", "get", None),
    "encrypted": ("`get`, encrypted", "get", None),
}


def rows(database: Database, sizes: Sizes) -> list[Row]:
    return [*_by_size(database), *_crowded(database, sizes), *_interfaces(database)]


def _by_size(database: Database) -> Iterator[Row]:
    for words, size in VALUES.items():
        arguments = (min(FEW, 100 * KB * KB // size), size)
        ours = Trial(get_and_set, OUR_CACHE, database, arguments)
        firm_1 = Trial(get_and_set, FIRM_1_CACHE, database, arguments)
        rivals = [] if database is SQLITE else [("get", ours, firm_1, 4)]
        if peer := FASTEST_PEER.get(database):
            rivals.append(("get", ours, Trial(get_and_set, *peer, arguments), 1))
        if database is SQLITE and size == KB:
            local = Trial(get_and_set, OUR_CACHE, database, (*arguments, True))
            rivals.append(("get", local, rivals[-1][2], 2))
        rivals.append(("set", ours, firm_1, 3))
        if size == KB:
            floor = Trial(get_and_set, CACHE_FLOOR, database, arguments)
            rivals += [(call, ours, floor, None) for call in ("get", "set")]
        for call, our_trial, theirs, factor in rivals:
            layer = "" if our_trial is ours else ", in-process layer"
            yield Row(
                name=f"cache-{call}" if size == KB else "cache-sizes",
                work=f"`{call}`, {arguments[0]:,} entries of {words}{layer}",
                unit="/s",
                target=Target("at least", factor) if size == KB and factor else None,
                ours=Figure(our_trial, call),
                other=Figure(theirs, call, theirs.contender.title),
            )


def _crowded(database: Database, sizes: Sizes) -> Iterator[Row]:
    peer = FASTEST_PEER.get(database)
    arguments = (sizes.backlog, sizes.backlog_runs, peer)
    trial = Trial(crowded, OUR_CACHE, database, arguments, repeats=False)
    rivals = [("get", "small", f"with {FEW:,}", 0.67), ("set", "small", f"with {FEW:,}", None)]
    for call, side, label, factor in rivals + ([("get", "peer", peer[0].title, 1)] if peer else []):
        yield Row(
            name="cache-crowded",
            work=f"`{call}`, {sizes.backlog:,} entries of {SMALL_VALUE} B",
            unit="/s",
            target=factor and Target("at least", factor),
            ours=Figure(trial, f"large {call}"),
            other=Figure(trial, f"{side} {call}", label),
        )


def _interfaces(database: Database) -> Iterator[Row]:
    trial = Trial(interfaces, OUR_CACHE, database, (KB,))
    for name, (words, plain, factor) in INTERFACES.items():
        target = factor and Target("at least", factor)
        other = Figure(trial, plain, f"`{plain}`")
        yield Row("cache-calls", words, "/s", target, Figure(trial, name), other)
    empty = Figure(trial, "thread", "an empty `asyncio.to_thread`")
    yield Row("cache-calls", INTERFACES["aget"][0], "/s", None, Figure(trial, "aget"), empty)
