"""`firm dashboard` and `firm metrics`."""

import logging
import secrets
import socket
import threading
from collections import Counter
from importlib.util import find_spec

import click

from firm_contrib.packages import Found, with_those_in_use
from firm_core import settings as settings_reader
from firm_core.console import flags, logs
from firm_core.errors import ConfigurationError, MissingExtra
from firm_core.signals import StopSignals
from firm_dashboard.settings import Settings


@click.command()
@flags.for_settings(Settings)
@logs.options
@with_those_in_use
def dashboard(found: list[Found]) -> None:
    """Serve the dashboard, for the packages that have tables.

    It asks for FIRM_DASHBOARD_PASSWORD. Without that, it prints a link with a token.
    """
    if not find_spec("uvicorn"):
        raise MissingExtra("The dashboard", "dashboard")
    import uvicorn

    from firm_dashboard import Dashboard, Password

    settings = settings_reader.read(Settings, {})
    logs.configure()
    settings_reader.report_strays(Settings, logging.getLogger("firm.dashboard"))
    if settings.record_actions:
        _refuse_unsigned_events(found)
    _refuse_twins(found)
    secret = settings.password or secrets.token_urlsafe()
    application = Dashboard(
        *(one.source for one in found),
        auth=Password(secret),
        read_only=settings.read_only,
        record_actions=settings.record_actions,
    )
    # No access log: a URL may hold the token, or a cache's key.
    config = uvicorn.Config(application, log_level="warning", log_config=None, access_log=False)
    server, signals = uvicorn.Server(config), StopSignals()
    with _listening(settings.host, settings.port) as listener:
        link = _link(listener) + ("/" if settings.password else f"/?token={secret}")
        click.echo(f"The dashboard serves {link}", err=True)
        if signals.deliver_to(lambda now: setattr(server, "should_exit", True)):
            server.run([listener])


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Where to listen.")
@click.option("--port", default=9787, show_default=True, type=click.IntRange(0, 65535))
@click.option("--once", is_flag=True, help="Print them and exit, as for a textfile collector.")
@with_those_in_use
def metrics(found: list[Found], host: str, port: int, once: bool) -> None:
    """Serve Prometheus metrics, for the packages that have tables."""
    from firm_contrib.metrics import Collector, prometheus

    _refuse_twins(found)
    registry = prometheus.CollectorRegistry()
    registry.register(Collector(*(one.source for one in found), own_reads=False))
    if once:
        click.echo(prometheus.generate_latest(registry), nl=False)
        return
    logs.configure()
    signals, stopped = StopSignals(), threading.Event()
    try:
        server, _ = prometheus.start_http_server(port, host, registry)
    except OSError as error:
        raise _cannot_listen(host, port, error) from None
    click.echo(f"It serves the metrics at {_link(server.socket)}/metrics", err=True)
    if signals.deliver_to(lambda now: stopped.set()):
        stopped.wait()
    server.shutdown()


def _refuse_twins(found: list[Found]) -> None:
    for package, count in Counter(one.package for one in found).items():
        if count > 1 and package != "cache":
            raise ConfigurationError(
                f"The app has {count} of the {package}. Choose one with --app module:attribute."
            )


def _refuse_unsigned_events(found: list[Found]) -> None:
    for audit in (one.source for one in found if one.package == "audit"):
        if audit.stats().is_signed and not audit.settings.key:
            raise ConfigurationError(
                "The audit log is signed, so record_actions needs its key: "
                "set FIRM_AUDIT_KEY, or give --app."
            )


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise _cannot_listen(host, port, error) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _cannot_listen(host: str, port: int, error: OSError) -> ConfigurationError:
    return ConfigurationError(f"Cannot listen on {host}:{port}: {error.strerror}. Try --port.")


def _link(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
