"""Passes bcid's commands and confident choices on to a device, one line of UTF-8 each.

    python examples/device.py --udp 127.0.0.1:9000
    python examples/device.py --serial COM3 --baud 115200     # needs pyserial

    command left    from continuous control
    choice lamp     from a selection
    stop            at the start and the end, and twice a second while the daemon or the signal is lost
    alive           twice a second otherwise

A program that is killed can send nothing, so let the device stop by itself after a second without a line.
"""

import argparse
import math
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from bcid.client import Client

MAX_AGE = 0.5
"""Seconds from the last sample behind a decision, past which it is dropped."""
SILENCE = 2.0
"""The daemon sends its status once a second."""
REPEAT = 0.5


class Relay:
    """All times are on the daemon's clock."""

    def __init__(self, send: Callable[[str], None], max_age: float = MAX_AGE) -> None:
        self._send, self._max_age = send, max_age
        self._heard = self._repeated = self._last_sample = -math.inf
        self._has_stream = self._has_rejected = self._was_ready = False
        self.every: float | None = None
        """Seconds between the windows of continuous control. A missing one tells of a stall before the status does."""

    def handle(self, event: dict, now: float) -> None:
        kind = event["type"]
        if kind == "status":
            self._heard, self._has_stream = event["time"], event["stream"] == "live"
        elif kind == "prediction":
            # A decision follows the prediction that made it.
            self._last_sample, self._has_rejected = event["time"] - event["age"], False
        elif kind == "trial_rejected":
            self._has_rejected = True
        elif kind in ("session_ended", "daemon_restarted"):
            self._has_stream, self._last_sample = False, -math.inf
        elif kind == "command":
            self._pass_on(f"command {event['label']}", now)
        elif kind == "selection" and event["reason"] == "confident" and event["choice"] is not None:
            self._pass_on(f"choice {event['choice']}", now)
        self._stop_if_lost(now)

    def tick(self, now: float) -> None:
        self._stop_if_lost(now)
        if abs(now - self._repeated) >= REPEAT:
            self._repeated = now
            self._send("alive" if self._is_ready(now) else "stop")

    def _stop_if_lost(self, now: float) -> None:
        was_ready, self._was_ready = self._was_ready, self._is_ready(now)
        if was_ready and not self._was_ready:
            self._send("stop")

    def _is_ready(self, now: float) -> bool:
        if self.every and abs(now - self._last_sample) > self.every + self._max_age:
            return False
        return self._has_stream and not self._has_rejected and abs(now - self._heard) <= SILENCE

    def _pass_on(self, line: str, now: float) -> None:
        if self._is_ready(now) and abs(now - self._last_sample) <= self._max_age:
            self._send(" ".join(line.split()))  # A name with a line break must not become two lines.
        else:
            print("Dropped a decision, as it is too old or the signal is lost.", file=sys.stderr)


@contextmanager
def open_udp(address: str) -> Iterator[Callable[[bytes], object]]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise ValueError(f"--udp takes HOST:PORT, not {address!r}")
    family, kind, _, _, target = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as link:
        yield lambda line: link.sendto(line, target)


@contextmanager
def open_serial(name: str, baud: int) -> Iterator[Callable[[bytes], object]]:
    try:
        import serial
    except ImportError:
        raise ValueError("--serial needs pyserial: pip install pyserial") from None

    def write(line: bytes) -> None:
        try:
            if port.out_waiting > 4 * len(line) + baud // 100:
                raise serial.SerialTimeoutException("the device does not take its lines")
            port.write(line)
        except serial.SerialTimeoutException:
            port.reset_output_buffer()  # What waits there would arrive stale.
            port.write(b"\n")
            raise

    with serial.Serial(name, baud, write_timeout=0.1) as port:
        yield write


def run(relay: Relay, bci: Client) -> None:
    settings = bci.send("settings")  # Not awaited, since the device must hear from us meanwhile.
    while True:
        if settings.done():
            relay.every = settings.result()["every"]
        for event in bci.listen(0.05):
            relay.handle(event, bci.clock() + bci.offset)
            if event["type"] == "daemon_restarted":
                settings = bci.send("settings")
        relay.tick(bci.clock() + bci.offset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    link = parser.add_mutually_exclusive_group(required=True)
    link.add_argument("--udp", metavar="HOST:PORT")
    link.add_argument("--serial", metavar="PORT")
    parser.add_argument("--baud", type=int, default=115200)
    parser.add_argument("--max-age", type=float, default=MAX_AGE, metavar="SECONDS")
    parser.add_argument("--commands", default="tcp://127.0.0.1:5555")
    parser.add_argument("--events", default="tcp://127.0.0.1:5556")
    parser.add_argument("--server-key")
    parser.add_argument("--client-key")
    options = parser.parse_args()
    for name in {"SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"}.intersection(dir(signal)):
        signal.signal(getattr(signal, name), lambda *_: sys.exit())
    keys = {"server_key": options.server_key, "client_key": options.client_key}
    try:
        with open_udp(options.udp) if options.udp else open_serial(options.serial, options.baud) as write:
            write(b"stop\n")
            try:
                bci = Client(options.commands, options.events, time.perf_counter, 30, **keys)
                run(Relay(lambda line: write(f"{line}\n".encode()), options.max_age), bci)
            finally:
                for _ in range(3):  # A datagram can be lost.
                    with suppress(OSError):
                        write(b"stop\n")
    except (OSError, ValueError) as error:
        sys.exit(f"device.py: {error}")


if __name__ == "__main__":
    main()
