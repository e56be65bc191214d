"""The first page, and the queues."""

from starlette.responses import Response

from firm_dashboard.charts import charts_of
from firm_dashboard.visit import Page, Visit

#: Each range of the charts, with its length and its step.
_RANGES = {"1h": (3600, 60), "6h": (6 * 3600, 360), "24h": (86400, 1800)}


def overview(visit: Visit) -> Response:
    site = visit.site
    others = {
        "caches": [cache.stats() for cache in site.caches],
        "channel": site.channel.stats() if site.has("channel") else None,
        "audit": site.audit.stats() if site.has("audit") else None,
    }
    return visit.render(
        "overview", 200, **others, **(_of_the_queue(visit) if site.has("queue") else {})
    )


def queues(visit: Visit) -> Response:
    return visit.render("queues", queues=visit.slow("queues", visit.site.queue.queues))


def change_queue(visit: Visit) -> Response:
    queue, name = visit.site.queue, visit.field("queue") or ""
    verb, done = ("resume", "Resumed") if visit.field("verb") == "resume" else ("pause", "Paused")
    visit.record(f"queue.{verb}", ("Queue", name))
    getattr(queue, verb)(name)
    return visit.done(f"{done} {name}.")


def _of_the_queue(visit: Visit) -> dict[str, object]:
    queue, chosen = visit.site.queue, visit.arg("range") or ""
    span, step = _RANGES[chosen := chosen if chosen in _RANGES else "1h"]
    name = visit.arg("queue")
    steps = visit.slow(
        ("activity", chosen, name), lambda: queue.activity(span, step=step, queue=name)
    )
    workers = queue.workers()
    counts, is_exact = visit.counts()
    return {
        "queues": visit.slow("queues", queue.queues),
        "counts": counts,
        "is_exact": is_exact,
        "workers": workers,
        "charts": steps and charts_of(steps),
        "ranges": list(_RANGES),
        "range": chosen,
    }


PAGES = [
    Page("GET", "/", overview),
    Page("GET", "/queues", queues, "queue"),
    Page("POST", "/queues", change_queue, "queue"),
]
