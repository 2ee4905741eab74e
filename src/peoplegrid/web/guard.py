"""What every request passes first: whom it is addressed to, where it comes from, and how large it is."""

from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from peoplegrid.web.limits import TooLargeError, limit

LOOPBACK = ("localhost", "127.0.0.1", "::1")


def host_name(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


class Guard:
    """With `hosts`, other names are refused, so that a web page cannot reach a server on its visitor's machine."""

    def __init__(self, app: ASGIApp, hosts: Collection[str] | None) -> None:
        self.app, self.hosts = app, hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers = Headers(scope=scope)
        names = [f"//{headers.get('host', '')}", *headers.getlist("origin")]
        if self.hosts is not None and any(host_name(name) not in self.hosts for name in names):
            problem = "This server answers only to its own address. To add a name, start it with --allow-host NAME."
            return await JSONResponse({"detail": problem}, 403)(scope, receive, send)
        try:
            limit("bytes", int(headers.get("content-length", 0)))
            waiting = await _whole_body(receive)
        except TooLargeError as error:
            return await JSONResponse({"detail": str(error)}, 413)(scope, receive, send)

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update({"X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"})
            await send(message)

        await self.app(scope, replay, send_marked)


async def _whole_body(receive: Receive) -> list[Message]:
    """The body as one message. It is counted as it arrives, since a client need not state its length."""
    body, message = bytearray(), {"more_body": True}
    while message.get("more_body"):
        message = dict(await receive())
        body += message.get("body", b"")  # type: ignore[arg-type]
        limit("bytes", len(body))
    return [{**message, "body": bytes(body)}]
