"""A URL as it may appear in logs and errors."""

from sqlalchemy import URL

# Any other option may hold a secret: the URL of a user's engine can carry anything.
_PUBLIC = ("host", "port", "unix_socket", "sslmode", "ssl_mode")


def shown(url: URL) -> str:
    """Say where the database is and which TLS mode applies, without any secret."""
    if url.get_backend_name() == "sqlite":
        return f"{url.drivername}:///{url.database or ''}"
    # SQLAlchemy ends a password at its first "@", and the rest lands in the later parts.
    if url.password is not None and "@" in f"{url.database}{list(url.query)}":
        return f"{url.drivername}://***"
    host = url.host and url.host.rpartition("@")[2]
    address = URL.create(url.drivername, url.username, url.password, host, url.port, url.database)
    options = [
        f"{name}={','.join(url.normalized_query[name])}" for name in _PUBLIC if name in url.query
    ]
    return f"{address}?{'&'.join(options)}" if options else str(address)
