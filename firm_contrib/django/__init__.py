"""The Django app: its four objects, and the classes that Django's settings name."""

lazy from firm_contrib.django.cache_backend import CacheBackend as CacheBackend
lazy from firm_contrib.django.layer.layer import ChannelLayer as ChannelLayer
lazy from firm_contrib.django.middleware import AuditContext as AuditContext
lazy from firm_contrib.django.objects import audit as audit
lazy from firm_contrib.django.objects import cache as cache
lazy from firm_contrib.django.objects import channel as channel
lazy from firm_contrib.django.objects import queue as queue
lazy from firm_contrib.django.task_backend import TaskBackend as TaskBackend
lazy from firm_contrib.django.tracking import track as track
