"""scores → decisions, turns and failures. Gives each trace its verdict, and writes `scores` and `traces`."""

import asyncio
from collections.abc import Sequence

import polars as pl

from spanjury_core.verdicts import decide_traces
from spanjury_infra.clickhouse import tables
from spanjury_infra.log.base import Record
from spanjury_schemas.clusters import FAILED
from spanjury_schemas.frames import JUDGEMENT, SCORES, TIME, TRACE_KEY, TURN
from spanjury_schemas.topics import Topic
from spanjury_schemas.words import Purpose, State, SubjectType, Verdict
from spanjury_streams.records import append_frame, frame_bytes, read_frames, repack
from spanjury_streams.stage import FrameStage
from spanjury_streams.stages.decisions import announce
from spanjury_streams.stages.seen import SeeingStage

# A closed trace's sequence is its revision, then the count of its scores. A running trace's stays below all.
_PER_REVISION = 1_000

_running = pl.col("state") == State.RUNNING
_graded = ~_running & (pl.col("purpose") == Purpose.AGENT)
_conversation = pl.when(_graded).then(pl.coalesce("conversation_id", "trace_id"))


class Decide(SeeingStage[pl.DataFrame], FrameStage):
    name = "decide"
    topic = Topic.SCORES
    seen_in = tables.TRACE_IDS

    def read(self, records: Sequence[Record]) -> pl.DataFrame:
        return decide_traces(read_frames(records)).with_columns(rank=_rank(pl.col("scores").list.len()))

    async def process(self, decided: pl.DataFrame) -> None:
        known = decided.join(self.seen.among(decided.select(TRACE_KEY)), TRACE_KEY, "semi")
        stored = await tables.TRACES.read(self.db, known.select("project", "at", "trace_id"))
        self.seen.add(decided.select(TRACE_KEY))
        stored = stored.with_columns(rank=_rank(pl.col("sequence") % _PER_REVISION))
        await self._announce(stored.join(decided, [*TRACE_KEY, "rank"], "semi"))
        fresh, scores = await asyncio.to_thread(_supersede, decided, stored, self.context.now_ns())
        await tables.SCORES.write(self.db, pl.concat([scores, await self._withdrawn(fresh, scores)]))
        await tables.TRACES.write(self.db, fresh)
        await self._announce(fresh)

    def stand_in(self, record: Record) -> Record:
        traces = read_frames([record]).with_columns(pl.col("scores").list.head(0), damaged=True)
        traces = traces.with_columns(expected_scores=pl.lit(0, pl.Int64))
        return repack(record, frame_bytes(traces), len(traces))

    async def _withdrawn(self, fresh: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
        """Scores of earlier revisions whose evaluators no longer apply."""
        revised = fresh.filter("revised")
        revised = revised.select("project", "at", "sequence", subject_id="trace_id")
        earlier = await tables.SCORES.read(self.db, revised.drop("sequence"))
        left = earlier.drop("sequence").join(scores, ["project", "subject_id", "evaluator"], "anti")
        left = left.join(revised.drop("at"), ["project", "subject_id"])
        return left.with_columns(withdrawn=pl.lit(1, pl.UInt8)).select(SCORES.names())

    async def _announce(self, traces: pl.DataFrame) -> None:
        if traces.is_empty():
            return
        former = pl.col("previous_conversation_id")
        joining = traces.filter(_graded).with_columns(conversation_id=_conversation, retracted=False)
        leaving = traces.filter(former.is_not_null(), former.ne_missing(_conversation))
        leaving = leaving.with_columns(conversation_id=former, retracted=True)
        turns = pl.concat([leaving, joining]).with_columns(trace_at="at").select(TURN.names())
        decisions = traces.with_columns(subject_id="trace_id", public=_graded | former.is_not_null())
        failures = traces.filter(pl.any_horizontal(pl.col("verdict", "previous_verdict") == Verdict.FAIL))
        await asyncio.gather(
            append_frame(self.log, Topic.FAILURES, failures.select(FAILED.names()), "agent"),
            append_frame(self.log, Topic.TURNS, turns, "conversation_id"),
            announce(self.log, SubjectType.TRACE, decisions),
        )


def _rank(score_count: pl.Expr) -> pl.Expr:
    """Orders what may be said of a trace by its content alone, so that a stale worker cannot win."""
    digest = pl.col("digest").cast(pl.Int128)
    return pl.when(_running).then(digest - 2**64).otherwise(digest * _PER_REVISION + score_count)


def _supersede(decided: pl.DataFrame, stored: pl.DataFrame, now_ns: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The newest row of each trace, where it is newer than the stored one, and its scores."""
    previous = stored.select(
        *TRACE_KEY,
        "revision",
        stored_rank="rank",
        stored_digest=pl.when(~_running).then("digest"),
        previous_verdict=pl.when(_graded).then("verdict"),
        previous_conversation_id=_conversation,
    )
    # A revision in this batch may have left scores before a crash.
    closings = (~_running).sum().over(TRACE_KEY)
    newest = decided.with_columns(closings=closings).sort("rank").unique(TRACE_KEY, keep="last")
    newest = newest.join(previous, TRACE_KEY, "left")
    changed = pl.col("digest").ne_missing(pl.col("stored_digest")).cast(pl.Int64)
    # The count of spans, unless a span has been sent again with other content.
    revision = pl.max_horizontal("span_count", pl.col("revision").fill_null(0) + changed)
    fresh = newest.filter((pl.col("rank") > pl.col("stored_rank")).fill_null(True)).with_columns(
        revision=pl.when(_running).then(0).otherwise(revision),
        sequence=pl.when(_running)
        .then(pl.col("span_count").clip(upper_bound=_PER_REVISION - 1))
        .otherwise(revision * _PER_REVISION + pl.col("scores").list.len()),
        revised=pl.col("previous_verdict").is_not_null() | (pl.col("closings") > 1),
        decided_at=pl.lit(now_ns).cast(TIME),
    )
    scores = fresh.select("project", "at", "sequence", "scores", subject_id="trace_id", withdrawn=pl.lit(0, pl.UInt8))
    return fresh, scores.explode("scores").unnest("scores").with_columns(
        **{name: pl.lit(None, kind) for name, kind in JUDGEMENT.items()}, subject_type=pl.lit("trace")
    ).select(SCORES.names())
