"""The monitor's one connection to the daemon, shared by all pages. With none open, it only listens."""

import asyncio
import itertools
import time
from contextlib import suppress
from typing import Any

from bcid.client import BcidError as Refused
from bcid.client import Client
from bcid.monitor import actions
from bcid.monitor.broadcast import Broadcaster
from bcid.monitor.session_view import Message, SessionView
from bcid.protocol import SILENCE_SECONDS

TICK = 0.2
SIGNAL_EVERY, LONGEST_SIGNAL = 0.25, 2.0
QUEUE_EVERY = 2.0
"""Another client's skip and a request's expiry raise no event."""
TIMEOUT = 3.0


class DaemonClient:
    def __init__(self, client_options: dict[str, Any], broadcaster: Broadcaster) -> None:
        self._options, self._broadcaster = client_options, broadcaster
        self._client: Client | None = None
        self._view: SessionView | None = None
        self._items: list[Message] = []
        self._heard = -SILENCE_SECONDS
        self._queue_is_stale = asyncio.Event()
        self._queue_turn = asyncio.Lock()
        """Keeps a list that was fetched before an answer from bringing its trial back."""
        self._post_link()

    async def run(self) -> None:
        while self._client is None:
            with suppress(TimeoutError):
                self._client = await asyncio.to_thread(Client, **self._options, clock=time.time, timeout=TIMEOUT / 2)
        self._client.timeout = TIMEOUT
        with self._client:
            async with asyncio.TaskGroup() as tasks:
                for work in (self._listen(self._client), self._follow_signal(), self._follow_queue()):
                    tasks.create_task(work)

    async def act(self, action: actions.Action) -> Message:
        """The daemon's reply. Raises `Refused`, or `TimeoutError` if the outcome is unknown."""
        async with self._queue_turn:
            if not (self._view and self._is_live):
                raise Refused("no_daemon", "the daemon is not answering, so nothing was sent")
            if not action.session == self._view.session == (await self._ask("status"))["session"]:
                raise Refused("stale_page", "that session has ended, so nothing was sent")
            try:
                return await self._perform(action)
            finally:
                self._queue_is_stale.set()

    async def _perform(self, action: actions.Action) -> Message:
        if isinstance(action, actions.StartSession) and action.profile is not None:
            _check_profile(action, [each["name"] for each in (await self._ask("profiles"))["profiles"]])
        reply = await self._ask(action.type, **action.command_fields())
        if isinstance(action, actions.Label | actions.Skip):
            self._post_queue([item for item in self._items if (item["kind"], item["id"]) != (action.kind, action.id)])
        return reply

    @property
    def _is_live(self) -> bool:
        return self._view is not None and time.monotonic() - self._heard < SILENCE_SECONDS

    async def _ask(self, kind: str, **fields: Any) -> Message:
        assert self._client
        return await asyncio.to_thread(self._client.request, kind, **fields)

    async def _listen(self, client: Client) -> None:
        for tick in itertools.count():
            for event in client.events():
                self._note(event)
            self._post_link()
            if view := self._view:
                self._broadcaster.post("status", {**view.status, "epoch": round(-client.offset, 1)})
                for topic in ("prediction", "outcome", "calibration"):
                    self._broadcaster.post(topic, getattr(view, topic))
                self._broadcaster.post("log", list(view.log))
                if tick % round(1 / TICK) == 0:
                    self._broadcaster.post("history", view.history.view())
            await asyncio.sleep(TICK)

    def _note(self, event: Message) -> None:
        if event["type"] == "status":
            self._heard = time.monotonic()
        if self._view and event.get("session") == self._view.session:
            self._view.note(event)
            if event["type"] in ("label_request", "model_updated"):
                self._queue_is_stale.set()
        elif self._view and "session" in event:
            # A session's first trials can come before its first status.
            self._begin({**self._view.status, "session": event["session"], "profile": event["profile"]})
            self._note(event)
        elif event["type"] == "status":
            self._begin(event)

    def _begin(self, status: Message) -> None:
        self._view = SessionView(status)
        self._broadcaster.post("history", self._view.history.view())
        self._post_queue([])
        self._queue_is_stale.set()

    async def _follow_signal(self) -> None:
        last = -LONGEST_SIGNAL
        while await self._broadcaster.watched.wait():
            started = time.monotonic()
            if self._view and self._is_live and self._view.status["stream"] == "live":
                with suppress(Refused, TimeoutError):
                    # With some overlap, which the page drops, as chunks do not come evenly.
                    reply = await self._ask("signal", seconds=min(started - last + 0.5, LONGEST_SIGNAL))
                    last = started
                    names = reply["channels"]
                    health = [reply["health"].get(name) for name in names]
                    self._broadcaster.post("signal", {**reply, "health": health})
            await asyncio.sleep(started + SIGNAL_EVERY - time.monotonic())

    async def _follow_queue(self) -> None:
        while await self._broadcaster.watched.wait():
            self._queue_is_stale.clear()
            with suppress(Refused, TimeoutError):
                async with self._queue_turn:
                    await self._fetch_queue()
            await asyncio.sleep(TICK)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._queue_is_stale.wait(), QUEUE_EVERY)

    async def _fetch_queue(self) -> None:
        if not (self._view and self._is_live):
            return
        view = self._view
        requests, review = (await self._ask("pending"))["requests"], []
        with suppress(Refused, TimeoutError):  # A faulty or slow ranking must not hide the requests.
            review = (await self._ask("review"))["trials"]
        # Neither reply names its session, and the next one may use the same ids.
        if (await self._ask("status"))["session"] == view.session and view is self._view:
            self._post_queue(view.label_queue(requests, review))

    def _post_queue(self, items: list[Message]) -> None:
        assert self._view
        self._items = items
        self._broadcaster.post("queue", {"session": self._view.session, "items": items})

    def _post_link(self) -> None:
        state = "live" if self._is_live else "gone" if self._view else "waiting"
        self._broadcaster.post("link", {"state": state, "address": self._options["commands"]})


def _check_profile(action: actions.StartSession, names: list[str]) -> None:
    """The daemon would refuse these too, but its refusal ends the current session."""
    if not action.create and action.profile not in names:
        raise Refused("unknown_profile", f"there is no profile {action.profile!r}")
    if action.create and (taken := [name for name in names if name.casefold() == str(action.profile).casefold()]):
        raise Refused(
            "bad_profile", f"there is a profile {taken[0]!r} already. Choose it from the list, or another name"
        )
