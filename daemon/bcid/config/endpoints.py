"""ZeroMQ addresses, and which of them other machines can reach."""

import ipaddress
import re

_TCP = re.compile(r"tcp://(?P<host>.+):(?P<port>\d{1,5})")


def check_endpoint(endpoint: str) -> str:
    if re.fullmatch(r"ipc://.+", endpoint):
        return endpoint
    match = _TCP.fullmatch(endpoint)
    if not match or not 0 < int(match["port"]) < 65536:
        raise ValueError("an address is tcp://HOST:PORT or ipc://PATH")
    # ZeroMQ binds to addresses and interfaces, not to host names.
    return endpoint.replace("://localhost:", "://127.0.0.1:")


def is_local(endpoint: str) -> bool:
    match = _TCP.fullmatch(endpoint)
    try:
        return not match or ipaddress.ip_address(match["host"].strip("[]")).is_loopback
    except ValueError:
        return False


def connectable(endpoint: str) -> str:
    """Where a client on this machine reaches a socket bound to `endpoint`."""
    return re.sub(r"://(\*|0\.0\.0\.0):", "://127.0.0.1:", endpoint)
