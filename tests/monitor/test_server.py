"""The monitor's process, as a page and as another site's page meet it."""

import asyncio
import socket
import sys
import time
from contextlib import asynccontextmanager

import aiohttp
import pytest
import zmq.auth
from bcid.cli import main
from bcid.client import Client
from bcid.monitor import daemon_client
from bcid.monitor.server import WRONG_TOKEN, serve
from click.testing import CliRunner
from yarl import URL


@asynccontextmanager
async def opened(url):
    url = URL(url)
    async with (
        aiohttp.ClientSession() as http,
        http.ws_connect(url.with_path("/socket").with_query(url.query), origin=str(url.origin())) as page,
    ):
        yield page


async def told(page, topic, where=lambda value: True):
    async with asyncio.timeout(60):
        while True:
            message = await page.receive_json()
            if message["topic"] == topic and where(message["value"]):
                return message["value"]


async def error_of(page, **action):
    await page.send_json(action)
    return (await told(page, "done"))["error"]


def test_only_its_own_page_is_answered(daemon, monitor):
    url = URL(monitor(daemon()).url)

    async def scenario():
        async with aiohttp.ClientSession() as http:
            for host, status in [(f"localhost:{url.port + 1}", 200), ("lab.example", 403), ("localhost.example", 403)]:
                async with http.get(url, headers={"Host": host}) as response:
                    assert response.status == status
                    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
            for origin in (None, "null", "http://lab.example", f"http://127.0.0.1:{url.port + 1}"):
                with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                    await http.ws_connect(url / "socket", origin=origin)
        async with opened(url) as page:
            assert (await told(page, "link"))["state"] == "waiting"
            label = {"type": "label", "kind": "trial", "id": "1", "label": "left"}
            assert "session: Field required" in await error_of(page, **label)
            assert "not answering" in await error_of(page, **label, session="s")
            assert "does not match" in await error_of(page, type="trial", session="s")
            await page.send_str("{")
            assert "Invalid JSON" in (await told(page, "done"))["error"]

    assert url.host == "127.0.0.1"
    asyncio.run(scenario())


def test_with_curve_the_page_needs_the_printed_token(daemon, monitor, tmp_path):
    _, secret = zmq.auth.create_certificates(tmp_path, "daemon")
    public, _ = zmq.auth.create_certificates(tmp_path, "app")
    url = URL(monitor(daemon(zmq={"secret_key": secret, "allowed_keys": [public]}).launch()).url)

    async def scenario():
        for query in ({}, {"token": "ü"}):
            async with opened(url.with_query(query)) as page:
                assert (await page.receive()).data == WRONG_TOKEN
        async with opened(url) as page:
            session = (await told(page, "status"))["session"]
            assert await error_of(page, type="mode", mode="frozen", session=session) is None
            await told(page, "status", lambda status: status["mode"] == "frozen")

    asyncio.run(scenario())


def test_pages_share_one_poll_and_a_stale_one_changes_nothing(daemon, monkeypatch):
    bcid, asked = daemon().start(), []
    outlet = bcid.plug_in()

    class Counting(Client):
        def request(self, kind, **fields):
            asked.append((kind, time.monotonic()))
            return super().request(kind, **fields)

    monkeypatch.setattr(daemon_client, "Client", Counting)

    async def play(seconds):
        """Keeps the stream live, by the daemon's own time."""
        until = bcid.ask("status")["time"] + seconds
        while bcid.ask("status")["time"] < until:
            outlet.play(None, 0.125)
            await asyncio.sleep(0.1)

    async def scenario():
        urls = asyncio.Queue()
        server = asyncio.create_task(
            serve({"commands": bcid.commands, "events": bcid.events_address}, 0, "", urls.put_nowait)
        )
        url = await urls.get()
        async with opened(url) as first, opened(url) as second:
            playing = asyncio.create_task(play(60))
            for page in (first, second) * 5:
                await told(page, "signal")
            playing.cancel()
            polls = [when for kind, when in asked if kind == "signal"]
            assert len(polls) - 2 <= (polls[-1] - polls[0]) / daemon_client.SIGNAL_EVERY

            earlier = bcid.trial("left", trial_id="1")["session"]
            bcid.ask("session", profile="next")
            current = bcid.trial("right", trial_id="1")["session"]
            label = {"type": "label", "kind": "trial", "id": "1", "label": "right"}
            for action in (label, {"type": "mode", "mode": "frozen"}, {"type": "session", "profile": None}):
                assert "session has ended" in await error_of(first, **action, session=earlier)
            status = bcid.ask("status")
            assert (status["n_labels"], status["mode"], status["session"]) == (0, "learn", current)
            await told(second, "queue", lambda queue: queue["session"] == current and queue["items"])
            assert await error_of(second, **label, session=current) is None
            assert bcid.ask("status")["n_labels"] == 1
        await play(1)
        asked.clear()
        await play(1)
        assert not asked
        server.cancel()
        await asyncio.wait([server])

    asyncio.run(scenario())


def test_a_port_in_use_is_named(daemon):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        result = CliRunner().invoke(main, ["monitor", str(daemon().config), "--port", port])
    assert result.exit_code == 1
    assert port in result.stderr and "--port" in result.stderr


def test_without_the_extra_one_line_says_how_to_get_it(daemon, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    result = CliRunner().invoke(main, ["monitor", str(daemon().config), "--port", "0"])
    assert result.exit_code == 1
    assert result.stderr.count("\n") == 1 and "plotly" in result.stderr and "[monitor]" in result.stderr
