"""Each page and action is a plain function of a `Visit`."""

from firm_dashboard.pages import audit, cache, channels, jobs, overview, workings

PAGES = [page for one in (overview, jobs, workings, cache, channels, audit) for page in one.PAGES]
