import os

from asgiref.sync import async_to_sync
from channels.layers import get_channel_layer
from django.core.cache import cache
from django.db import transaction
from django.http import JsonResponse
from django.tasks import default_task_backend

import firm_contrib
from firm_contrib.django import audit
from shop.models import Order
from shop.tasks import ship


def order(request, name):
    with transaction.atomic():
        result = ship.enqueue(Order.objects.create(name=name).pk)
        event = {"type": "order.placed", "name": name}
        async_to_sync(get_channel_layer().group_send)("orders", event)
        transaction.set_rollback(name == "refused")
    return JsonResponse({"id": result.id})


async def note(request):
    await audit.arecord("note.taken")
    return JsonResponse({})


def result(request, result_id):
    found = default_task_backend.get_result(result_id)
    return JsonResponse({"value": found.return_value if found.is_finished else None})


def visits(request):
    return JsonResponse(
        {"count": cache.incr("visits"), "pid": os.getpid(), "at": firm_contrib.__file__}
    )
