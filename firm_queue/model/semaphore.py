"""What is known of one label or group, in the one row under whose lock it is all decided.

Times are the database's, in microseconds.
"""

from collections.abc import Mapping

from msgspec import Struct

from firm_core import keys

#: How long a waiter that has been called keeps its place, before others are called as well.
CALL = 1_000_000
#: When a label's holders are checked against the claims, which live as long as heartbeats come.
FAILSAFE = 30_000_000

_SELDOM = 3600_000_000
_MOST_CALLED = 5000
#: A start counts until the end of one of so many parts of its window, which bounds the list.
_PARTS = 400

#: So many in so long.
Pace = tuple[int, int]
#: A job's priority, due time and id, which is the order of the waiters.
Place = tuple[int, int, str]


class Rule(Struct, frozen=True, array_like=True, gc=False):
    """What a job's limits ask of one label as it starts."""

    label: str
    running: int | None
    rates: tuple[Pace, ...]

    def __str__(self) -> str:
        limits = [f"{count:,} starts in {length / 1e6:g} s" for count, length in self.rates]
        return " and ".join(limits + [f"{self.running or 0:,} running"] * bool(self.running))


class Window(Struct, array_like=True):
    total: int = 0
    #: When some stop counting, and how many, in order.
    parts: list[list[int]] = []

    def add(self, now: int, length: int, count: int = 1) -> None:
        step = max(length // _PARTS, 1000)
        end = (now + length) // step * step + step
        if self.parts and self.parts[-1][0] >= end:
            self.parts[-1][1] += count
        else:
            self.parts.append([end, count])
        self.total += count

    def slide(self, now: int) -> None:
        while self.parts and self.parts[0][0] <= now:
            self.total -= self.parts.pop(0)[1]


def _slide(windows: dict[int, Window], now: int, *, keep: bool) -> None:
    for length, window in list(windows.items()):
        window.slide(now)
        if not (window.total or keep):
            del windows[length]


def _last_end(windows: dict[int, Window]) -> int:
    return max([window.parts[-1][0] for window in windows.values() if window.parts], default=0)


class Slots(Struct, tag="slots", omit_defaults=True, gc=False):
    """The running and rate limits of a label."""

    label: str
    running: set[str] = set()
    #: Those that hold a place in the windows until it is known when they started.
    starting: set[str] = set()
    windows: dict[int, Window] = {}
    #: The rule of each line that has waiters. There is one, unless jobs differ on the numbers.
    lines: dict[str, Rule] = {}
    #: Waiters that are ready again, and until when a slot is kept for each.
    called: dict[str, int] = {}
    last_called: Place | None = None
    #: How many to call at least, since the last did not come: its queue may be paused.
    widened: int = 0

    @staticmethod
    def key(label: str) -> str:
        return keys.hashed("slots", label)

    @property
    def is_idle(self) -> bool:
        return not (self.running or self.windows or self.lines or self.called)

    def catch_up(self, now: int) -> None:
        if self.windows:
            _slide(self.windows, now, keep=bool(self.starting))
        if lapsed := [job for job, until in self.called.items() if until <= now]:
            self.widened = min(4 * max(self.widened, len(lapsed)), _MOST_CALLED)
            for job in lapsed:
                del self.called[job]

    def room(self, rule: Rule) -> int:
        room = _MOST_CALLED if rule.running is None else rule.running - len(self.running)
        for count, length in rule.rates:
            used = window.total if (window := self.windows.get(length)) else 0
            room = min(room, count - used - len(self.starting))
        return room

    def admits(self, place: Place, rule: Rule) -> bool:
        """No slot is kept from a job that is ahead of the last one called.

        So one that comes late keeps its turn, and two that need two labels cannot hold one each.
        """
        if place[2] in self.called or (self.last_called and place <= self.last_called):
            return self.room(rule) > 0
        return self.room(rule) > len(self.called) and rule not in self.lines.values()

    def enter(self, job: str, rule: Rule) -> None:
        self.withdraw(job)
        self.running.add(job)
        for _, length in rule.rates:
            self.starting.add(job)
            self.windows.setdefault(length, Window())

    def turn_away(self, job: str, rule: Rule) -> str:
        """Returns the key of the line in which it is to wait."""
        self.withdraw(job)
        for line, known in self.lines.items():
            if known == rule:
                return line
        self.lines[line := keys.hashed("line", self.label, repr((rule.running, rule.rates)))] = rule
        return line

    def pass_over(self, job: str) -> None:
        """It must wait elsewhere. So may those behind it, so call more of them at a time."""
        if self.called.pop(job, None):
            self.widened = min(self.widened + 2, _MOST_CALLED)

    def withdraw(self, job: str) -> None:
        if self.called.pop(job, None):
            self.widened = 0

    def start(self, job: str, now: int) -> None:
        if job in self.starting:
            self.starting.remove(job)
            for length, window in self.windows.items():
                window.add(now, length)

    def leave(self, job: str, now: int, *, has_started: bool, comes_back: bool = False) -> None:
        """It may be called twice. One that `comes_back` at once keeps its turn."""
        if has_started:
            self.start(job, now)
        if comes_back and job in self.running:
            self.called[job] = now + CALL
        self.starting.discard(job)
        self.running.discard(job)

    def to_call(self) -> dict[str, int]:
        """How many to call, for each line that has room."""
        rooms = {line: self.room(rule) - len(self.called) for line, rule in self.lines.items()}
        return {
            line: min(max(room, self.widened), _MOST_CALLED)
            for line, room in rooms.items()
            if room > 0
        }

    def call(
        self, counts: Mapping[str, int], firsts: Mapping[str, list[Place]], now: int
    ) -> list[str]:
        """`firsts` has one more than `counts` asks for, where there is one."""
        jobs: list[str] = []
        emptied = set(counts)
        for place, line in sorted((one, key) for key in counts for one in firsts[key]):
            if len(jobs) < counts[line]:
                jobs.append(place[2])
                self.called[place[2]], self.last_called = now + CALL, place
            else:
                emptied.discard(line)
        for line in emptied:
            del self.lines[line]
        self.widened = self.widened if self.lines else 0
        return jobs

    def opens_at(self) -> int | None:
        """When time alone may make room for a waiter."""
        return min(filter(None, map(self._opens_for, self.lines.values())), default=None)

    def _opens_for(self, rule: Rule) -> int | None:
        full = [
            window.parts[0][0]
            for count, length in rule.rates
            if (window := self.windows.get(length))
            and window.parts
            and window.total + len(self.starting) + len(self.called) >= count
        ]
        return max(full, default=None)

    def expiry(self, now: int) -> int:
        soonest = now + FAILSAFE
        if not (self.running or self.called):  # nothing can go astray, and it may be a day
            soonest = max(soonest, _last_end(self.windows))
        if self.lines:
            return min(soonest, self.opens_at() or soonest, *self.called.values())
        return soonest

    def reason(self, line: str) -> str:
        if (rule := self.lines.get(line)) is None:
            return ""
        holders = sorted(self.running | self.called.keys())
        shown = ", ".join(holders[:3]) + ", ..." * (len(holders) > 3)
        held = f", and is held by {shown}" if holders else ""
        return f"the label {rule.label!r} allows {rule}{held}"


class Turn(Struct, tag="turn", gc=False):
    """Whose turn it is in a group."""

    group: str
    head: str | None = None

    @staticmethod
    def key(group: str) -> str:
        return keys.hashed("turn", group)

    @property
    def is_idle(self) -> bool:
        return self.head is None

    def catch_up(self, now: int) -> None:
        pass

    def expiry(self, now: int) -> int:
        return now + _SELDOM

    def reason(self, states: Mapping[str, str]) -> str:
        state = states.get(self.head or "", "gone")
        advice = ": retry or discard that one" * (state == "failed")
        return f"the group {self.group!r} is held by job {self.head}, which is {state}{advice}"


class Tally(Struct, tag="tally"):
    """The limits of a label at enqueue. Callers may lock it for long, so workers never do."""

    label: str
    #: The label's rows in `places`, which include jobs that have ended since the last count.
    places: int = 0
    windows: dict[int, Window] = {}

    @staticmethod
    def key(label: str) -> str:
        return keys.hashed("tally", label)

    @property
    def is_idle(self) -> bool:
        return not (self.places or self.windows)

    def catch_up(self, now: int) -> None:
        _slide(self.windows, now, keep=False)

    def expiry(self, now: int) -> int:
        return max(now + (_SELDOM if self.places else FAILSAFE), _last_end(self.windows))


Semaphore = Slots | Turn | Tally
