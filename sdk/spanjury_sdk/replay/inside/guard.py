"""Blocks the network from within Python. This knows hosts by name, and it is all there is where seccomp is not."""

import errno
import os
import platform
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from ipaddress import ip_address
from typing import Any

from spanjury_sdk.replay.inside import line
from spanjury_sdk.replay.protocol import CONFINED_VARIABLE

_SENDS = {"socket.connect", "socket.sendto", "socket.sendmsg"}
_LOOKS_UP = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}
_SPAWN = "spanjury.spawn"
_STARTS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", _SPAWN}
_BLOCKED = "Spanjury's replay blocks this"
_IS_CONFINED = bool(os.environ.get(CONFINED_VARIABLE))


def install() -> None:
    if not _IS_CONFINED:
        # The providers' clients ask for this, which starts `uname` once.
        platform.platform()
    watched = _SENDS | _LOOKS_UP | (set() if _IS_CONFINED else _STARTS)

    def hear(event: str, details: tuple[Any, ...]) -> None:
        if event in watched:
            _check(event, details)

    sys.addaudithook(hear)
    for name in ("connect", "connect_ex"):
        setattr(socket.socket, name, _looking_up_first(getattr(socket.socket, name)))


def _check(event: str, details: tuple[Any, ...]) -> None:
    if event in _STARTS:
        program = os.fsdecode(details[0] or "a program") if isinstance(details[0], str | bytes) else "a program"
        line.doubt("network_blocked", f"The code tried to start {program[:100]}, which this machine cannot confine.")
        raise PermissionError(errno.EACCES, _BLOCKED)
    if event in _LOOKS_UP:
        _check_name(details[0])
    elif isinstance(address := details[1], tuple):
        if isinstance(address[0], str) and address[:2] != (line.URL.hostname, line.URL.port):
            _check_address(*address[:2])
    elif address:
        _check_address(
            os.fsdecode(bytes(address) if not isinstance(address, str) else address).replace("\0", "@"), None
        )


def _check_address(host: str, port: int | None) -> None:
    if not line.ask("network", [host, port]):
        raise PermissionError(errno.EACCES, f"{_BLOCKED}: {host}")


def _check_name(host: str | bytes | None) -> None:
    name = os.fsdecode(host or "localhost")
    with suppress(ValueError):
        ip_address(name)
        return
    # Libraries look up the machine's own name for their logs, and do without it.
    if name != "localhost" and (name == socket.gethostname() or not line.ask("network", [name, None])):
        raise socket.gaierror(socket.EAI_NONAME, f"{_BLOCKED}: {name}")


def _looking_up_first(connect: Callable[[socket.socket, Any], Any]) -> Callable[[socket.socket, Any], Any]:
    """Python resolves a name before it tells of the connection."""

    @wraps(connect)
    def checked(self: socket.socket, address: Any) -> Any:
        if self.family in (socket.AF_INET, socket.AF_INET6) and isinstance(address, tuple):
            _check_name(address[0])
        return connect(self, address)

    return checked


def patch_uvloop(uvloop: Any) -> None:
    """Its sockets are in C, out of Python's sight."""
    import asyncio

    uvloop.Loop = asyncio.SelectorEventLoop


def patch_multiprocessing(util: Any) -> None:
    """It starts a new interpreter without telling."""
    spawn = util.spawnv_passfds

    def told(path: Any, *rest: Any) -> Any:
        sys.audit(_SPAWN, path)
        return spawn(path, *rest)

    util.spawnv_passfds = told
