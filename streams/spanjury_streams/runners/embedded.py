"""Runs stages over the embedded log."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import aclosing
from typing import NoReturn

from spanjury_infra.errors import LogUnavailable
from spanjury_infra.log.base import Record
from spanjury_infra.log.sqlite import SqliteLog
from spanjury_schemas.topics import Topic
from spanjury_streams.runners.inbox import Inbox
from spanjury_streams.runners.worker import Worker

logger = logging.getLogger(__name__)

_TRIM_S = 2.0


async def run_embedded(log: SqliteLog, workers: Sequence[Worker]) -> None:
    """Run until cancelled. `workers` must be all that read the log, as what they have read is dropped."""
    async with asyncio.TaskGroup() as tasks:
        for worker in workers:
            tasks.create_task(_run(log, worker))
        tasks.create_task(_trim(log, workers))


async def _run(log: SqliteLog, worker: Worker) -> None:
    name, topic = worker.stage.name, worker.stage.topic
    unread = (await log.backlog(name, topic)).offsets[0]
    inbox = Inbox({0: unread.start}, worker.stage.batch_weight, lambda _: log.ends.get(topic, unread.stop))

    async def acknowledge(records: Sequence[Record]) -> None:
        await log.commit(name, topic, records[-1].next_offset)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_fill(log, topic, inbox))
        tasks.create_task(worker.run(inbox, acknowledge))


async def _fill(log: SqliteLog, topic: Topic, inbox: Inbox) -> NoReturn:
    while True:
        try:
            async with aclosing(log.follow(topic, inbox.expected)) as batches:
                async for records in batches:
                    for record in records:
                        await inbox.put(record)
        except LogUnavailable as error:
            logger.warning("%s cannot be read for now: %s", topic, error)
            await asyncio.sleep(1)


async def _trim(log: SqliteLog, workers: Sequence[Worker]) -> NoReturn:
    while True:
        await asyncio.sleep(_TRIM_S)
        try:
            for topic in Topic:
                await log.trim(topic, [worker.stage.name for worker in workers if worker.stage.topic == topic])
        except LogUnavailable as error:
            logger.warning("The log cannot be trimmed for now: %s", error)
