"""What `manage.py firm` and its worker processes import: the project, with all its jobs."""

import django
from django.apps import apps

if not apps.ready:
    django.setup()

from firm_contrib.django.discovery import discover
from firm_contrib.django.objects import audit, cache, channel, queue

__all__ = ["audit", "cache", "channel", "queue"]

discover()
