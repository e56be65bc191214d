"""A URL as it may appear in logs and errors."""

from sqlalchemy import URL

from firm_core.urls.parsing import password_ran_past_host

# Any other option may hold a secret: the URL of a user's engine can carry anything.
_PUBLIC = ("host", "port", "unix_socket", "sslmode", "ssl_mode")


def shown(url: URL) -> str:
    """Say where the database is and which TLS mode applies, without any secret."""
    if url.get_backend_name() == "sqlite":
        return f"{url.drivername}:///{url.database or ''}"
    if password_ran_past_host(url):
        return f"{url.drivername}://***"
    host = url.host and url.host.rpartition("@")[2]
    address = URL.create(url.drivername, url.username, url.password, host, url.port, url.database)
    options = [
        f"{name}={','.join(url.normalized_query[name])}" for name in _PUBLIC if name in url.query
    ]
    return f"{address}?{'&'.join(options)}" if options else str(address)
