"""Figures that the rollups do not have, counted from the traces and scores themselves."""

from enum import StrEnum

import polars as pl

from spanjury_infra.clickhouse.database import Database
from spanjury_infra.clickhouse.sql import Sql, sql
from spanjury_schemas.words import ScoreStatus, State, Verdict


class By(StrEnum):
    PROJECT = "project"
    AGENT = "agent"
    RELEASE = "release"
    AGENT_VERSION = "agent_version"
    USER = "user_id"
    DEVICE = "device_id"


class Order(StrEnum):
    LAST_SEEN = "last_seen"
    FIRST_SEEN = "first_seen"
    TRACES = "traces"
    FAILED = "failed"
    COST = "total_cost_usd"


_FIGURES = f"""count() AS traces, countIf(verdict = '{Verdict.PASS}') AS passed,
    countIf(verdict = '{Verdict.FAIL}') AS failed,
    countIf(judged AND verdict IN ('{Verdict.PASS}', '{Verdict.FAIL}')) AS judged_traces,
    sumOrNull(cost_usd) AS total_cost_usd,
    countIf(cost_usd IS NULL) AS unpriced_traces, sum(input_tokens + output_tokens) AS tokens,
    quantileExactInclusiveOrNullIf(0.5)(duration_ms, state = '{State.COMPLETE}') AS p50_ms,
    quantileExactInclusiveOrNullIf(0.95)(duration_ms, state = '{State.COMPLETE}') AS p95_ms,
    min(at) AS first_seen, max(at) AS last_seen"""


async def breakdown(db: Database, where: Sql, by: By, order: Order, limit: int, offset: int = 0) -> pl.DataFrame:
    """The figures for each `name`, the highest first."""
    devices = "uniqExact(device_id)" if by == By.USER else "NULL"
    query = f"""SELECT {by} AS key, {_FIGURES}, {devices} AS devices FROM traces FINAL WHERE {{}} AND {by} IS NOT NULL
        GROUP BY key ORDER BY {order} DESC, key LIMIT {{}} OFFSET {{}}"""
    return (await db.select(sql(query, where, limit, offset))).rename({"key": "name", Order.COST: "cost_usd"})


async def over_time(db: Database, where: Sql, step_s: int) -> pl.DataFrame:
    """`start_s` is a multiple of the step, in seconds since 1970."""
    query = (
        f"SELECT intDiv(toInt64(at), {{}}) * {{}} AS start_s, {_FIGURES} FROM traces FINAL WHERE {{}} GROUP BY start_s"
    )
    return (await db.select(sql(query, step_s, step_s, where))).rename({Order.COST: "cost_usd"})


async def first_traces_of_releases(db: Database, where: Sql) -> pl.DataFrame:
    query = (
        "SELECT agent, release, min(at) AS time FROM traces WHERE {} AND release IS NOT NULL GROUP BY agent, release"
    )
    return await db.select(sql(query, where))


async def failures_by_evaluator(db: Database, where: Sql) -> dict[str, int]:
    query = "SELECT arrayJoin(failures.evaluator) AS evaluator, count() FROM traces FINAL WHERE {} GROUP BY evaluator"
    return dict((await db.select(sql(query, where))).iter_rows())


async def score_tallies(db: Database, scores: Sql, subjects: tuple[Sql, Sql] | None) -> pl.DataFrame:
    """For each evaluator, its scores that meet the first condition, on traces and conversations that meet theirs."""
    if subjects:
        either = """(at, subject_id) IN (SELECT at, trace_id FROM traces FINAL WHERE {}
            UNION ALL SELECT at, conversation_id FROM conversations FINAL WHERE scored AND {})"""
        scores &= sql(either, *subjects)
    query = f"""SELECT evaluator, countIf(passed) AS passes, countIf(NOT passed) AS fails,
        countIf(status = '{ScoreStatus.PENDING}') AS pending, countIf(passed IS NULL) - pending AS undecided
        FROM scores FINAL WHERE {{}} AND applies GROUP BY evaluator"""
    return await db.select(sql(query, scores))
