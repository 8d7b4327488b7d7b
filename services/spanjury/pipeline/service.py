import asyncio
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from spanjury.access.principal import Action, Principal
from spanjury.errors import NotFound
from spanjury.runtime import Runtime
from spanjury_infra.errors import TablesUnavailable
from spanjury_streams import dead_letters

_PING_S = 3


class StageHealth(BaseModel):
    lag_records: int
    lag_bytes: int
    stuck: bool


class Health(BaseModel):
    status: Literal["ok", "failing"]
    problems: list[str]
    stages: dict[str, StageHealth]


class DeadLetterSummary(BaseModel):
    id: int
    trace_id: str | None
    stage: str
    reason: str = Field(description="The error that the stage raised.")
    time: datetime


async def health(runtime: Runtime) -> Health:
    """Anyone may ask, so problems are named without the servers' own messages. Those are in the log."""
    statuses = runtime.progress.statuses
    problems = [f"The stage {name} has work and is making no progress." for name in statuses if statuses[name].stuck]
    if runtime.progress.is_stuck("input"):
        problems.append("The input topics are not being read.")
    if not runtime.progress.log_reachable:
        problems.append("The log cannot be reached.")
    try:
        if runtime.tables:
            await asyncio.wait_for(runtime.tables.ping(), _PING_S)
    except (TablesUnavailable, TimeoutError):
        problems.append("ClickHouse cannot be reached.")
    stages = {name: StageHealth(**vars(status)) for name, status in statuses.items()}
    return Health(status="failing" if problems else "ok", problems=problems, stages=stages)


async def list_dead_letters(runtime: Runtime, principal: Principal) -> list[DeadLetterSummary]:
    letters = await dead_letters.waiting(runtime.log, principal.project_for(Action.ADMINISTER))
    return [DeadLetterSummary(id=number, **dict(letter)) for number, letter in letters.items()]


async def redrive(runtime: Runtime, principal: Principal, letter_id: int) -> None:
    if not await dead_letters.redrive(runtime.log, principal.project_for(Action.ADMINISTER), letter_id):
        raise NotFound(f"There is no dead letter {letter_id}.")
