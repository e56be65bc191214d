"""The cache: its size and age, and one key."""

from starlette.responses import Response

from firm_cache import Cache
from firm_core.secrecy import is_secret
from firm_dashboard.visit import Page, Refusal, Visit


def show(visit: Visit) -> Response:
    cache = _chosen(visit, visit.arg("cache"))
    key = visit.request.query_params.get("key")  # a space at its end is part of it
    found = cache.get_many([key]) if key else {}
    return visit.render(
        "cache",
        namespaces=[one.namespace for one in visit.site.caches],
        chosen=visit.site.caches.index(cache),
        stats=cache.stats(),
        settings=cache.settings,
        key=key,
        found=found,
        is_hidden=bool(key and is_secret(key)),
    )


def change(visit: Visit) -> Response:
    cache = _chosen(visit, visit.field("cache"))
    if key := visit.field("key"):
        visit.record("cache.delete", ("Cache", cache.namespace), key=key)
        return visit.done("Deleted the entry." if cache.delete(key) else "It had already gone.")
    if tag := visit.field("tag"):
        visit.record("cache.invalidate", ("Cache", cache.namespace), tag=tag)
        cache.invalidate(tag)
        return visit.done(f"Invalidated {tag}.")
    raise Refusal(400, "Give a key or a tag.")


def _chosen(visit: Visit, place: str | None) -> Cache:
    caches = {str(number): cache for number, cache in enumerate(visit.site.caches)}
    if (cache := caches.get(place or "0")) is None:
        raise Refusal(404, "There is no such cache.")
    return cache


PAGES = [Page("GET", "/cache", show, "cache"), Page("POST", "/cache", change, "cache")]
