"""Imports the modules that define jobs. A stored job never names code to import."""

import sys
from importlib import import_module

from django.conf import settings
from django.tasks import Task, task_backends
from django.urls import get_resolver
from django.utils.module_loading import autodiscover_modules

from firm_contrib.django.configuration import given
lazy from firm_contrib.django.task_backend import TaskBackend


def discover() -> None:
    autodiscover_modules("tasks", "jobs")
    for name in given().get("IMPORTS", ()):
        import_module(name)
    if getattr(settings, "ROOT_URLCONF", None):
        _ = get_resolver().url_patterns  # and so whatever a view could enqueue
    # A task of another backend can come to ours by `using(backend=...)`.
    if ours := [one for one in task_backends.all() if isinstance(one, TaskBackend)]:
        for module in list(sys.modules.values()):
            for value in list(getattr(module, "__dict__", {}).values()):
                if issubclass(type(value), Task):  # `isinstance` would wake a lazy object
                    ours[0].define(value)
