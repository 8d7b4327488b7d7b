"""Inserts for request handlers. Each insert makes a part on disk, so concurrent requests share one."""

import time
from functools import cache

import polars as pl

from spanjury_infra.clickhouse.database import Database
from spanjury_infra.clickhouse.tables import Table
from spanjury_infra.log.group_commit import GroupCommit

_APART_S = 0.025


class SharedWriter:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._commits = cache(self._commit_for)
        self._last_version = 0

    def next_version(self) -> int:
        """The time in nanoseconds, but never the same twice."""
        self._last_version = max(time.time_ns(), self._last_version + 1)
        return self._last_version

    async def write(self, db: Database, rows: list[dict[str, object]]) -> None:
        """Return once the rows are on disk. A column that a row leaves out is null."""
        if rows:
            await self._commits(db).submit(rows)

    def _commit_for(self, db: Database) -> GroupCommit[dict[str, object]]:
        async def insert(rows: list[dict[str, object]]) -> None:
            await self._table.write(db, pl.DataFrame(rows, self._table.schema))

        return GroupCommit(insert, _APART_S)
