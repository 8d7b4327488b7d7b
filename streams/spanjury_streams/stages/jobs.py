"""jobs → whatever each does. Runs long work a step at a time, and stores where it stands after each."""

import logging
from collections.abc import Sequence

import polars as pl

from spanjury_infra.clickhouse.tables import JOBS
from spanjury_infra.clickhouse.where import equal, in_partitions
from spanjury_infra.errors import Unavailable
from spanjury_infra.log.base import Record
from spanjury_schemas.jobs import JobCommand, JobState, StoredJob
from spanjury_schemas.topics import Topic
from spanjury_streams.jobs import STEPS
from spanjury_streams.records import unpack
from spanjury_streams.stage import FAULTS, Context, Stage

logger = logging.getLogger(__name__)


class Jobs(Stage[list[JobCommand]]):
    name = "jobs"
    topic = Topic.JOBS
    structural = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.revoke()

    def revoke(self) -> None:
        self._running: dict[str, StoredJob] = {}

    async def recover(self, partitions: frozenset[int]) -> None:
        owned = in_partitions("job_id", partitions, self.log.partitions(self.topic))
        rows = await JOBS.matching(self.db, equal(state=JobState.RUNNING) & owned)
        self._running = {job.id: job for job in map(StoredJob.model_validate_json, rows["job"])}

    def rest_s(self, spent_s: float) -> float:
        return 0

    def idle_s(self) -> float:
        return 0.01 if self._running else 1.0

    def read(self, records: Sequence[Record]) -> list[JobCommand]:
        return [JobCommand.model_validate_json(unpack(record)) for record in records]

    async def process(self, commands: list[JobCommand]) -> None:
        for command in commands:
            rows = await JOBS.read(self.db, _row(command.job).select("project", "at", "job_id"))
            stored = next(map(StoredJob.model_validate_json, rows["job"]), None)
            if stored is None:
                await self._store(command.job)
            elif command.action == "cancel" and stored.state == JobState.RUNNING and stored.run == command.job.run:
                await self._store(stored.model_copy(update={"state": JobState.CANCELLED}))
            elif command.action == "resume" and stored.version == command.job.version:
                resumed = {"state": JobState.RUNNING, "error": None, "run": stored.run + 1}
                await self._store(stored.model_copy(update=resumed))
            else:
                self._note(stored)

    async def tick(self, now_ns: int) -> None:
        """Jobs take turns, and commands are heard between any two steps."""
        if not (job := next(iter(self._running.values()), None)):
            return
        try:
            stepped = await STEPS[job.kind](self.context, job)
        except (Unavailable, MemoryError):
            raise
        except FAULTS as error:
            logger.exception("The job %s failed.", job.id)
            stepped = job.model_copy(update={"state": JobState.FAILED, "error": repr(error)[:1000]})
        if stepped == job:
            self._note(job)
        else:
            await self._store(stepped)

    async def _store(self, job: StoredJob) -> None:
        job = job.model_copy(update={"version": job.version + 1, "updated_at": self.context.now()})
        await JOBS.write(self.db, _row(job))
        self._note(job)

    def _note(self, job: StoredJob) -> None:
        self._running.pop(job.id, None)
        if job.state == JobState.RUNNING:
            self._running[job.id] = job

    def halve(self, record: Record) -> list[Record]:
        return [record]


def _row(job: StoredJob) -> pl.DataFrame:
    row = (job.project, job.created_at, job.id, job.version, job.state, job.model_dump_json())
    return pl.DataFrame([row], JOBS.schema, orient="row")
