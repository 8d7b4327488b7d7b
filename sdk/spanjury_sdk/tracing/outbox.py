"""Sends in the background, within a bound on memory and on the time that the program waits."""

import atexit
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import groupby
from typing import Any, Generic, TypeVar

from opentelemetry import context

from spanjury_sdk.tracing.safety import contained, warn_once
from spanjury_sdk.tracing.settings import Settings, State

T = TypeVar("T")

EXIT_SECONDS = 3.0
HELD_BYTES = 64 * 2**20
_BATCH_BYTES = 4 * 2**20
_BATCH_ITEMS = 512
_LINGER_SECONDS = 0.5

_outboxes: list["Outbox[Any]"] = []


class Outbox(Generic[T]):
    """OpenTelemetry's batch processor counts spans and not bytes, and its flush has no deadline and no result."""

    def __init__(self, holds: str, send: Callable[[Settings, list[T]], bool]) -> None:
        self._holds, self._send = holds, contained(send)
        self._reset()
        _outboxes.append(self)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._items: deque[tuple[Settings, T, int]] = deque()
        self._held = self._added = self._finished = self._awaited = 0
        self._started = self._lost = False

    def add(self, item: T, size: int) -> None:
        with self._changed:
            if self._held + size > HELD_BYTES:
                self._lost = True
                warn_once(f"Spanjury drops {self._holds}: they come faster than the server takes them.")
                return
            self._items.append((State.settings, item, size))
            self._held += size
            self._added += 1
            if not self._started:
                self._start()
            if len(self._items) in (1, _BATCH_ITEMS):
                self._changed.notify_all()

    def hurry(self) -> int:
        with self._changed:
            self._awaited = self._added
            self._changed.notify_all()
            return self._added

    def wait(self, count: int, deadline: float) -> bool:
        with self._changed:
            finished = self._changed.wait_for(lambda: self._finished >= count, deadline - time.monotonic())
            lost, self._lost = self._lost, False
            return finished and not lost

    def _start(self) -> None:
        threading.Thread(target=self._run, name=f"spanjury {self._holds}", daemon=True).start()
        self._started = True
        # A forked child of multiprocessing ends without running `atexit`.
        if (util := sys.modules.get("multiprocessing.util")) and sys.modules["multiprocessing"].parent_process():
            util.Finalize(None, flush_at_exit, exitpriority=0)

    def _run(self) -> None:
        # Otherwise an instrumented HTTP client would trace the sending of traces.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        while True:
            batch = self._next_batch()
            groups = groupby(batch, key=lambda entry: entry[0])
            results = [self._send(settings, [item for _, item, _ in entries]) for settings, entries in groups]
            with self._changed:
                self._lost |= not all(results)
                self._held -= sum(size for _, _, size in batch)
                self._finished += len(batch)
                self._changed.notify_all()
            del batch, groups

    def _next_batch(self) -> list[tuple[Settings, T, int]]:
        with self._changed:
            self._changed.wait_for(lambda: self._items)
            self._changed.wait_for(self._is_due, _LINGER_SECONDS)
            batch: list[tuple[Settings, T, int]] = []
            size = 0
            while self._items and len(batch) < _BATCH_ITEMS and size < _BATCH_BYTES:
                batch.append(self._items.popleft())
                size += batch[-1][2]
            return batch

    def _is_due(self) -> bool:
        return self._awaited > self._finished or len(self._items) >= _BATCH_ITEMS or self._held >= _BATCH_BYTES


def flush(timeout: float = 30) -> bool:
    """Waits for ended spans and feedback to be sent. False if time ran out, or some was lost since the last flush."""
    deadline = time.monotonic() + timeout
    counts = [(outbox, outbox.hurry()) for outbox in _outboxes]
    results = [outbox.wait(count, deadline) for outbox, count in counts]
    return all(results)


class _Exit:
    """Several hooks flush at exit. Once one has waited in vain, the others do not wait again."""

    gave_up_at = float("-inf")


@atexit.register
def flush_at_exit() -> None:
    if time.monotonic() > _Exit.gave_up_at + EXIT_SECONDS and not flush(EXIT_SECONDS):
        _Exit.gave_up_at = time.monotonic()
        warn_once("Spanjury could not send everything before the program ended.")
