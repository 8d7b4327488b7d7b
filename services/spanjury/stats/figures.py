"""Failures, latency and cost: in all, by a name, and over time."""

import asyncio
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel, Field, computed_field

from spanjury.access.principal import Action, Principal
from spanjury.paging import Page, Paging, offset_of, page_at
from spanjury_infra.clickhouse import breakdowns
from spanjury_infra.clickhouse.breakdowns import By, Order
from spanjury_infra.clickhouse.database import Database
from spanjury_infra.clickhouse.rollups import trace_totals
from spanjury_infra.clickhouse.where import traces_matching
from spanjury_schemas.filters import TraceFilter

_STEPS_S = (1, 5, 15, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86_400, 7 * 86_400, 30 * 86_400)
_MOST_POINTS = 64
_MOST_RELEASES = 50


class Figures(BaseModel):
    traces: int = 0
    passed: int = 0
    failed: int = 0
    judged_traces: int = Field(0, description="Of those that passed or failed, the ones that a blocking judge saw.")
    p50_ms: float | None = Field(None, description="Of the complete traces.")
    p95_ms: float | None = None
    tokens: int = 0
    cost_usd: float | None = Field(None, description="Of the traces whose cost is known. Null if none is.")
    unpriced_traces: int = 0

    @computed_field(description="Of the traces that passed or failed. Null if none did.")  # type: ignore[prop-decorator]
    @property
    def failure_rate(self) -> float | None:
        return self.failed / (self.passed + self.failed) if self.passed + self.failed else None

    @property
    def cost_per_trace(self) -> float | None:
        return None if self.cost_usd is None else self.cost_usd / (self.traces - self.unpriced_traces)


class Named(Figures):
    name: str
    first_seen: datetime
    last_seen: datetime


class Point(Figures):
    start: datetime


class Release(BaseModel):
    agent: str
    release: str
    time: datetime = Field(description="Of its first trace.")


class Series(BaseModel):
    step_s: int
    points: list[Point]
    releases: list[Release] = Field(description="The latest 50 that began in these times.")
    total: Figures


async def figures_by(
    db: Database, principal: Principal, wanted: TraceFilter, by: By, paging: Paging, order: Order = Order.LAST_SEEN
) -> Page[Named]:
    where = traces_matching(principal.project_for(Action.READ), wanted)
    rows = await breakdowns.breakdown(db, where, by, order, paging.limit + 1, offset_of(paging))
    return page_at([Named(**row) for row in rows.to_dicts()], paging)


async def figures_of(db: Database, principal: Principal, wanted: TraceFilter) -> Figures:
    return next(iter((await figures_by(db, principal, wanted, By.PROJECT, Paging())).items), Figures())


async def get_series(db: Database, principal: Principal, wanted: TraceFilter) -> Series:
    project, now = principal.project_for(Action.READ), datetime.now(UTC)
    ever = TraceFilter(agent=wanted.agent, env=wanted.env)
    since, until = wanted.since, wanted.until or now
    if not since:
        since = min([until - timedelta(hours=1), *(await trace_totals(db, project, ever, ["project"]))["first_at"]])
    span_s = max((until - since).total_seconds(), 1)
    step_s = next((each for each in _STEPS_S if span_s / each <= _MOST_POINTS), 365 * 86_400)
    counted, releases, total = await asyncio.gather(
        breakdowns.over_time(db, traces_matching(project, wanted), step_s),
        breakdowns.first_traces_of_releases(db, traces_matching(project, ever)),
        figures_of(db, principal, wanted),
    )
    found = counted.rows_by_key("start_s", named=True, unique=True)
    # A sender's clock may be ahead.
    last = max([int(until.timestamp() - 1e-6), *found])
    starts = range(int(since.timestamp()) // step_s * step_s, last + 1, step_s)
    begun = sorted((Release(**row) for row in releases.to_dicts()), key=lambda each: each.time)
    return Series(
        step_s=step_s,
        points=[Point(start=datetime.fromtimestamp(start, UTC), **found.get(start, {})) for start in starts],
        releases=[each for each in begun if since <= each.time < until][-_MOST_RELEASES:],
        total=total,
    )
