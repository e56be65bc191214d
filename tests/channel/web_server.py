"""A page with an EventSource, and its stream: `web_server.py asgi|wsgi PORT`."""

import sys
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

import uvicorn
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Route

from firm_channel import Channel, EventStream

PAGE = """<script>
const source = new EventSource("/events");
const note = (text) => console.log(`<<${text}>>`);
source.onopen = () => note("open");
source.onmessage = (event) => note(JSON.stringify(JSON.parse(event.data).payload));
source.addEventListener("missed", () => note("missed"));
</script>"""

channel = Channel()


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


def wsgi(environ, start_response):
    if environ["PATH_INFO"] == "/events":
        return EventStream(channel, "news").wsgi(environ, start_response)
    start_response("200 OK", [("content-type", "text/html")])
    return [PAGE.encode()]


async def events(request):
    return EventStream(channel, "news").asgi


async def page(request):
    return HTMLResponse(PAGE)


if __name__ == "__main__":
    port = int(sys.argv[2])
    if sys.argv[1] == "asgi":
        app = Starlette(routes=[Route("/", page), Route("/events", events)])
        uvicorn.run(app, host="127.0.0.1", port=port)
    else:
        make_server("127.0.0.1", port, wsgi, Server).serve_forever()
