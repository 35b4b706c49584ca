"""A client for bcid in one file. It needs only pyzmq and runs on Python 3.8, so it can be copied beside an experiment.

    with Client(clock=core.getTime) as bci:
        trial_id = bci.trial()
        for event in bci.events():
            if event["type"] == "label_request":
                bci.label(event["trial_id"], "left")

A thread does all the talking, so only the methods that return an answer wait. Commands are sent again until they are
answered, also across a restart of the daemon. Times that you give are on your `clock`.
"""

from __future__ import annotations

import itertools
import json
import queue
import threading
import time
import uuid
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from typing import Any

import zmq
import zmq.auth

RETRY_SECONDS = 1.0
RETRIED_ERRORS = ("not_ready", "busy", "storage")
CLOCK_PROBES, PROBE_SECONDS = 8, 0.5
REMEMBERED = 10_000


class BcidError(Exception):
    """The daemon refused a command."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


class _Outgoing:
    def __init__(self, body: dict[str, Any], reported: bool) -> None:
        self.body, self.reported = body, reported
        self.future: Future[dict[str, Any]] = Future()
        self.frame = b""
        self.due = 0.0


class Client:
    def __init__(
        self,
        commands: str = "tcp://127.0.0.1:5555",
        events: str = "tcp://127.0.0.1:5556",
        clock: Callable[[], float] = time.perf_counter,
        timeout: float = 5.0,
        server_key: str | None = None,
        client_key: str | None = None,
    ) -> None:
        """Waits for the daemon, at most `timeout` seconds. The keys are its `.key` and your `.key_secret` file."""
        self.clock, self.timeout = clock, timeout
        self.offset = 0.0
        """The daemon's clock minus yours."""
        self._context: zmq.Context[Any] = zmq.Context()
        self._context.linger = 0
        self._keys = (
            (zmq.auth.load_certificate(server_key)[0], *zmq.auth.load_certificate(client_key))
            if server_key and client_key
            else None
        )
        self._addresses = commands, events
        self._events: queue.Queue[dict[str, Any]] = queue.Queue()
        self._unanswered: OrderedDict[int, _Outgoing] = OrderedDict()
        self._sessions: OrderedDict[str, str] = OrderedDict()
        self._probes: deque[tuple[float, float]] = deque(maxlen=CLOCK_PROBES)
        self._ids, self._lock, self._ready = itertools.count(1), threading.Lock(), threading.Event()
        self._run: str | None = None
        self._closed = False
        self._bell = self._context.socket(zmq.PUSH)
        self._bell.bind("inproc://bell")
        self._thread = threading.Thread(target=self._talk, daemon=True)
        self._thread.start()
        if not self._ready.wait(timeout):
            self.close()
            raise TimeoutError(f"no bcid answers at {commands} and {events}; is it running, and are the keys right?")

    # These return at once. A refusal arrives as a `command_failed` event, and in the future.

    def trial(self, onset: float | None = None, trial_id: str | None = None, **fields: Any) -> str:
        """Announces a trial, by default of this instant, and gives its id. Fields: `label`, `selection_id`, `lit`."""
        onset, trial_id = self.clock() if onset is None else onset, trial_id or uuid.uuid4().hex
        self.send("trial", trial_id=trial_id, onset=onset, **fields)
        return trial_id

    def selection(self, options: Sequence[str], selection_id: str | None = None, **fields: Any) -> str:
        """Opens a selection and gives its id. Fields: `prior`, `classes`, `label`, `confidence`, `max_trials`."""
        selection_id = selection_id or uuid.uuid4().hex
        self.send("selection", selection_id=selection_id, options=list(options), **fields)
        return selection_id

    def label(self, trial_id: str | None = None, label: str | None = None, **target: Any) -> Future[dict[str, Any]]:
        """Done once the label is on disk. In place of `trial_id`: `selection_id`, or `start` and `stop`."""
        return self.send("label", trial_id=trial_id, label=label, **target)

    def skip(self, trial_id: str | None = None, **target: Any) -> Future[dict[str, Any]]:
        return self.send("skip", trial_id=trial_id, **target)

    def undo(self, trial_id: str | None = None, **target: Any) -> Future[dict[str, Any]]:
        return self.send("undo", trial_id=trial_id, **target)

    def send(self, kind: str, **fields: Any) -> Future[dict[str, Any]]:
        """Any command. Fields that are `None` are left out."""
        return self._post(kind, fields, reported=True)[1]

    def events(self) -> list[dict[str, Any]]:
        """What has arrived since the last call. `daemon_restarted` and `command_failed` are the client's own."""
        return [self._events.get() for _ in range(self._events.qsize())]

    # These wait.

    def request(self, kind: str, **fields: Any) -> dict[str, Any]:
        """Any command's reply. Raises `BcidError` or `TimeoutError`."""
        key, future = self._post(kind, fields, reported=False)
        if not wait([future], self.timeout).done:
            with self._lock:
                self._unanswered.pop(key, None)
            raise TimeoutError(f"bcid did not answer {kind!r} within {self.timeout:g} s")
        return future.result()

    def status(self) -> dict[str, Any]:
        return self.request("status")

    def session(self, profile: str | None = None) -> dict[str, Any]:
        return self.request("session", profile=profile)

    def mode(self, mode: str) -> dict[str, Any]:
        return self.request("mode", mode=mode)

    def pending(self) -> list[dict[str, Any]]:
        return self.request("pending")["requests"]

    def suggest(self, n: int = 1, strategy: str | None = None) -> list[str]:
        return self.request("suggest", n=n, strategy=strategy)["trial_ids"]

    def listen(self, seconds: float) -> Iterator[dict[str, Any]]:
        """Events as they come, for this long."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            try:
                yield self._events.get(timeout=left)
            except queue.Empty:
                return

    def close(self) -> None:
        """Waits for what is unanswered. Raises `TimeoutError` rather than lose a label in silence."""
        if self._closed:
            return
        with self._lock:
            outgoing = list(self._unanswered.values())
        wait([each.future for each in outgoing], self.timeout)
        self._closed = True
        self._thread.join()
        self._context.destroy()
        if labels := [each.body for each in outgoing if "label" in each.body and not each.future.done()]:
            raise TimeoutError(f"bcid did not acknowledge these labels: {labels}")

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _post(self, kind: str, fields: dict[str, Any], reported: bool) -> tuple[int, Future[dict[str, Any]]]:
        body = {"type": kind, **{name: value for name, value in fields.items() if value is not None}}
        body.update({name: float(body[name]) + self.offset for name in ("onset", "start", "stop") if name in body})
        with self._lock:
            if kind == "session":
                body.setdefault("token", uuid.uuid4().hex)
            target = body.get("trial_id", body.get("selection_id", ""))
            if kind in ("trial", "selection"):
                self._sessions.pop(target, None)
            elif kind in ("label", "skip", "undo") and target in self._sessions:
                body.setdefault("session", self._sessions[target])
            key, outgoing = next(self._ids), _Outgoing(body, reported)
            outgoing.frame = json.dumps({**body, "id": key}, allow_nan=False).encode()
            self._unanswered[key] = outgoing
            if self._bell.poll(0, zmq.POLLOUT):
                self._bell.send(b"")
        return key, outgoing.future

    def _connect(self, kind: int, address: str) -> zmq.Socket[bytes]:
        socket = self._context.socket(kind)
        if self._keys:
            socket.curve_serverkey, socket.curve_publickey, socket.curve_secretkey = self._keys
        socket.ipv6 = "[" in address
        # Nothing queues up for an absent daemon, since what is unanswered is sent again.
        socket.immediate = kind == zmq.DEALER
        socket.connect(address)
        return socket

    def _talk(self) -> None:
        dealer, subscriber = self._connect(zmq.DEALER, self._addresses[0]), self._connect(zmq.SUB, self._addresses[1])
        subscriber.subscribe(b"")
        bell = self._context.socket(zmq.PULL)
        bell.connect("inproc://bell")
        poller, next_probe = zmq.Poller(), 0.0
        for socket in (dealer, subscriber, bell):
            poller.register(socket, zmq.POLLIN)
        while not self._closed:
            ready = dict(poller.poll(20))
            if dealer in ready:
                self._on_reply(json.loads(dealer.recv()), self.clock())
            if subscriber in ready:
                self._on_event(json.loads(subscriber.recv_multipart()[-1]))
            if bell in ready:
                bell.recv()
            now = time.monotonic()
            with self._lock:
                due = [each for each in self._unanswered.values() if each.due <= now]
            for outgoing in due:
                if not _try_send(dealer, outgoing.frame):
                    break
                outgoing.due = now + RETRY_SECONDS
            if now >= next_probe and _try_send(
                dealer, json.dumps({"type": "clock", "id": repr(self.clock())}).encode()
            ):
                next_probe = now + (PROBE_SECONDS if len(self._probes) == CLOCK_PROBES else 0.005)
            if self._run and len(self._probes) == CLOCK_PROBES:
                self._ready.set()

    def _on_reply(self, reply: dict[str, Any], arrival: float) -> None:
        key = reply.get("id")
        if isinstance(key, str):
            # The probe with the shortest round trip bounds the offset best.
            sent = float(key)
            self._probes.append((arrival - sent, reply["time"] - (sent + arrival) / 2))
            self.offset = min(self._probes)[1]
            return
        with self._lock:
            outgoing = self._unanswered.get(key or 0)
            if outgoing is None:
                return
            if not reply["ok"] and reply["error"]["code"] in RETRIED_ERRORS and outgoing.reported:
                outgoing.due = time.monotonic() + RETRY_SECONDS / 5
                return
            del self._unanswered[reply["id"]]
            self._note_session(reply)
        if reply["ok"]:
            outgoing.future.set_result(reply)
            return
        outgoing.future.set_exception(BcidError(reply["error"]["code"], reply["error"]["message"]))
        if outgoing.reported:
            self._deliver({"type": "command_failed", "command": outgoing.body, **reply["error"]})

    def _on_event(self, event: dict[str, Any]) -> None:
        if self._run not in (None, event["run"]):
            self._probes.clear()
            self._deliver({"type": "daemon_restarted"})
        self._run = event["run"]
        with self._lock:
            self._note_session(event)
        self._deliver(event)

    def _note_session(self, message: dict[str, Any]) -> None:
        """So that a late label names its own sitting, and reaches the right person."""
        target = message.get("trial_id", message.get("selection_id"))
        if target is not None and "session" in message:
            self._sessions[target] = message["session"]
            if len(self._sessions) > REMEMBERED:
                self._sessions.popitem(last=False)

    def _deliver(self, event: dict[str, Any]) -> None:
        if self._events.qsize() < 10 * REMEMBERED:
            self._events.put(event)


def _try_send(socket: zmq.Socket[bytes], frame: bytes) -> bool:
    try:
        socket.send(frame, zmq.DONTWAIT)
    except zmq.Again:
        return False
    return True
