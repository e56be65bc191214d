"""The dashboard, for staff: `path("firm/", include("firm_contrib.django.urls"))`."""

from typing import Any

from asgiref.sync import async_to_sync
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db import connections, transaction
from django.http import HttpResponse
from django.urls import NoReverseMatch, path, reverse
from django.views.decorators.csrf import csrf_exempt

from firm_contrib.django.configuration import given
from firm_contrib.django.objects import audit, cache, channel, queue
from firm_core.text import refuse_unknown
from firm_dashboard import Dashboard

_options = dict(given().get("DASHBOARD", {}))
refuse_unknown("dashboard option", _options, ("permission", "read_only", "record_actions"))
_permission = _options.pop("permission", None)
_dashboard = Dashboard(
    queue, cache, channel, audit, auth=lambda request: request.scope["firm.who"], **_options
)


@csrf_exempt  # the dashboard has its own
def dashboard(request: Any, rest: str = "") -> Any:
    user = request.user
    if not user.is_authenticated:
        return redirect_to_login(request.get_full_path(), _login_url())
    if not (user.is_active and user.is_staff and (not _permission or user.has_perm(_permission))):
        raise PermissionDenied
    scope = {
        "type": "http",
        "method": request.method,
        "scheme": request.scheme,
        "path": request.path,
        "root_path": request.path.removesuffix(rest).rstrip("/"),
        "query_string": request.META.get("QUERY_STRING", "").encode(),
        "headers": [(k.lower().encode(), v.encode("latin-1")) for k, v in request.headers.items()],
        "client": (request.META.get("REMOTE_ADDR", ""), 0),
        "firm.who": user.get_username(),
    }
    return async_to_sync(_answer)(scope, request.body)


async def _answer(scope: dict[str, Any], body: bytes) -> Any:
    response = HttpResponse()

    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    async def send(message: dict[str, Any]) -> None:
        response.status_code = message.get("status", response.status_code)
        for name, value in message.get("headers", ()):
            if name == b"set-cookie":
                response.cookies.load(value.decode("latin-1"))
            else:
                response[name.decode()] = value.decode("latin-1")
        response.write(message.get("body", b""))

    await _dashboard(scope, receive, send)
    return response


def _login_url() -> str | None:
    try:
        return str(reverse("admin:login"))
    except NoReverseMatch:
        return None  # which stands for LOGIN_URL


for _alias in connections:  # on SQLite, a request's transaction would keep its actions waiting
    transaction.non_atomic_requests(_alias)(dashboard)

app_name = "firm"
urlpatterns = [path("", dashboard, name="dashboard"), path("<path:rest>", dashboard)]
