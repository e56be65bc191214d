import os

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application
from django.core.cache import cache
from django.core.wsgi import get_wsgi_application
from shop.consumers import Orders

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")

wsgi = get_wsgi_application()
asgi = ProtocolTypeRouter({"http": get_asgi_application(), "websocket": Orders.as_asgi()})
cache.add("visits", 0)  # so that a preloading server forks with a connection open
