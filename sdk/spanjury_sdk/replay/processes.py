"""Starts the code's processes, and sees that they end."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from subprocess import DEVNULL, Popen
from typing import Any

from spanjury_sdk.cases.results import Doubt
from spanjury_sdk.cases.runs import Error
from spanjury_sdk.replay import seccomp
from spanjury_sdk.replay.endpoint import Endpoint
from spanjury_sdk.replay.options import Options


def start(
    command: Sequence[str], variables: Mapping[str, str], endpoint: Endpoint, options: Options, **streams: Any
) -> Popen[bytes]:
    """In a process group of its own, and confined if the kernel can do that."""
    begin: Callable[[], Popen[Any]] = partial(
        Popen, command, env=variables, cwd=options.directory, stdin=DEVNULL, start_new_session=True, **streams
    )
    return seccomp.start_confined(begin, endpoint.permits) if seccomp.can_confine() else begin()


def kill(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


@contextmanager
def killed_after(seconds: float, group: int) -> Iterator[threading.Event]:
    """The event is set if the time ran out."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        kill(group)

    timer = threading.Timer(seconds, expire)
    timer.daemon = True
    timer.start()
    try:
        yield expired
    finally:
        timer.cancel()


def timed_out(what: str, seconds: float) -> Doubt:
    return Doubt(kind="not_run", reason=f"{what} did not end within {seconds:g} s.")


def death(status: int, last_words: str = "") -> Error:
    how = f"exited with status {status}" if status >= 0 else f"was ended by a signal: {signal.strsignal(-status)}"
    return Error(type="ProcessExit", message=f"The process {how}. {last_words}".strip())
