"""Ports for the servers that tests start."""

import contextlib
import secrets
import socket

# Below those that the system hands out, one of which another test might get before our server has bound it.
_PORTS = iter(range(20_000 + secrets.randbelow(10_000), 32_768))


def free_port():
    for port in _PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("No port is free.")
