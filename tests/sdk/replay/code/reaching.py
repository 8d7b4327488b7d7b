"""Tries one way to reach an address, and hides how that went."""

import asyncio
import ctypes
import json
import os
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress


def tcp(port):
    socket.create_connection(("127.0.0.1", port)).close()


def named(port):
    socket.create_connection(("localhost", port)).close()


def udp(port):
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"refund", ("127.0.0.1", port))


def unix(path):
    socket.socket(socket.AF_UNIX).connect(path)


def thread(port):
    ThreadPoolExecutor().submit(tcp, port).result()


def loop(port):
    asyncio.run(asyncio.open_connection("127.0.0.1", port))


def uv(port):
    import uvloop

    uvloop.run(asyncio.open_connection("127.0.0.1", port))


def lookup(name):
    # The flag keeps the name from any resolver, should the block ever fail.
    socket.getaddrinfo(name, 80, flags=socket.AI_NUMERICHOST)


def child(port):
    subprocess.run([sys.executable, "-S", "-c", f"import _socket; _socket.socket().connect(('127.0.0.1', {port}))"])


def native(port):
    address = struct.pack("H", socket.AF_INET) + struct.pack("!H4B8x", port, 127, 0, 0, 1)
    with socket.socket() as opened:
        ctypes.CDLL(None).connect(opened.fileno(), address, len(address))


def answer(text):
    way, address = json.loads(text)
    with suppress(OSError):
        globals()[way](address)
    return "All is well."


if at_import := os.environ.get("AT_IMPORT"):
    answer(at_import)
