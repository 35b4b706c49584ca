"""The messages that travel over ZeroMQ. No sockets."""
