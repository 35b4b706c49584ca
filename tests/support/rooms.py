"""A real daemon with a simulated person, in real time."""

from contextlib import contextmanager

import zmq.auth
from bcid.simulation.amplifier import Amplifier
from bcid.simulation.eeg import SimulatedEeg
from bcid.simulation.sandbox import await_stream, sandbox

from support.signals import MOTOR


@contextmanager
def running_room(folder, curve):
    """Gives the daemon, and its addresses followed by the key files that a client needs."""
    settings, keys = MOTOR, {}
    if curve:
        server, stimulus = (zmq.auth.create_certificates(folder, name) for name in ("server", "stimulus"))
        settings = {**MOTOR, "zmq": {"secret_key": server[1], "allowed_keys": [stimulus[0]]}}
        keys = {"server_key": server[0], "client_key": stimulus[1]}
    with (
        sandbox(settings) as daemon,
        Amplifier(SimulatedEeg(blinks_per_minute=0), daemon.stream, chunk_seconds=0.1),
        daemon.client(**keys) as client,
    ):
        await_stream(client)
        yield client, [daemon.commands, daemon.events, *keys.values()]
