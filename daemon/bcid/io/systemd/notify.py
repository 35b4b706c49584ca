"""Tells systemd how the service is. Outside systemd, it does nothing."""

import contextlib
import os
import socket
import sys
import time

MAX_FIELD_CHARS = 900
"""systemd ignores a message of over 4096 bytes, and the `READY=1` in it."""


class Notifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._ping_every = int(os.environ.get("WATCHDOG_USEC", "0")) / 1e6 / 3
        self._next_ping = 0.0

    def ready(self, status: str) -> None:
        self._send("READY=1", f"STATUS={status}")

    def status(self, status: str) -> None:
        self._send(f"STATUS={status}")

    def still_starting(self, seconds: float) -> None:
        self._send(f"EXTEND_TIMEOUT_USEC={round(seconds * 1e6)}")

    def reloading(self) -> None:
        self._send("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def feed_watchdog(self, now: float) -> None:
        if self._ping_every and now >= self._next_ping:
            self._next_ping = now + self._ping_every
            self._send("WATCHDOG=1")

    def _send(self, *fields: str) -> None:
        if sys.platform == "win32" or not self._address:
            return
        # A stream's name is anybody's text, and must not start a field of its own.
        message = "\n".join(field.replace("\n", " ")[:MAX_FIELD_CHARS] for field in fields).encode(errors="replace")
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
            connection.sendto(message, socket.MSG_DONTWAIT, self._address)
