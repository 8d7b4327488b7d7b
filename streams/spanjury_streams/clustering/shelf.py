"""The books of the agents that a worker owns, and their rows in the tables."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields
from typing import Any, Self

import polars as pl

from spanjury_core.clustering.book import Book, Cluster, Signature
from spanjury_infra.clickhouse.database import Database
from spanjury_infra.clickhouse.sql import Sql
from spanjury_infra.clickhouse.tables import CLUSTERS, SIGNATURES

# Clusters first, so that no stored signature lies in a cluster that is not stored.
_TABLES = {Cluster: CLUSTERS, Signature: SIGNATURES}


class Shelf:
    def __init__(self) -> None:
        self._books: dict[tuple[str, str], Book] = {}

    def __iter__(self) -> Iterator[Book]:
        return iter(self._books.values())

    def book(self, project: str, agent: str) -> Book:
        if (project, agent) not in self._books:
            self._books[project, agent] = Book(project, agent)
        return self._books[project, agent]

    @classmethod
    async def load(cls, db: Database, owned: Sql) -> Self:
        # In the opposite order of writing, in case a former owner is still at it.
        signatures = await db.rows(SIGNATURES.name, SIGNATURES.schema, owned)
        clusters = await db.rows(CLUSTERS.name, CLUSTERS.schema, owned)

        shelf = cls()

        def fill() -> None:
            held = _by_agent(signatures, Signature)
            for key, each in _by_agent(clusters, Cluster).items():
                shelf._books[key] = Book(*key, held[key], each)

        await asyncio.to_thread(fill)
        return shelf

    async def save(self, db: Database, now_ns: int) -> None:
        for kind, table in _TABLES.items():
            changed = [(book, row) for book in self for row in book.changed if isinstance(row, kind)]
            if not changed:
                continue
            for _, row in changed:
                row.version = max(row.version + 1, now_ns)
            columns = {each.name: [getattr(row, each.name) for _, row in changed] for each in fields(kind)}
            owners = {name: [getattr(book, name) for book, _ in changed] for name in ("project", "agent")}
            await table.write(db, await asyncio.to_thread(pl.DataFrame, columns | owners, table.schema))
            for book, row in changed:
                book.changed.discard(row)


def _by_agent(rows: pl.DataFrame, kind: type[Any]) -> dict[tuple[str, str], list[Any]]:
    grouped = defaultdict(list)
    for row in rows.iter_rows(named=True):
        grouped[row.pop("project"), row.pop("agent")].append(kind(**row))
    return grouped
