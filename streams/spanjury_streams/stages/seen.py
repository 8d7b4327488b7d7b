"""Fills a filter of seen keys from a table."""

import asyncio

from spanjury_core.seen import CAPACITY, SeenKeys
from spanjury_infra.clickhouse.database import Database
from spanjury_infra.clickhouse.sql import Sql
from spanjury_infra.clickhouse.tables import Table


async def load_seen(db: Database, table: Table, owned: Sql) -> SeenKeys:
    seen = SeenKeys()
    if await table.count(db, owned) > CAPACITY:
        seen.saturate()
    else:
        async for keys in table.subjects(db, owned):
            await asyncio.to_thread(seen.add, keys)
    return seen
