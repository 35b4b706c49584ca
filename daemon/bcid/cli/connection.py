"""How a command on the daemon's own machine reaches it."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import zmq
import zmq.auth

from bcid.cli.options import Source
from bcid.config.endpoints import connectable
from bcid.errors import BcidError
from bcid.protocol import DEFAULT_COMMANDS, DEFAULT_EVENTS

if TYPE_CHECKING:
    from bcid.client import Client

PATIENCE_MS = 2000


@dataclass(frozen=True)
class Connection:
    commands: str = DEFAULT_COMMANDS
    events: str = DEFAULT_EVENTS
    key: str | None = None
    """The daemon's own secret key. Whoever can read it may also connect with it."""

    @classmethod
    def of(cls, source: Source | None) -> "Connection":
        if source is None:
            return cls()
        from bcid.io.sockets import read_keys

        settings = source.config().zmq
        key = str(settings.secret_key) if read_keys(settings) else None
        return cls(connectable(settings.commands), connectable(settings.events), key)

    def client(self, **options: Any) -> "Client":
        from bcid.client import Client

        return Client(self.commands, self.events, server_key=self.key, client_key=self.key, **options)

    def ask(self, command: dict[str, Any], address: str | None = None) -> dict[str, Any]:
        """One command, without the clock synchronisation that a `Client` waits for."""
        address = address or self.commands
        with zmq.Context() as context, context.socket(zmq.REQ) as socket:
            socket.linger, socket.ipv6 = 0, "[" in address
            if self.key:
                public, secret = zmq.auth.load_certificate(self.key)
                socket.curve_serverkey, socket.curve_publickey, socket.curve_secretkey = public, public, secret
            try:
                socket.connect(address)
            except zmq.ZMQError:
                raise BcidError(f"{address} is not an address; expected tcp://HOST:PORT") from None
            socket.send_json(command)
            if not socket.poll(PATIENCE_MS):
                raise BcidError(f"no daemon answers at {address}. Start one with `bcid run CONFIG`, or name its CONFIG")
            return json.loads(socket.recv())
