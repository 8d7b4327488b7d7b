"""Cases: a row for each version, a bundle that is written once, and a row for each replay."""

from collections.abc import Collection

import polars as pl

from spanjury_infra.clickhouse.database import Database
from spanjury_infra.clickhouse.sql import Sql, sql
from spanjury_infra.clickhouse.tables import Table
from spanjury_infra.clickhouse.where import among, equal, scoped
from spanjury_schemas.frames import TIME, Columns


def _texts(*names: str) -> Columns:
    return dict.fromkeys(names, pl.String)


_CASE = _texts(
    "project", "id", "agent", "title", "status", "trace_id", "cluster_id", "changed_by", "assertions", "scores"
)
CASES = Table("cases", pl.Schema(_CASE | {"version": pl.Int64, "created_at": TIME, "changed_at": TIME}), "id")
BUNDLES = Table("case_bundles", pl.Schema(_texts("project", "id", "bundle")), "id")
_REPLAY = _texts("project", "case_id", "gate_id", "commit", "status")
REPLAYS = Table("case_replays", pl.Schema(_REPLAY | {"on_base": pl.Boolean, "at": TIME}), "case_id")


async def current(db: Database, project: str, where: Sql, limit: int | None = None, offset: int = 0) -> pl.DataFrame:
    """The latest version of each case, if that matches. The newest cases come first."""
    query = f"""SELECT {", ".join(CASES.schema)} FROM cases FINAL
        WHERE {{}} AND (id, version) IN (SELECT id, max(version) FROM cases WHERE {{}} GROUP BY id) AND {{}}
        ORDER BY created_at DESC, id LIMIT {{}} OFFSET {{}}"""
    own = scoped(project)
    return (await db.select(sql(query, own, own, where, limit or 2**62, offset))).cast(CASES.schema)


async def versions(db: Database, project: str, case_id: str) -> pl.DataFrame:
    rows = await db.rows(CASES.name, CASES.schema, scoped(project) & equal(id=case_id))
    return rows.sort("version", descending=True)


async def bundles(db: Database, project: str, ids: Collection[str]) -> dict[str, str]:
    rows = await db.rows(BUNDLES.name, BUNDLES.schema, scoped(project) & among("id", ids))
    return dict(rows.select("id", "bundle").iter_rows())


async def agents(db: Database, project: str) -> list[str]:
    query = sql("SELECT DISTINCT toString(agent) AS name FROM cases WHERE {} ORDER BY name", scoped(project))
    return (await db.select(query))["name"].to_list()


def in_cluster(project: str, cluster_id: str) -> Sql:
    """Cases that were made of it or of a cluster that it took in, and cases whose traces it holds."""
    merged = sql("SELECT cluster_id FROM clusters FINAL WHERE {}", scoped(project) & equal(root_id=cluster_id))
    held = sql(
        "SELECT groupArray(signature) FROM signatures FINAL WHERE {} AND cluster_id IN ({})", scoped(project), merged
    )
    sources = sql(
        "SELECT at, trace_id FROM trace_ids WHERE {} AND trace_id IN (SELECT trace_id FROM cases WHERE {})",
        *[scoped(project)] * 2,
    )
    members = sql(
        "SELECT trace_id FROM members FINAL WHERE {} AND (at, trace_id) IN ({}) AND hasAny(signatures, ({}))",
        scoped(project),
        sources,
        held,
    )
    return sql("(cluster_id IN ({}) OR trace_id IN ({}))", merged, members)


async def marks(db: Database, project: str, ids: Collection[str]) -> pl.DataFrame:
    """Of each case's replays, the first that failed (`reproduced`), the first that passed after the last failure
    (`fixed`), and the latest (`last_replay`). While the base branch passes, another's failure undoes no fix."""
    query = """SELECT case_id, gate_id, commit, toString(status) AS status, at, mark FROM (
            SELECT *, max(at) OVER own AS latest, coalesce(
                maxIfOrNull(at, status = 'fail' AND of_base != 'pass') OVER own,
                minIfOrNull(at, status = 'fail') OVER own
            ) AS last_failure FROM (
                SELECT *, argMaxIf(toString(status), at, on_base AND status != 'undecided')
                    OVER (PARTITION BY case_id ORDER BY at) AS of_base
                FROM case_replays FINAL WHERE {}
            ) WINDOW own AS (PARTITION BY case_id)
        ) ARRAY JOIN ['reproduced', 'fixed', 'last_replay'] AS mark
        WHERE multiIf(mark = 'reproduced', status = 'fail', mark = 'fixed', status = 'pass' AND at > last_failure,
            at = latest)
        ORDER BY at LIMIT 1 BY case_id, mark"""
    return (await db.select(sql(query, scoped(project) & among("case_id", ids)))).cast({"at": TIME})


async def delete(db: Database, project: str, case_id: str) -> None:
    """Off the disk, because a bundle holds what users said. The case goes last, so that a failure can be retried."""
    for table in (REPLAYS, BUNDLES, CASES):
        where = scoped(project) & equal(**{table.subject: case_id})
        await db.command(sql(f"ALTER TABLE {table.name} DELETE WHERE {{}} SETTINGS mutations_sync = 1", where))
