"""The channel against a list of everything that has committed."""

from dataclasses import dataclass

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from firm_channel import MissedMessages, Subscription
from tests.channel.taking import take, take_all

names = st.sampled_from(["a", "ab", "b"])
picks = st.integers(0, 20)


@dataclass
class Reader:
    subscription: Subscription
    name: str
    is_prefix: bool
    position: int


class Machine(RuleBasedStateMachine):
    def __init__(self, channel, engine):
        super().__init__()
        self.channel, self.conn = channel, engine.connect()
        channel.trim(older_than=0)
        self.start = self.trimmed = channel.position()
        self.log, self.uncommitted, self.readers, self.sent = [], [], [], 0

    def teardown(self):
        self.conn.close()
        self.channel.close()

    def owed(self, reader):
        numbered = list(enumerate(self.log, self.start + 1))[reader.position - self.start :]
        matches = str.startswith if reader.is_prefix else str.__eq__
        return [(at, payload) for at, (name, payload) in numbered if matches(name, reader.name)]

    def is_free(self):
        return not self.uncommitted or self.conn.dialect.name != "sqlite"

    @rule(to=st.lists(names, min_size=1, max_size=6), joined=st.booleans())
    def broadcast(self, to, joined):
        joined |= not self.is_free()
        messages = [(name, self.sent + number) for number, name in enumerate(to)]
        self.sent += self.channel.broadcast_many(messages, conn=self.conn if joined else None)
        (self.uncommitted if joined else self.log).extend(messages)

    @rule(commits=st.booleans())
    def end_transaction(self, commits):
        self.channel.position()  # of two commits that have no position yet, either may come first
        self.conn.commit() if commits else self.conn.rollback()
        self.log += self.uncommitted if commits else []
        self.uncommitted = []

    @rule(name=names, is_prefix=st.booleans(), back=st.none() | picks)
    def subscribe(self, name, is_prefix, back):
        head = self.start + len(self.log)
        after = None if back is None else max(self.start, head - back)
        interest = ([], name) if is_prefix else ([name], None)
        if after is not None and after < self.trimmed:
            with pytest.raises(MissedMessages):
                self.channel.subscribe(interest[0], prefix=interest[1], after=after)
            return
        subscription = self.channel.subscribe(interest[0], prefix=interest[1], after=after)
        self.readers.append(Reader(subscription, name, is_prefix, head if after is None else after))

    @precondition(lambda self: self.readers)
    @rule(pick=picks, most=st.integers(1, 4), leaves=st.booleans())
    def read(self, pick, most, leaves):
        reader = self.readers[pick % len(self.readers)]
        for position, payload in self.owed(reader)[:most]:
            assert take(reader.subscription, 1) == [payload]
            reader.position = position
        if leaves:
            reader.subscription.unsubscribe()
            self.readers.remove(reader)

    @precondition(is_free)
    @rule()
    def read_everything_and_trim(self):
        for reader in self.readers:
            expected = [payload for _, payload in self.owed(reader)]
            assert take_all(self.channel, reader.subscription) == expected
            reader.position = self.start + len(self.log)
        assert self.channel.trim(older_than=0) == self.start + len(self.log) - self.trimmed
        self.trimmed = self.start + len(self.log)


def test_the_channel_behaves_as_its_model(make_channel, engine):
    run_state_machine_as_test(
        lambda: Machine(make_channel(buffer=2, poll_interval=0.005), engine),
        settings=settings(max_examples=20, stateful_step_count=25),
    )
