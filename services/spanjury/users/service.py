import asyncio

from pydantic import Field

from spanjury.access.principal import Action, Principal
from spanjury.errors import NotFound
from spanjury.paging import Page, Paging, offset_of, page_at
from spanjury.stats.figures import Named, figures_by
from spanjury_infra.clickhouse.breakdowns import By, Order, breakdown
from spanjury_infra.clickhouse.database import Database
from spanjury_infra.clickhouse.where import containing, traces_matching
from spanjury_schemas.filters import TraceFilter, Window

_DEVICES = 100


class UserQuery(Window, Paging):
    agent: str | None = None
    q: str | None = Field(None, max_length=1000, description="Part of the user's id.")
    sort: Order = Field(Order.LAST_SEEN, description="Highest first.")


class UserSummary(Named):
    device_count: int


class User(Named):
    devices: list[Named] = Field(description="The 100 that were used last.")


async def list_users(db: Database, principal: Principal, query: UserQuery) -> Page[UserSummary]:
    wanted = TraceFilter(**query.model_dump(include={"since", "until", "env", "agent"}))
    where = traces_matching(principal.project_for(Action.READ), wanted) & containing(query.q, "user_id")
    rows = await breakdown(db, where, By.USER, query.sort, query.limit + 1, offset_of(query))
    return page_at([UserSummary(**row, device_count=row["devices"]) for row in rows.to_dicts()], query)


async def get_user(db: Database, principal: Principal, user_id: str, window: Window) -> User:
    wanted = TraceFilter(**dict(window), user=user_id)
    own, devices = await asyncio.gather(
        figures_by(db, principal, wanted, By.USER, Paging()),
        figures_by(db, principal, wanted, By.DEVICE, Paging(limit=_DEVICES)),
    )
    if not own.items:
        raise NotFound(f"The user `{user_id}` has no traces{' in these times or here' if window != Window() else ''}.")
    return User(**dict(own.items[0]), devices=devices.items)
