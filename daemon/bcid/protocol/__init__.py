"""The messages that travel over ZeroMQ. No sockets."""

PROTOCOL_VERSION = 1
DEFAULT_COMMANDS = "tcp://127.0.0.1:5555"
DEFAULT_EVENTS = "tcp://127.0.0.1:5556"
SILENCE_SECONDS = 3.0
"""The daemon sends its status every second, so after this long without one it is gone."""
