"""What the judge stage is asked to do, and what it remembers."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto

import polars as pl

from spanjury_schemas.frames import SUBJECT, TIME, Columns
from spanjury_schemas.words import Cause, SubjectType


class TaskState(StrEnum):
    """Each but the last is a queue of its own, so that none holds up another."""

    LIVE = auto()
    FOR_JOB = auto()
    RETRYING = auto()
    DONE = auto()


@dataclass(frozen=True, slots=True)
class Task:
    """One evaluator is to grade one revision of a subject."""

    project: str
    at: int
    """In nanoseconds, which a datetime would lose."""
    subject_id: str
    subject_type: SubjectType
    revision: int
    evaluator: str
    evaluator_version: int
    cause: Cause
    state: TaskState
    due: datetime
    attempts: int
    job_id: str
    """Empty for a live one."""
    window: int
    """Tells a job's windows of tasks apart."""
    draft: str | None
    """For a trial, the evaluator as JSON. A trial's outcome goes nowhere but into its task."""
    outcome: str | None
    """For a job's, an `Outcome` as JSON."""
    cost_usd: float | None
    eval_trace_id: str | None
    stalled: bool
    """A job's task that an outage or the budget has ended."""

    @property
    def identity(self) -> tuple[str, int, str, int]:
        return self.job_id, self.window, self.subject_id, self.revision


_TASK: Columns = {
    **SUBJECT,
    "revision": pl.Int64,
    "evaluator": pl.String,
    "evaluator_version": pl.Int64,
    "cause": pl.String,
    "state": pl.String,
    "due": TIME,
    "attempts": pl.Int64,
    "job_id": pl.String,
    "window": pl.Int64,
    "draft": pl.String,
    "outcome": pl.String,
    "cost_usd": pl.Float64,
    "eval_trace_id": pl.String,
    "stalled": pl.Boolean,
}
TASKS = pl.Schema(_TASK)
"""The `judging` topic and the `tasks` table. A row with more `attempts` replaces one with fewer."""

_MEMO: Columns = {"project": pl.String, "key": pl.String, "subject_id": pl.String, "value": pl.String}
MEMOS = pl.Schema(_MEMO)
"""Models' replies and conversations' summaries, by a hash of what they were made from."""

_SPENDING: Columns = {
    "project": pl.String,
    "evaluator": pl.String,
    "day": pl.String,
    "spender": pl.String,
    "version": pl.Int64,
    "cost_usd": pl.Float64,
    "calls": pl.Int64,
}
SPENDING = pl.Schema(_SPENDING)
"""What one worker has spent on an evaluator in a day, with the most that its calls under way can cost."""
