"""The rest of the queue: processes, job types, schedules, limits, batches and the outbox."""

from functools import partial
from typing import Any

from starlette.responses import Response

from firm_dashboard.visit import PAGE_SIZE, Page, Refusal, Visit
from firm_queue.outbox import JOB_PREFIX, entries_of

_MOST_ROWS = 200
_SCHEDULE_VERBS = {"run": "Enqueued the job of", "pause": "Paused", "resume": "Resumed"}


def processes(visit: Visit) -> Response:
    queue = visit.site.queue
    workers = queue.workers()
    held: dict[str | None, list[Any]] = {worker.id: [] for worker in workers}
    for job in queue.jobs(state="claimed", limit=_MOST_ROWS):
        held.setdefault(job.worker, []).append(job)
    return visit.render("processes", workers=workers, held=held)


def performance(visit: Visit) -> Response:
    totals = sorted(visit.site.queue.totals(), key=lambda one: -one.took)
    return visit.render("performance", totals=totals[:_MOST_ROWS])


def schedules(visit: Visit) -> Response:
    start = visit.arg("before") or ""
    later = [one for one in visit.site.queue.schedules() if one.name > start]
    return visit.render("schedules", schedules=later[: PAGE_SIZE + 1])


def change_schedule(visit: Visit) -> Response:
    verb, name = visit.field("verb") or "", visit.field("name") or ""
    if verb not in _SCHEDULE_VERBS:
        raise Refusal(400, "A schedule can be run, paused or resumed.")
    visit.record(f"schedule.{verb}", ("Schedule", name))
    getattr(visit.site.queue, f"{verb}_schedule")(name)
    return visit.done(f"{_SCHEDULE_VERBS[verb]} {name}.")


def limits(visit: Visit) -> Response:
    return visit.render("limits", limits=visit.slow("limits", visit.site.queue.limits))


def batches(visit: Visit) -> Response:
    queue, wanted = visit.site.queue, visit.arg("id")
    page = partial(queue.batches, limit=PAGE_SIZE + 1, before=visit.arg("before"))
    return visit.render("batches", batches=[queue.get_batch(wanted)] if wanted else page())


def outbox(visit: Visit) -> Response:
    queue = visit.site.queue
    names = {"default"}
    names |= {
        one.removeprefix(JOB_PREFIX) for one in queue.parameters() if one.startswith(JOB_PREFIX)
    }
    entity = visit.arg("entity")
    filters: dict[str, Any] = {
        "name": JOB_PREFIX + (visit.arg("name") or "default"),
        "label": entity and f"entity:{entity}",
        **{name: visit.arg(name) for name in ("state", "before")},
    }
    entries = visit.slow(
        ("outbox", *filters.items()),
        lambda: entries_of(queue, queue.jobs(limit=PAGE_SIZE + 1, **filters)),
    )
    outboxes = sorted(one for one in names if not one.endswith((".on_success", ".on_failure")))
    return visit.render("outbox", entries=entries, names=outboxes)


PAGES = [
    *(
        Page("GET", f"/{page.__name__}", page, "queue")
        for page in (processes, performance, schedules, limits, batches, outbox)
    ),
    Page("POST", "/schedules", change_schedule, "queue"),
]
