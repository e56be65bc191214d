"""Decides which of the jobs just claimed may start, by the claiming worker's own code."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

from firm_core.transactions import Transaction
from firm_queue.model.outcome import Claim, Outcome, describe, released
from firm_queue.model.semaphore import Rule, Semaphore, Slots, Turn
from firm_queue.schema import labels
from firm_queue.store import uniques
from firm_queue.store.claim import Request, load_arguments, reload
from firm_queue.store.record import record
from firm_queue.store.semaphores import Semaphores

#: How long a unique job steps aside while a caller's transaction holds it.
_STEP_ASIDE = 0.1


@dataclass
class Admission:
    #: One list for each want, and the number of its jobs that must wait.
    claims: list[list[Claim]]
    refused: list[int] = field(default_factory=list)
    #: Of jobs that cannot run here, for the worker to announce.
    outcomes: list[Outcome] = field(default_factory=list)
    #: Semaphores that another worker held, so that their jobs went back.
    busy: set[str] = field(default_factory=set)
    #: The unique keys that callers held, each with the job that has stepped aside.
    stepped_aside: dict[str, str] = field(default_factory=dict)


def admit(
    tx: Transaction,
    semaphores: Semaphores,
    worker_id: str,
    request: Request,
    claims: list[list[Claim]],
) -> Admission:
    limited = request.rules
    tied = [one for one in chain(*claims) if one.name in limited or one.group or one.unique]
    if not tied and not any(want.spare for want in request.wants):
        return Admission(claims)
    return _Gate(tx, semaphores, request, tied).run(worker_id, claims)


class _Gate:
    def __init__(
        self, tx: Transaction, semaphores: Semaphores, request: Request, tied: Sequence[Claim]
    ) -> None:
        self._tx = tx
        self._semaphores = semaphores
        self._request = request
        self._result = Admission([])
        #: The jobs that will not start now.
        self._leaving: dict[str, Outcome] = {}
        self._unique_keys: dict[str, str] = {}
        self._rules: dict[str, dict[str, Rule]] = {}
        self._labels: list[tuple[str, str]] = []
        for claim in tied:
            if claim.name not in request.known:
                self._report(Outcome(claim, "blocked"))
        self._check_uniques([one for one in tied if one.unique and one.id not in self._leaving])
        self._lock([one for one in tied if one.id not in self._leaving])

    def run(self, worker_id: str, claims: list[list[Claim]]) -> Admission:
        result, left = self._result, self._request.room
        for want, some in zip(self._request.wants, claims, strict=True):
            kept: list[Claim] = []
            room, refused = min(want.count, left), 0
            for claim in some:
                if claim.id in self._leaving:
                    continue
                if (outcome := self._judge(claim, has_room=len(kept) < room)) is None:
                    kept.append(claim)
                else:
                    self._leaving[claim.id] = outcome
                    refused += outcome.state == "blocked"
            result.claims.append(kept)
            result.refused.append(refused)
            left -= len(kept)
        record(self._tx, worker_id, list(self._leaving.values()))
        self._tx.insert_or_lock(labels, sorted(self._labels))
        ends = {one.claim.id for one in result.outcomes if one.state == "failed"}
        keys = self._unique_keys.items()
        uniques.free(
            self._tx, [key for job, key in keys if job in ends or job not in self._leaving]
        )
        return result

    def _check_uniques(self, claims: Sequence[Claim]) -> None:
        owners = uniques.keys_of(self._tx, [(one.id, one.name, one.unique) for one in claims])
        if not (own := [one for one in claims if one.id in owners]):
            return
        locked, now = uniques.try_to_lock(self._tx, [owners[one.id] for one in own]), self._tx.now()
        for claim in own:
            not_before = locked.get(key := owners[claim.id])
            if not_before is None:
                self._leaving[claim.id] = Outcome(claim, "scheduled", delay=_STEP_ASIDE)
                self._result.stepped_aside[key] = claim.id
            elif not_before > now:
                self._leaving[claim.id] = Outcome(
                    claim, "scheduled", delay=(not_before - now) / 1e6
                )
            else:
                self._unique_keys[claim.id] = key
        reload(self._tx, [one for one in own if one.id in self._unique_keys])  # after any debounce

    def _lock(self, claims: Sequence[Claim]) -> None:
        wanted: dict[str, Semaphore] = {}
        keys: dict[str, str] = {}
        for claim in claims:
            if claim.group:
                wanted.setdefault(Turn.key(claim.group), Turn(claim.group))
            self._rules[claim.id] = rules = {}
            for rule in self._rules_of(claim):
                if rule.label not in keys:
                    keys[rule.label] = key = Slots.key(rule.label)
                    wanted[key] = Slots(rule.label)
                rules[keys[rule.label]] = rule
        self._semaphores.lock(wanted)
        self._semaphores.call_waiters()

    def _rules_of(self, claim: Claim) -> Sequence[Rule]:
        if (rules_for := self._request.rules.get(claim.name)) is None:
            return ()
        arguments = claim.arguments or load_arguments(self._tx, claim.id)
        try:
            rules = rules_for(arguments)
        except (Exception, SystemExit) as error:
            error.add_note("This came from working out the labels of its limits.")
            self._report(Outcome(claim, "failed", report=describe(error)))
            return ()
        # It lacks them if it was enqueued by name, or before the rule.
        if any(json.dumps(rule.label) not in (claim.labels or "") for rule in rules):
            self._labels += [(claim.id, rule.label) for rule in rules]
            listed = [*json.loads(claim.labels or "[]"), *(rule.label for rule in rules)]
            claim.labels = json.dumps(list(dict.fromkeys(listed)))
        return rules

    def _judge(self, claim: Claim, *, has_room: bool) -> Outcome | None:
        """None if the job starts, and then it has its slots."""
        held, job, rules = self._semaphores.held, claim.id, self._rules.get(claim.id, {})
        group = Turn.key(claim.group) if claim.group else None
        if busy := [key for key in (*rules, group) if key and key not in held]:
            self._result.busy.update(busy)
            return released(claim)
        slots = self._semaphores.of(Slots, rules)
        if group and isinstance(turn := held[group], Turn) and turn.head not in (job, None):
            return Outcome(claim, "blocked", waits_at=(group, group, None))
        for key, rule in rules.items():
            if not slots[key].admits((claim.priority, claim.due_at, job), rule):
                line = slots.pop(key).turn_away(job, rule)
                for other, one in slots.items():
                    # Its call stands while it lasts, or both might never be free at once. But no
                    # rate should go unused, and no slot wait for one.
                    if rule.rates or rules[other].rates:
                        one.pass_over(job)
                return Outcome(claim, "blocked", waits_at=(key, line, self._request.rulebook))
        if not has_room:
            return released(claim)
        for key, rule in rules.items():
            slots[key].enter(job, rule)
            claim.is_paced |= bool(rule.rates)
        claim.slots = tuple(rules)
        return None

    def _report(self, outcome: Outcome) -> None:
        self._leaving[outcome.claim.id] = outcome
        self._result.outcomes.append(outcome)
