"""Tells the audit log whose request it is."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from inspect import iscoroutinefunction, markcoroutinefunction
from typing import Any

from django.contrib.auth import get_user
from django.utils.functional import SimpleLazyObject, empty

from firm_contrib.django.objects import audit
from firm_contrib.web import is_within, request_scope
from firm_core.offloading import running_loop


class AuditContext:
    """Each event of a request gets its user, its id and the client's address.

    The user is looked up at each event, so a request that records nothing runs no query for it.
    """

    sync_capable = async_capable = True

    def __init__(self, get_response: Callable[[Any], Any]) -> None:
        self._get_response = get_response
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)

    def __call__(self, request: Any) -> Any:
        if self._is_async:
            return self._serve_async(request)
        with _scope_of(request):
            return self._get_response(request)

    async def _serve_async(self, request: Any) -> Any:
        with _scope_of(request):
            return await self._get_response(request)


def _scope_of(request: Any) -> AbstractContextManager[None]:
    origin = request.META.get("HTTP_X_REQUEST_ID"), request.META.get("REMOTE_ADDR")
    return request_scope(audit, partial(_user_of, request), *origin)


def _user_of(request: Any) -> object:
    user: Any = getattr(request, "user", None)
    if type(user) is SimpleLazyObject and user._wrapped is empty:
        if running_loop():
            return _awaited_user_of(request)
        if is_within(get_user):
            return None
    return _if_stored(user)


async def _awaited_user_of(request: Any) -> object:
    return _if_stored(await request.auser())


def _if_stored(user: Any) -> object:
    """One who is anonymous, or has just been deleted, has no key."""
    return None if getattr(user, "pk", None) is None else user
