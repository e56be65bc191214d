"""The cache against a dict that knows what each call should do."""

import itertools
from dataclasses import dataclass

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from firm_cache import NotACounter

MAX_AGE, MAX_ENTRIES = 450, 3
KEYS = ["a", "A", "a ", "", "é"]

keys = st.sampled_from(KEYS)
values = st.none() | st.integers(0, 3) | st.sampled_from(["text", "x" * 3000, [b"\0"]])
tags = st.lists(st.sampled_from(["t", "u"]), max_size=2)
ttls = st.sampled_from([None, 0, 150, 250])  # time passes in hundreds


@dataclass
class Held:
    value: object
    written_at: int
    expires_at: float
    tags: list[str]
    invalidated: bool = False


class Machine(RuleBasedStateMachine):
    def __init__(self, cache, engine, pass_time):
        super().__init__()
        self.cache, self.engine, self.pass_time = cache, engine, pass_time
        self.now = 0
        self.held = {}  # oldest first, with those that are dead but not evicted

    def teardown(self):
        self.cache.clear()
        self.cache.close()

    def is_kept(self, held):
        return self.now < min(held.expires_at, held.written_at + MAX_AGE)

    def live(self):
        return {k: h for k, h in self.held.items() if self.is_kept(h) and not h.invalidated}

    def put(self, key, value, ttl, tags):
        self.held.pop(key, None)
        expires_at = float("inf") if ttl is None else self.now + ttl
        self.held[key] = Held(value, self.now, expires_at, tags)

    @rule(items=st.dictionaries(keys, values, min_size=1, max_size=3), ttl=ttls, tags=tags)
    def set_many(self, items, ttl, tags):
        self.cache.set_many(items, ttl=ttl, tags=tags)
        for key, value in items.items():
            self.put(key, value, ttl, tags)

    @rule(key=keys, value=values, ttl=ttls, tags=tags, fetches=st.booleans())
    def add_or_fetch(self, key, value, ttl, tags, fetches):
        old = self.live().get(key)
        if fetches:
            found = self.cache.fetch(key, lambda: value, ttl=ttl, tags=tags)
            assert found == (old.value if old else value)
        else:
            assert self.cache.add(key, value, ttl=ttl, tags=tags) == (not old)
        if not old:
            self.put(key, value, ttl, tags)

    @rule(key=keys, by=st.integers(-2, 2), ttl=ttls, tags=tags)
    def increment(self, key, by, ttl, tags):
        old = self.live().get(key)
        if old and type(old.value) is not int:
            with pytest.raises(NotACounter):
                self.cache.increment(key, by)
            return
        total = by + (old.value if old else 0)
        assert self.cache.increment(key, by, ttl=ttl, tags=tags) == total
        self.put(key, total, *((old.expires_at - self.now, old.tags) if old else (ttl, tags)))

    @rule(key=keys, ttl=ttls)
    def touch(self, key, ttl):
        old = self.live().get(key)
        assert self.cache.touch(key, ttl=ttl) == bool(old)
        if old:
            self.put(key, old.value, ttl, old.tags)

    @rule(
        doomed=st.lists(keys, max_size=2),
        ended=tags,
        how=st.sampled_from(["own", "commit", "rollback"]),
    )
    def delete_and_invalidate(self, doomed, ended, how):
        with self.engine.connect() as connection:
            conn = None if how == "own" else connection
            assert self.cache.delete_many(doomed, conn=conn) == len(self.live().keys() & doomed)
            self.cache.invalidate(ended, conn=conn)
            if how == "rollback":
                return
            connection.commit()
        self.held = {key: held for key, held in self.held.items() if key not in doomed}
        for held in self.held.values():
            held.invalidated |= bool({*held.tags} & {*ended})

    @rule(seconds=st.sampled_from([100, 200]))
    def wait(self, seconds):
        self.pass_time(seconds)
        self.now += seconds

    @rule()
    def trim(self):
        kept = [pair for pair in self.held.items() if self.is_kept(pair[1])][-MAX_ENTRIES:]
        assert self.cache.trim() == len(self.held) - len(kept)
        self.held = dict(kept)

    @invariant()
    def reads_agree(self):
        expected = {key: held.value for key, held in self.live().items()}
        assert self.cache.get_many(KEYS) == expected
        assert [self.cache.get(key, ...) for key in KEYS] == [expected.get(k, ...) for k in KEYS]


def test_the_cache_behaves_as_its_model(make_cache, engine, pass_time):
    namespaces = map(str, itertools.count())

    def machine():
        cache = make_cache(namespace=next(namespaces), max_age=MAX_AGE, max_entries=MAX_ENTRIES)
        return Machine(cache, engine, pass_time)

    run_state_machine_as_test(machine, settings=settings(max_examples=25, stateful_step_count=30))
