"""The audit log: search, one event's before and after, and whether the chain holds."""

from concurrent.futures import Future, wait
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from starlette.responses import Response

from firm_audit import Verification
from firm_core.secrecy import REDACTED, is_secret
from firm_dashboard.visit import PAGE_SIZE, Page, Refusal, Visit, moment

#: A log of up to so many events is verified as its page is opened, unless that was just done.
_SMALL = 5000
_FRESH = 60
_PATIENCE = 1
_MOST_FIELDS = 500


def search(visit: Visit) -> Response:
    audit, stats = visit.site.audit, visit.site.audit.stats()
    last, is_verifying = visit.site.chores.peek("chain")
    if stats.events <= _SMALL and (
        not last or (datetime.now(UTC) - last[0]).total_seconds() > _FRESH
    ):
        wait([_verify(visit)], 0.1)
        last, is_verifying = visit.site.chores.peek("chain")
    visit.is_pending = is_verifying and not last
    filters: dict[str, Any] = {
        "prefix": visit.arg("action"),
        "correlation_id": visit.arg("correlation"),
        **{role: _party(visit.arg(role)) for role in ("actor", "subject")},
        **{end: moment(visit.arg(end)) for end in ("since", "until")},
    }
    events = audit.history(limit=PAGE_SIZE + 1, before=visit.arg("before"), **filters)
    return visit.render("audit", events=events, stats=stats, last=last, is_verifying=is_verifying)


def one(visit: Visit) -> Response:
    if not (found := visit.site.audit.history(uid=visit.request.path_params["uid"], limit=1)):
        raise Refusal(404, "There is no such event. It may have been pruned.")
    return visit.render("event", event=found[0], changes=_changes(found[0].data))


def verify(visit: Visit) -> Response:
    is_done = wait([_verify(visit)], _PATIENCE).done
    return visit.done("The log has been checked." if is_done else "The check has begun.")


def _verify(visit: Visit) -> Future[Any]:
    audit = visit.site.audit

    def check() -> tuple[datetime, Verification]:
        return datetime.now(UTC), audit.verify()

    return visit.site.chores.start("chain", check)


def _changes(data: object) -> dict[str, list[list[object]]] | None:
    """If the data is that of a change: for each field, its value before and after, or none."""
    if not (isinstance(data, dict) and data and data.keys() <= {"before", "after"}):
        return None
    sides = [data.get(side) or {} for side in ("before", "after")]
    if not all(isinstance(side, dict) for side in sides):
        return None
    return {
        name: [
            [REDACTED if is_secret(name) else side[name]] if name in side else [] for side in sides
        ]
        for name in islice({**sides[0], **sides[1]}, _MOST_FIELDS)
    }


def _party(text: str | None) -> object:
    kind, _, key = (text or "").partition(":")
    return (kind, key) if key else text


PAGES = [
    Page("GET", "/audit", search, "audit"),
    Page("POST", "/audit", verify, "audit", changes=False),
    Page("GET", "/audit/{uid}", one, "audit"),
]
