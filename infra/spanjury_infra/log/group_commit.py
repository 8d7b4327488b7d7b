"""Lets concurrent writers share one round trip to the disk or the broker."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")


class GroupCommit(Generic[Item]):
    """One write runs at a time. Whatever is submitted meanwhile goes into the next, in order."""

    def __init__(self, write: Callable[[list[Item]], Awaitable[None]], pace_s: float = 0) -> None:
        """`pace_s` is the least time from one write's start to the next one's."""
        self._write, self._pace_s, self._next_at = write, pace_s, 0.0
        self._turn = asyncio.Lock()
        self._gathering: tuple[list[Item], asyncio.Task[None]] | None = None

    async def submit(self, items: Sequence[Item]) -> None:
        if self._gathering is None:
            group: list[Item] = []
            self._gathering = group, asyncio.create_task(self._flush(group))
        group, flushed = self._gathering
        group.extend(items)
        # A writer that gives up must not take the others' write with it.
        await asyncio.shield(flushed)

    async def _flush(self, group: list[Item]) -> None:
        async with self._turn:
            if (early_s := self._next_at - time.monotonic()) > 0:
                await asyncio.sleep(early_s)
            self._gathering, self._next_at = None, time.monotonic() + self._pace_s
            await self._write(group)
