"""Has Linux ask before a process, or any that it starts, connects or sends to an address.

Unlike a network namespace this needs no privilege, covers Unix sockets, and tells what was tried. It is a guard
against accidents, and no sandbox for hostile code. See seccomp_unotify(2).
"""

import ctypes
import errno
import os
import platform
import re
import select
import socket
import struct
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from subprocess import Popen
from typing import NamedTuple

from spanjury_sdk.replay.network import Address


class _Machine(NamedTuple):
    architecture: int
    seccomp: int
    connect: int
    sendto: int
    sendmsg: int
    sendmmsg: int
    io_uring_setup: int = 425


_MACHINES = {
    "x86_64": _Machine(0xC000003E, seccomp=317, connect=42, sendto=44, sendmsg=46, sendmmsg=307),
    "aarch64": _Machine(0xC00000B7, seccomp=277, connect=203, sendto=206, sendmsg=211, sendmmsg=269),
}
_OLDEST_KERNEL = (5, 8)
_NO_NEW_PRIVILEGES, _SET_FILTER, _NEW_LISTENER = 38, 1, 8
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _ASK, _NO_SUCH_CALL = 0x7FFF0000, 0x7FC00000, 0x00050000 | errno.ENOSYS
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_QUESTION, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_LONGEST_ADDRESS = 128
# The C library tries these by itself, and does without them.
_SYSTEM_SOCKETS = re.compile(r"(/var)?/run/(nscd|systemd/(userdb|resolve|journal))/|/var/lib/sss/|/dev/log$")


@cache
def can_confine() -> bool:
    kernel = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    if sys.platform != "linux" or platform.machine() not in _MACHINES or kernel < _OLDEST_KERNEL:
        return False
    try:
        with ThreadPoolExecutor(1) as thread:
            os.close(thread.submit(_filter_this_thread).result())
    except OSError:
        return False
    return True


def start_confined(start: Callable[[], Popen[bytes]], permits: Callable[[Address], bool]) -> Popen[bytes]:
    # A filter binds one thread and its offspring for good, so a thread is spent on it.
    with ThreadPoolExecutor(1) as thread:
        listener = thread.submit(_filter_this_thread).result()
        threading.Thread(target=_supervise, args=(listener, permits), name="spanjury-seccomp", daemon=True).start()
        return thread.submit(start).result()


def _filter_this_thread() -> int:
    machine = _MACHINES[platform.machine()]
    # Each is (operation, steps to skip if true, steps to skip if false, operand).
    steps = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, 12, machine.architecture),
        (_LOAD, 0, 0, 0),
        (_IF_EQUAL, 10, 0, machine.io_uring_setup),
        (_IF_EQUAL, 8, 0, machine.connect),
        (_IF_EQUAL, 7, 0, machine.sendmsg),
        (_IF_EQUAL, 6, 0, machine.sendmmsg),
        (_IF_EQUAL, 0, 4, machine.sendto),
        # Both halves of its pointer to an address are zero in a plain send().
        (_LOAD, 0, 0, 48),
        (_IF_EQUAL, 0, 3, 0),
        (_LOAD, 0, 0, 52),
        (_IF_EQUAL, 0, 1, 0),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _ASK),
        (_RETURN, 0, 0, _NO_SUCH_CALL),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(*map(ctypes.c_ulong, (_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))
    listener: int = libc.syscall(*map(ctypes.c_long, (machine.seccomp, _SET_FILTER, _NEW_LISTENER)), program)
    if listener < 0:
        raise OSError(ctypes.get_errno(), "The kernel refused a seccomp filter")
    return listener


def _supervise(listener: int, permits: Callable[[Address], bool]) -> None:
    """Ends with the last confined process. If it ends sooner, their calls fail."""
    # Windows lacks it, and is to get a plain refusal instead of an ImportError.
    import fcntl

    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    try:
        while waiting.poll()[0][1] & select.POLLIN:
            # The caller may have been killed meanwhile.
            with suppress(FileNotFoundError, InterruptedError):
                fcntl.ioctl(listener, _RECEIVE, question := bytearray(_QUESTION.size))
                number, pid, _, call, _, _, *arguments = _QUESTION.unpack(question)
                outcome = (0, _CONTINUE) if _may(pid, call, arguments, permits) else (-errno.EACCES, 0)
                fcntl.ioctl(listener, _SEND, _ANSWER.pack(number, 0, *outcome))
    finally:
        os.close(listener)


def _may(pid: int, call: int, arguments: list[int], permits: Callable[[Address], bool]) -> bool:
    try:
        address = _decoded(_destination(pid, call, arguments))
    except (FileNotFoundError, ProcessLookupError):
        return False
    except (OSError, OverflowError, ValueError, struct.error):
        return permits(Address("an address that could not be read"))
    # A resolver connects to port 0 only to learn the route.
    return address is None or address.port == 0 or (not _SYSTEM_SOCKETS.match(address.host) and permits(address))


def _destination(pid: int, call: int, arguments: list[int]) -> bytes:
    machine = _MACHINES[platform.machine()]
    memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        if call == machine.connect:
            place, size = arguments[1:3]
        elif call == machine.sendto:
            place, size = arguments[4:6]
        else:
            place, size = struct.unpack("QI", os.pread(memory, 12, arguments[1]))
        return os.pread(memory, min(size & 0xFFFFFFFF, _LONGEST_ADDRESS), place) if place else b""
    finally:
        os.close(memory)


def _decoded(raw: bytes) -> Address | None:
    """None where nothing new is reached: a connected socket, or the kernel itself."""
    family, port = int.from_bytes(raw[:2], sys.byteorder), int.from_bytes(raw[2:4])
    match family:
        case socket.AF_UNSPEC | socket.AF_NETLINK:
            return None
        case socket.AF_INET:
            return Address(socket.inet_ntop(family, raw[4:8]), port)
        case socket.AF_INET6:
            return Address(socket.inet_ntop(family, raw[8:24]), port)
        case socket.AF_UNIX:
            path = b"@" + raw[3:] if raw[2:3] == b"\0" else raw[2:]
            return Address(path.partition(b"\0")[0].decode(errors="replace"))
    return Address(f"an address of family {family}")
