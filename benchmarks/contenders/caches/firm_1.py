"""The unrelated `firm-cache` 1.0 from PyPI."""

from firm.cache import Cache
from sqlalchemy import create_engine


def connect(url: str) -> Cache:
    if url.startswith("sqlite"):
        return Cache(url)
    # Its own engine pings the server on every checkout.
    url = url.replace("mysql:", "mysql+pymysql:", 1).replace(
        "postgresql:", "postgresql+psycopg:", 1
    )
    return Cache(engine=create_engine(url))


fill = Cache.set_multi
