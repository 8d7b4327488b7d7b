"""Renders the `decisions` topic as the public events, so the stream needs no storage of its own."""

import asyncio
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from spanjury.access.principal import Action, Principal
from spanjury.errors import BadRequest, Gone
from spanjury.runtime import Runtime
from spanjury_core.cloudevents import verdict_events
from spanjury_infra.log.base import Record
from spanjury_schemas.entities import ApiKey
from spanjury_schemas.topics import Topic
from spanjury_schemas.words import Env, SubjectType, Verdict
from spanjury_streams.records import read_frames


class StreamQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    start: Literal["now", "earliest"] = Field("now", description="Where to begin without a Last-Event-ID.")
    subject_type: SubjectType | None = None
    verdict: Verdict | None = None
    agent: str | None = None
    env: Env | None = None


class Event(NamedTuple):
    id: str
    json: str | None
    """None for a mere move of the cursor."""


@dataclass
class Cursor:
    """For each partition, the offset of the record that is next and how many of its rows are done."""

    places: list[tuple[int, int]]

    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.fullmatch(r"\d{1,18}-\d{1,9}(\.\d{1,18}-\d{1,9})*", text):
            raise BadRequest("Last-Event-ID is not an id that this stream gave out.")
        return cls([(int(offset), int(row)) for offset, row in re.findall(r"(\d+)-(\d+)", text)])

    def move(self, partition: int, offset: int, row: int) -> str:
        self.places[partition] = offset, row
        return str(self)

    def __str__(self) -> str:
        return ".".join(f"{offset}-{row}" for offset, row in self.places)


async def open_stream(
    runtime: Runtime, principal: Principal, query: StreamQuery, last_event_id: str | None
) -> AsyncGenerator[list[Event]]:
    """Any refusal is raised here, before the stream begins."""
    principal.project_for(Action.READ)
    held = list((await runtime.log.extent(Topic.DECISIONS)).values())
    if not last_event_id:
        cursor = Cursor([(each.start if query.start == "earliest" else each.stop, 0) for each in held])
        return _stream(runtime, principal, query, cursor)
    cursor = Cursor.parse(last_event_id)
    cursor.places += [(0, 0)] * (len(held) - len(cursor.places))
    offsets = [offset for offset, _ in cursor.places]
    if len(offsets) > len(held) or any(offset > each.stop for offset, each in zip(offsets, held, strict=True)):
        raise BadRequest("Last-Event-ID is from another installation's stream.")
    if any(offset < each.start for offset, each in zip(offsets, held, strict=True)):
        raise Gone("Events after that Last-Event-ID have expired. Begin again with `start=earliest`.")
    return _stream(runtime, principal, query, cursor)


async def _stream(
    runtime: Runtime, principal: Principal, query: StreamQuery, cursor: Cursor
) -> AsyncGenerator[list[Event]]:
    project = principal.project_for(Action.READ)
    wanted = {"project": project, **query.model_dump(mode="json", exclude={"start"}, exclude_none=True)}
    yield [Event(str(cursor), None)]
    start = {partition: offset for partition, (offset, _) in enumerate(cursor.places)}
    async with aclosing(runtime.log.follow(Topic.DECISIONS, start)) as batches:
        async for records in batches:
            if not runtime.control.get(ApiKey, project, principal.key.id):
                return
            yield await asyncio.to_thread(_events, records, wanted, cursor, runtime.public_url)


def _events(records: Sequence[Record], wanted: dict[str, str], cursor: Cursor, public_url: str) -> list[Event]:
    events = []
    for record in records:
        offset, done = cursor.places[record.partition]
        if record.offset != offset:
            raise Gone("The stream fell so far behind that events expired.")
        rows = read_frames([record]).with_row_index("row", 1).filter(pl.col("row") > done, **wanted)
        for row, event in verdict_events(rows, public_url).select("row", "event").iter_rows():
            events.append(Event(cursor.move(record.partition, offset, row), event))
        cursor.move(record.partition, record.next_offset, 0)
    return [*events, Event(str(cursor), None)]
