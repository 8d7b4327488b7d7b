import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Header, Query
from sse_starlette import EventSourceResponse

from spanjury.dependencies import Caller, Running
from spanjury.errors import Gone
from spanjury.verdicts.service import Event, StreamQuery, open_stream
from spanjury_infra.errors import Unavailable
from spanjury_schemas.events import VerdictReached

logger = logging.getLogger(__name__)

router = APIRouter(tags=["verdicts"])


@router.get(
    "/verdicts/stream",
    response_class=EventSourceResponse,
    responses={200: {"model": VerdictReached, "description": "Each event's data is one of these."}},
)
async def stream_verdicts(
    runtime: Running,
    caller: Caller,
    query: Annotated[StreamQuery, Query()],
    last_event_id: Annotated[str | None, Header()] = None,
) -> EventSourceResponse:
    """Server-sent events. Reconnect with Last-Event-ID to go on where you left off."""
    return EventSourceResponse(_encoded(await open_stream(runtime, caller, query, last_event_id)))


async def _encoded(stream: AsyncGenerator[list[Event]]) -> AsyncIterator[bytes]:
    try:
        async with aclosing(stream):
            async for events in stream:
                yield "".join(
                    f"id: {event.id}\ndata: {event.json}\n\n" if event.json else f"id: {event.id}\n\n"
                    for event in events
                ).encode()
    except (Unavailable, Gone) as error:
        # The client reconnects, and is then told in an HTTP status.
        logger.warning("A verdict stream ends: %s", error)
