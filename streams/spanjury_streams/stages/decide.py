"""scores → decisions and turns. Gives each trace its verdict, and writes `scores` and `traces`."""

import asyncio
from collections.abc import Sequence

import polars as pl

from spanjury_core.verdicts import decide_traces
from spanjury_infra.clickhouse import tables
from spanjury_infra.log.base import Record
from spanjury_schemas.frames import SCORES, TIME, TRACE_KEY, TURN
from spanjury_schemas.topics import Topic
from spanjury_schemas.words import Purpose, State, SubjectType
from spanjury_streams.records import append_frame, read_frames
from spanjury_streams.stage import FrameStage
from spanjury_streams.stages.decisions import announce
from spanjury_streams.stages.seen import SeeingStage

_running = pl.col("state") == State.RUNNING
_graded = ~_running & (pl.col("purpose") == Purpose.AGENT)
_conversation = pl.when(_graded).then(pl.coalesce("conversation_id", "trace_id"))


class Decide(SeeingStage[pl.DataFrame], FrameStage):
    name = "decide"
    topic = Topic.SCORES
    seen_in = tables.TRACE_IDS

    def read(self, records: Sequence[Record]) -> pl.DataFrame:
        return decide_traces(read_frames(records))

    async def process(self, decided: pl.DataFrame) -> None:
        known = decided.join(self.seen.among(decided.select(TRACE_KEY)), TRACE_KEY, "semi")
        stored = await tables.TRACES.read(self.db, known.select("project", "at", "trace_id"))
        self.seen.add(decided.select(TRACE_KEY))
        await self._announce(stored.join(decided, [*TRACE_KEY, "sequence"], "semi"))
        fresh, scores = await asyncio.to_thread(_supersede, decided, stored, self.context.now_ns())
        await tables.SCORES.write(self.db, pl.concat([scores, await self._withdrawn(fresh, scores)]))
        await tables.TRACES.write(self.db, fresh)
        await self._announce(fresh)

    async def _withdrawn(self, fresh: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
        """Scores of earlier revisions whose evaluators no longer apply."""
        revised = fresh.filter(~_running, pl.col("previous_verdict").is_not_null())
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
        await asyncio.gather(
            append_frame(self.log, Topic.TURNS, turns, "conversation_id"),
            announce(self.log, SubjectType.TRACE, decisions),
        )


def _supersede(decided: pl.DataFrame, stored: pl.DataFrame, now_ns: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The newest revision of each trace, where it is newer than the stored one, and its scores."""
    previous = stored.select(
        *TRACE_KEY,
        stored_sequence="sequence",
        previous_verdict=pl.when(_graded).then("verdict"),
        previous_conversation_id=_conversation,
    )
    newest = decided.sort("sequence", "span_count").unique(TRACE_KEY, keep="last").join(previous, TRACE_KEY, "left")
    # A long running trace's sequence stops growing.
    newer = pl.col("sequence") + _running.cast(pl.Int64) > pl.col("stored_sequence").fill_null(-1)
    fresh = newest.filter(newer).with_columns(decided_at=pl.lit(now_ns).cast(TIME))
    scores = fresh.select("project", "at", "sequence", "scores", subject_id="trace_id", withdrawn=pl.lit(0, pl.UInt8))
    return fresh, scores.explode("scores").unnest("scores").select(SCORES.names())
