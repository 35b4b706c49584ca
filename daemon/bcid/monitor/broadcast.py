"""Sends each topic's latest value to every open page. A slow page misses versions, and holds up nobody."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from bcid.protocol.codec import encode


class Broadcaster:
    def __init__(self) -> None:
        self._messages: dict[str, bytes] = {}
        self._pages: set[asyncio.Event] = set()
        self.watched = asyncio.Event()
        """Set while a page is open."""

    def post(self, topic: str, value: Any) -> None:
        message = encode({"topic": topic, "value": value})
        if message != self._messages.get(topic):
            self._messages[topic] = message
            for news in self._pages:
                news.set()

    async def relay(self, send: Callable[[str], Awaitable[None]]) -> None:
        """Sends one page everything, then what changes, until cancelled."""
        news = asyncio.Event()
        sent: dict[str, bytes] = {}
        self._pages.add(news)
        self.watched.set()
        try:
            while True:
                news.clear()
                for topic in list(self._messages):
                    if sent.get(topic) is not self._messages[topic]:
                        sent[topic] = self._messages[topic]
                        await send(sent[topic].decode())
                await news.wait()
        finally:
            self._pages.remove(news)
            if not self._pages:
                self.watched.clear()
