"""Jobs: the list, one job, the failures by error, and what operators do to them."""

from collections.abc import Callable
from concurrent.futures import wait
from datetime import UTC, datetime
from functools import partial
from typing import Any

from starlette.responses import Response

from firm_core.errors import UnstorableValue
from firm_core.text import counted
from firm_dashboard.visit import PAGE_SIZE, Page, Refusal, Visit, moment
from firm_queue import Job
from firm_queue.outbox import entries_of

_FILTERS = ("state", "queue", "name", "label", "group", "batch", "error")
#: Each verb, its past tense, and the states that it works on.
VERBS = {
    "retry": ("Retried", ("failed", "discarded", "cancelled")),
    "cancel": ("Cancelled", ("scheduled", "ready", "blocked", "claimed")),
    "discard": ("Discarded", ("scheduled", "ready", "blocked", "failed")),
}
#: How long an action on all matching jobs holds up its answer, before it goes on by itself.
_PATIENCE = 5


def listing(visit: Visit) -> Response:
    if wanted := visit.arg("id"):
        return visit.redirect(f"/jobs/{visit.site.queue.get(wanted).id}")
    queue, filters = visit.site.queue, _filters(visit.arg)
    search = partial(queue.jobs, limit=PAGE_SIZE + 1, before=visit.arg("before"), **filters)
    jobs = visit.slow(("jobs", *search.keywords.items()), search)
    (counts, is_exact), parameters = visit.counts(), queue.parameters()
    return visit.render(
        "jobs",
        jobs=jobs,
        filters=filters,
        now=datetime.now(UTC).isoformat(),
        counts=counts,
        is_exact=is_exact,
        names=sorted(parameters)[:500],
        verbs=VERBS,
        arguments=partial(_arguments, parameters),
    )


def one(visit: Visit) -> Response:
    queue = visit.site.queue
    job = queue.get(visit.request.path_params["id"])
    result = problem = None
    if job.state == "finished":
        try:
            result = queue.result(job, timeout=0)
        except UnstorableValue as error:
            problem = str(error)
        except ValueError, TypeError:
            problem = "It no longer fits the function's return annotation."
    return visit.render(
        "job",
        job=job,
        why=queue.why(job),
        arguments=_arguments(queue.parameters(), job),
        result=result,
        problem=problem,
        entry=next(iter(entries_of(queue, [job])), None),
        verbs=VERBS,
    )


def failures(visit: Visit) -> Response:
    queue = visit.site.queue
    groups = visit.slow("failures", queue.failure_groups)
    examples = {
        job.id: job for job in queue.get_many(g.example for g in (groups or ())[:PAGE_SIZE])
    }
    return visit.render("failures", groups=groups, examples=examples)


def change(visit: Visit) -> Response:
    queue, (verb, _, scope) = visit.site.queue, (visit.field("verb") or "").partition(" ")
    if verb not in VERBS:
        raise Refusal(400, "Jobs can be retried, cancelled or discarded.")
    if scope == "all":
        filters = _filters(visit.field)
        visit.record(f"jobs.{verb}_all", **filters)
        filters["until"] = moment(visit.field("until"))  # not those that came after the page
        key, figures = (verb, *filters.items()), visit.site.chores
        work = figures.start(key, partial(getattr(queue, f"{verb}_all"), **filters))
        if not wait([work], _PATIENCE).done:
            return visit.done(f"That is a lot of jobs to {verb}. It goes on in the background.")
        count = figures.peek(key)[0]
    elif ids := [str(one) for one in visit.form.getlist("id")]:
        visit.record(f"jobs.{verb}", ("Job", ids[0]) if len(ids) == 1 else None, ids=ids)
        count = getattr(queue, verb)(ids)
    else:
        return visit.done("Select some jobs first.")
    return visit.done(f"{VERBS[verb][0]} {counted(count, 'job')}.")


def _filters(given: Callable[[str], str | None]) -> dict[str, Any]:
    return {name: value for name in _FILTERS if (value := given(name))}


def _arguments(parameters: dict[str, list[str]], job: Job) -> dict[str, object]:
    """By the names of the parameters, so that one which names a secret hides its value."""
    names, args = parameters.get(job.name, []), job.args
    single = [name for name in names if not name.startswith("*")]
    named: dict[str, object] = dict(zip(single, args, strict=False))
    if rest := args[len(single) :]:
        named[names[-1] if len(names) > len(single) else "*"] = rest
    return named | job.kwargs


PAGES = [
    Page("GET", "/jobs", listing, "queue"),
    Page("POST", "/jobs", change, "queue"),
    Page("GET", "/jobs/{id}", one, "queue"),
    Page("GET", "/failures", failures, "queue"),
]
