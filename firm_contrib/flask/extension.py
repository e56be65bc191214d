"""Ties the application's objects to a Flask application."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any
from urllib.parse import urlencode

import click
from flask import Flask, Response, current_app, g, request
from flask.cli import ScriptInfo
lazy import flask_login

from firm_audit import AuditLog
from firm_contrib.packages import checked
from firm_contrib.web import is_within, request_scope, run_command
from firm_core.console import apps
from firm_core.events import check_callback
from firm_core.text import refusing_unknown_options
from firm_core.urls import locate
from firm_queue import Queue, RunningJob
lazy from firm_dashboard import Dashboard

_SCOPES = "firm.audit_scopes"
_LARGEST_FORM = 100_000


def signed_in_user() -> object:
    """`g.user`, or else Flask-Login's `current_user`."""
    manager = getattr(current_app, "login_manager", None)
    if (user := g.get("user")) is None and manager and not is_within(manager._load_user):
        user = flask_login.current_user
    return user if getattr(user, "is_authenticated", True) else None


@refusing_unknown_options
class Firm:
    """Jobs run in the application's context, and a request's audit events get its user.

    An object that names no database takes the application's.
    """

    def __init__(
        self,
        *objects: object,
        app: Flask | None = None,
        actor: Callable[[], object] = signed_in_user,
    ) -> None:
        check_callback("actor", actor)
        self.objects = checked(objects, "the extension")
        self._following = [one for one in self.objects if apps.follows_environment(one)]
        self._actor = actor
        self._app: Flask | None = None
        for queue in (one for one in objects if isinstance(one, Queue)):
            queue.around_run(self._in_app_context)
        if app is not None:
            self.init_app(app)

    def init_app(self, app: Flask) -> None:
        """Call it after Flask-SQLAlchemy's. Jobs run in the last application that was given."""
        self._app, app.extensions["firm"] = app, self
        if target := _database_of(app):
            for source in self._following:
                source._move_to(target)
        app.cli.add_command(_command)
        # First, so that it covers what the application's own functions record.
        app.before_request_funcs.setdefault(None, []).insert(0, self._open_scopes)
        app.teardown_request_funcs.setdefault(None, []).insert(0, _close_scopes)

    def mount_dashboard(
        self, app: Flask, prefix: str = "/firm", *, auth: Any = None, **options: bool
    ) -> None:
        """`auth` is a `Password`, or a function of no arguments, called in Flask's request."""
        prefix = "/" + prefix.strip("/")
        if asks := callable(auth):
            check_callback("auth", auth)
        dashboard = Dashboard(*self.objects, auth=_admitted if asks else auth, **options)

        def view(rest: str = "") -> Response:
            environ = {**request.environ, "firm.who": auth() if asks else None}
            environ["SCRIPT_NAME"] += prefix
            environ["PATH_INFO"] = environ["PATH_INFO"].removeprefix(prefix)
            request.max_content_length = _LARGEST_FORM
            form = urlencode([*request.form.items(multi=True)]).encode()  # a hook may have read it
            environ |= {"wsgi.input": io.BytesIO(form), "CONTENT_LENGTH": str(len(form))}
            return Response.from_app(dashboard.wsgi, environ, buffered=True)  # type: ignore[return-value]

        if csrf := app.extensions.get("csrf"):  # Flask-WTF's. The dashboard has its own.
            csrf.exempt(view)
        for rule in (f"{prefix}/", f"{prefix}/<path:rest>"):
            app.add_url_rule(rule, "firm_dashboard", view, methods=["GET", "POST"])

    def _in_app_context(self, job: RunningJob) -> Iterator[None]:
        with ExitStack() as stack:
            if self._app:
                stack.enter_context(self._app.app_context())
            yield

    def _open_scopes(self) -> None:
        stack = request.environ[_SCOPES] = ExitStack()
        origin = request.headers.get("x-request-id"), request.remote_addr
        for audit in (one for one in self.objects if isinstance(one, AuditLog)):
            stack.enter_context(request_scope(audit, lambda: self._actor(), *origin))


def _close_scopes(error: BaseException | None) -> None:
    if stack := request.environ.pop(_SCOPES, None):
        stack.close()


def _admitted(asked: Any) -> object:
    return asked.scope["wsgi_environ"]["firm.who"]


def _database_of(app: Flask) -> Any:
    if os.environ.get("FIRM_DATABASE_URL"):  # which the pytest fixture sets
        return None
    if url := app.config.get("FIRM_DATABASE_URL"):
        return locate(url, "the application's FIRM_DATABASE_URL")
    if "sqlalchemy" not in app.extensions:
        return None
    with app.app_context():
        engine = app.extensions["sqlalchemy"].engines.get(None)
    is_file = engine and engine.dialect.name == "sqlite"  # by its URL, it migrates itself
    return locate(engine.url, "Flask-SQLAlchemy") if is_file else engine


@click.command("firm", add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def _command(context: click.Context, arguments: tuple[str, ...]) -> None:
    """The `firm` command, on this application: try `flask firm queue start`."""
    if path := context.ensure_object(ScriptInfo).app_import_path:
        os.environ["FLASK_APP"] = path
    run_command(arguments, "firm_contrib.flask.app", "flask firm")
