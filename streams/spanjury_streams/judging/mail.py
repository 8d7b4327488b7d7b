"""What passes between the judge stage and those that ask things of it."""

from datetime import datetime

import polars as pl

from spanjury_core.judging.plans import subject_type_of
from spanjury_infra.log.base import Log, Record
from spanjury_schemas.evaluators import Evaluator
from spanjury_schemas.frames import JUDGED, TIME
from spanjury_schemas.tasks import TASKS, TaskState
from spanjury_schemas.topics import Topic
from spanjury_schemas.words import Cause, SubjectType
from spanjury_streams.records import append_frame

# An evaluator's tasks all go to one worker, which so keeps its budget and pays for no prompt twice.
TASK_KEY = pl.concat_str("project", "evaluator", separator="/")
TASK_KEY_SQL = "concat(project, '/', evaluator)"

_DECIDED_ON = {SubjectType.TRACE: Topic.SCORES, SubjectType.CONVERSATION: Topic.TURNS}
_UNLESS_GIVEN = {"state": TaskState.LIVE.value, "attempts": 0, "job_id": "", "window": 0, "stalled": False}


async def send_tasks(log: Log, tasks: pl.DataFrame) -> None:
    if len(tasks):
        absent = {name: pl.lit(_UNLESS_GIVEN.get(name), kind) for name, kind in TASKS.items() if name not in tasks}
        await append_frame(log, Topic.JUDGING, tasks.with_columns(**absent).select(TASKS.names()), TASK_KEY)


def job_tasks(
    subjects: pl.DataFrame, evaluator: Evaluator, job_id: str, due: datetime, *, is_trial: bool, window: int = 0
) -> pl.DataFrame:
    return subjects.with_columns(
        subject_type=pl.lit(subject_type_of(evaluator).value),
        evaluator=pl.lit(evaluator.id),
        evaluator_version=pl.lit(evaluator.version, pl.Int64),
        cause=pl.lit(Cause.BACKFILL.value),
        state=pl.lit(TaskState.FOR_JOB.value),
        due=pl.lit(due).cast(TIME),
        job_id=pl.lit(job_id),
        window=pl.lit(window, pl.Int64),
        draft=pl.lit(evaluator.model_dump_json() if is_trial else None, pl.String),
    )


async def send_reports(log: Log, judged: pl.DataFrame) -> None:
    """Each goes to the stage that reaches its subject's verdict."""
    for subject_type, topic in _DECIDED_ON.items():
        own = judged.filter(subject_type=subject_type.value).select(JUDGED.names())
        await append_frame(log, topic, own, "subject_id", {"report": ""})


def is_report(record: Record) -> bool:
    return "report" in record.headers
