"""The command socket's thread: reads, checks and paces commands, and sends every reply."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import zmq

from bcid.adapters.sockets import Sockets
from bcid.protocol.codec import Refusal, Reply, encode, parse_command, parse_object
from bcid.protocol.commands import Command, GetClock, GetReview, GetSignal, Suggest

COMMANDS_PER_SECOND = 2000
BURST = 200
SIGNAL_COST = 40
"""A `signal` command counts as this many others."""
MAX_UNANSWERED = 2000
MAX_RANKINGS_PER_CLIENT, MAX_RANKINGS = 2, 6
"""Rankings are slow, and labels queue behind them."""


class Ticket(NamedTuple):
    route: tuple[bytes, ...]
    id: Any
    is_ranking: bool = False


class Reception:
    def __init__(self, sockets: Sockets, clock: Callable[[], float], handle: Callable[[Ticket, Command], None]) -> None:
        self._sockets, self._clock, self._handle = sockets, clock, handle
        self._unanswered: Counter[tuple[bytes, bool]] = Counter()
        self._free_at = 0.0
        self._posting = threading.Lock()

    def reply(self, ticket: Ticket, reply: Reply) -> None:
        """Any thread may call this, once for each ticket that `handle` was given."""
        frames = _frames(ticket, reply)
        with self._posting:
            self._unanswered -= Counter([(ticket.route[0], ticket.is_ranking)])
            self._sockets.replies_in.send_multipart(frames)

    def serve(self, stopping: threading.Event) -> None:
        commands, replies = self._sockets.commands, self._sockets.replies_out
        poller = zmq.Poller()
        poller.register(commands, zmq.POLLIN)
        poller.register(replies, zmq.POLLIN)
        while not stopping.is_set():
            ready = dict(poller.poll(200))
            if replies in ready:
                self.send_replies()
            if commands in ready:
                self._receive(commands.recv_multipart())

    def send_replies(self) -> None:
        while self._sockets.replies_out.poll(0):
            self._sockets.commands.send_multipart(self._sockets.replies_out.recv_multipart())

    def _receive(self, frames: list[bytes]) -> None:
        # REQ ends its envelope with an empty frame, and DEALER need not send one.
        body_starts = frames.index(b"", 1) + 1 if b"" in frames[1:-1] else 1
        ticket, cost = Ticket(tuple(frames[:body_starts]), None), 1 + sum(map(len, frames)) // 1024
        try:
            if len(frames) != body_starts + 1:
                raise Refusal("bad_json", "a command is one frame of UTF-8 JSON")
            body = parse_object(frames[-1])
            ticket = ticket._replace(id=body.get("id"))
            command = parse_command(body)
            if isinstance(command, GetClock):
                self._sockets.commands.send_multipart(_frames(ticket, {"ok": True, "time": self._clock()}))
            else:
                cost = SIGNAL_COST if isinstance(command, GetSignal) else cost
                self._handle(self._admit(ticket, command), command)
        except Refusal as refusal:
            self._sockets.commands.send_multipart(_frames(ticket, refusal.reply()))
        self._pace(min(cost, SIGNAL_COST))

    def _admit(self, ticket: Ticket, command: Command) -> Ticket:
        is_ranking = isinstance(command, Suggest | GetReview)
        with self._posting:
            own = self._unanswered[ticket.route[0], is_ranking]
            everyones = sum(count for (_, ranking), count in self._unanswered.items() if ranking == is_ranking)
            limits = (MAX_RANKINGS_PER_CLIENT, MAX_RANKINGS) if is_ranking else (MAX_UNANSWERED, 4 * MAX_UNANSWERED)
            if own >= limits[0] or everyones >= limits[1]:
                raise Refusal("busy", "too many commands await their replies; send this again after them")
            self._unanswered[ticket.route[0], is_ranking] += 1
        return ticket._replace(is_ranking=is_ranking)

    def _pace(self, cost: int) -> None:
        """A flood is slowed down, not refused. The socket takes its clients in turn, so the others get through."""
        now = time.monotonic()
        self._free_at = max(self._free_at, now - BURST / COMMANDS_PER_SECOND) + cost / COMMANDS_PER_SECOND
        if self._free_at > now:
            self.send_replies()
            time.sleep(self._free_at - now)


def _frames(ticket: Ticket, reply: Reply) -> list[bytes]:
    return [*ticket.route, encode(reply if ticket.id is None else {**reply, "id": ticket.id})]
