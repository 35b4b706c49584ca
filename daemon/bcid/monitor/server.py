"""Serves the page and its WebSocket on loopback, to this page alone."""

import asyncio
import json
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler
from plotly.offline import get_plotlyjs
from pydantic import ValidationError

from bcid.client import BcidError as Refused
from bcid.errors import BcidError
from bcid.monitor.actions import ACTIONS
from bcid.monitor.broadcast import Broadcaster
from bcid.monitor.daemon_client import DaemonClient
from bcid.monitor.session_view import Message

STATIC = Path(__file__).with_name("static")
MAX_ACTION_BYTES = 4096
WRONG_TOKEN = 4401
HEADERS = {
    # Plotly writes inline styles.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:;"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@web.middleware
async def only_this_page(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Host stops a site whose name has been pointed at loopback. Its port is free, so that a tunnel works."""
    name, _, port = request.headers.get("Host", "").partition(":")
    if name not in ("127.0.0.1", "localhost") or (port and not port.isdecimal()):
        raise web.HTTPForbidden(text="The monitor answers only to 127.0.0.1 and localhost.")
    own = f"http://{request.host}"
    if request.headers.get("Origin", None if request.path == "/socket" else own) != own:
        raise web.HTTPForbidden(text="The monitor answers only its own page.")
    return await handler(request)


def make_app(broadcaster: Broadcaster, daemon: DaemonClient, token: str) -> web.Application:
    plotly = cache(lambda: get_plotlyjs().encode())

    async def page(_: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "index.html")

    async def library(_: web.Request) -> web.Response:
        return web.Response(body=plotly(), content_type="text/javascript", charset="utf-8")

    async def converse(request: web.Request) -> web.WebSocketResponse:
        peer = web.WebSocketResponse(heartbeat=10, max_msg_size=MAX_ACTION_BYTES, compress=False)
        await peer.prepare(request)
        if token and not secrets.compare_digest(request.query.get("token", "").encode(), token.encode()):
            await peer.close(code=WRONG_TOKEN)
            return peer

        async def send(text: str) -> None:
            with suppress(ConnectionError):  # The loop below sees the end too.
                await peer.send_str(text)

        relay = asyncio.create_task(broadcaster.relay(send))
        try:
            async for message in peer:
                if message.type is WSMsgType.TEXT:
                    await send(json.dumps({"topic": "done", "value": await _perform(daemon, message.data)}))
        finally:
            relay.cancel()
        return peer

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)

    app = web.Application(middlewares=[only_this_page])
    app.on_response_prepare.append(add_headers)
    app.add_routes([web.get("/", page), web.get("/plotly.js", library), web.get("/socket", converse)])
    app.router.add_static("/static", STATIC)
    return app


async def _perform(daemon: DaemonClient, text: str) -> Message:
    """The daemon's `reply`, or the `error` in words."""
    try:
        return {"error": None, "reply": await daemon.act(ACTIONS.validate_json(text))}
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"][1:])) or "action"
        return {"error": str(first["ctx"]["error"]) if first["type"] == "value_error" else f"{field}: {first['msg']}"}
    except Refused as refusal:
        return {"error": str(refusal).removeprefix(f"{refusal.code}: ")}
    except TimeoutError:
        return {"error": "the daemon did not answer, so this may or may not have been done"}


async def serve(client_options: dict[str, Any], port: int, token: str, say: Callable[[str], None]) -> None:
    """Runs until cancelled. With a `token`, only a page whose address holds it hears or does anything."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BcidError(f"cannot serve on port {port}: {error.strerror}. Choose another with --port") from None
    broadcaster = Broadcaster()
    daemon = DaemonClient(client_options, broadcaster)
    runner = web.AppRunner(make_app(broadcaster, daemon, token), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        say(f"http://127.0.0.1:{listener.getsockname()[1]}/{f'?token={token}' if token else ''}")
        await daemon.run()
    finally:
        await runner.cleanup()
