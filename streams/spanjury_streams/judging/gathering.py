"""Lets tasks that each want a few rows share one query."""

from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping
from typing import Generic, TypeVar

from spanjury_infra.errors import Unavailable
from spanjury_infra.log.group_commit import GroupCommit
from spanjury_streams.stage import FAULTS

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Gatherer(Generic[Key, Value]):
    def __init__(self, fetch: Callable[[Collection[Key]], Awaitable[Mapping[Key, Value]]]) -> None:
        self._fetch = fetch
        self._rounds: GroupCommit[tuple[Collection[Key], dict[Key, Value]]] = GroupCommit(self._share_out, pace_s=0.03)

    async def one(self, key: Key) -> Value | None:
        return (await self.many([key])).get(key)

    async def many(self, keys: Collection[Key]) -> Mapping[Key, Value]:
        """Keys that have no value are left out."""
        found: dict[Key, Value] = {}
        try:
            await self._rounds.submit([(keys, found)])
        except (Unavailable, MemoryError):
            raise
        except FAULTS:
            # Another task's key may be at fault.
            return await self._fetch(keys)
        return found

    async def _share_out(self, wishes: list[tuple[Collection[Key], dict[Key, Value]]]) -> None:
        values = await self._fetch({key for keys, _ in wishes for key in keys})
        for keys, found in wishes:
            found.update((key, values[key]) for key in keys if key in values)
