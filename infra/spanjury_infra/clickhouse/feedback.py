"""Scores from people, SDKs and end users."""

import polars as pl

from spanjury_infra.clickhouse.database import Database
from spanjury_infra.clickhouse.shared_writes import SharedWriter
from spanjury_infra.clickhouse.sql import Sql, sql
from spanjury_infra.clickhouse.tables import Table
from spanjury_schemas import feedback
from spanjury_schemas.feedback import Kind

FEEDBACK = Table("feedback", feedback.FEEDBACK, "id")
WRITER = SharedWriter(FEEDBACK)

_CATEGORIES_SHOWN = 50
_TALLY = "Array(Tuple(key String, value UInt64))"


async def summaries(db: Database, where: Sql, limit: int, offset: int) -> pl.DataFrame:
    """A row for each name and kind, the commonest first. `categories` has the commonest of those, as key and value."""
    by_category = f"""SELECT name, kind, if(kind = '{Kind.CATEGORICAL}', text, NULL) AS category, count() AS scores,
        count(number) AS numbers, sum(number) AS total, min(number) AS lowest, max(number) AS highest,
        sumMap(map(toString(source), toUInt64(1))) AS by_source, max(at) AS latest
        FROM feedback FINAL WHERE {{}} GROUP BY name, kind, category"""
    counted = "groupArrayIf((assumeNotNull(category), scores), category IS NOT NULL)"
    query = f"""SELECT name, kind, sum(scores) AS count, sum(total) / nullIf(sum(numbers), 0) AS mean,
        min(lowest) AS min, max(highest) AS max,
        CAST(sumMap(by_source), '{_TALLY}') AS sources, max(latest) AS last_at,
        CAST(arraySlice(arraySort(each -> (-each.2, each.1), {counted}), 1, {_CATEGORIES_SHOWN}), '{_TALLY}')
            AS categories
        FROM ({by_category}) GROUP BY name, kind ORDER BY count DESC, name, kind LIMIT {{}} OFFSET {{}}"""
    return await db.select(sql(query, where, limit, offset))
