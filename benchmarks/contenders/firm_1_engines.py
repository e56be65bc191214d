"""How firm 1.0 is given its database: its own engine would ping a server on every checkout."""

from sqlalchemy import create_engine


def database(url: str) -> dict[str, object]:
    if url.startswith("sqlite"):
        return {"database_url": url}
    scheme, rest = url.split(":", 1)
    driver = {"mysql": "pymysql", "postgresql": "psycopg"}[scheme]
    return {"engine": create_engine(f"{scheme}+{driver}:{rest}")}
