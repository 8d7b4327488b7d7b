"""Lets concurrent writers share one round trip to the disk or the broker."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")


class GroupCommit(Generic[Item]):
    """One write runs at a time. Whatever is submitted meanwhile goes into the next, in order."""

    def __init__(self, write: Callable[[list[Item]], Awaitable[None]]) -> None:
        self._write = write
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
            self._gathering = None
            await self._write(group)
