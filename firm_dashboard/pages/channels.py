"""Channels: which are busy, and the latest messages."""

from collections import Counter

from starlette.responses import Response

from firm_dashboard.visit import PAGE_SIZE, Page, Visit

_SAMPLE = 1000


def show(visit: Visit) -> Response:
    channel = visit.site.channel
    recent = channel.recent(prefix=visit.arg("prefix") or "", limit=_SAMPLE)
    seconds = (recent[0].created_at - recent[-1].created_at).total_seconds() if recent else 0
    return visit.render(
        "channels",
        stats=channel.stats(),
        tail=recent[:PAGE_SIZE],
        sampled=len(recent),
        rate=60 * (len(recent) - 1) / seconds if seconds > 0 else None,
        busiest=Counter(one.channel for one in recent).most_common(10),
    )


PAGES = [Page("GET", "/channels", show, "channel")]
