"""Stages that look their subjects up in a table, unless a filter says that they are new."""

import asyncio
from typing import ClassVar

from spanjury_core.seen import CAPACITY, SeenKeys
from spanjury_infra.clickhouse.sql import Sql
from spanjury_infra.clickhouse.tables import Table
from spanjury_infra.clickhouse.where import in_partitions
from spanjury_streams.stage import Batch, Context, Stage


class SeeingStage(Stage[Batch]):
    seen_in: ClassVar[Table]
    """A table that has every subject that the stage has ever written of, and is ordered by subject."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.revoke()

    def revoke(self) -> None:
        self.seen = SeenKeys()

    async def recover(self, partitions: frozenset[int]) -> None:
        owned = self.owned(partitions)
        if await self.seen_in.count(self.db, owned) > CAPACITY:
            self.seen.saturate()
        else:
            async for keys in self.seen_in.subjects(self.db, owned):
                await asyncio.to_thread(self.seen.add, keys)

    def owned(self, partitions: frozenset[int]) -> Sql:
        return in_partitions(self.seen_in.subject, partitions, self.log.partitions(self.topic))
