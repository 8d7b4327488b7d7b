"""turns → decisions. Keeps each conversation's turns, and gives it a verdict from theirs."""

import asyncio

import polars as pl

from spanjury_core.verdicts import decide_conversations
from spanjury_infra.clickhouse import tables
from spanjury_schemas.frames import CONVERSATION_KEY, TIME
from spanjury_schemas.topics import Topic
from spanjury_schemas.words import SubjectType
from spanjury_streams.stage import FrameStage
from spanjury_streams.stages.decisions import announce
from spanjury_streams.stages.seen import SeeingStage

_TURN_KEY = [*CONVERSATION_KEY, "trace_id"]


class Converse(SeeingStage[pl.DataFrame], FrameStage):
    name = "converse"
    topic = Topic.TURNS
    seen_in = tables.TURNS

    def rest_s(self, spent_s: float) -> float:
        return min(2 * spent_s, 0.5)

    async def process(self, turns: pl.DataFrame) -> None:
        touched = turns.select(CONVERSATION_KEY).unique()
        earlier = await tables.TURNS.read(self.db, self.seen.among(touched))
        stored = await tables.CONVERSATIONS.read(self.db, earlier.select("project", "at", "conversation_id").unique())
        replayed = turns.join(earlier, [*_TURN_KEY, "sequence"], "semi")
        await self._announce(stored.join(replayed, CONVERSATION_KEY, "semi"))
        turns, fresh = await asyncio.to_thread(_supersede, turns, earlier, stored, self.context.now_ns())
        self.seen.add(touched)
        await tables.TURNS.write(self.db, turns)
        await tables.CONVERSATIONS.write(self.db, fresh)
        await self._announce(fresh)

    async def _announce(self, conversations: pl.DataFrame) -> None:
        decisions = conversations.with_columns(
            subject_id="conversation_id",
            # A trace with no conversation id has an event of its own that says the same.
            public="named",
            agent=pl.col("agents").list.first(),
            env=pl.col("envs").list.first(),
            user_id=pl.col("user_ids").list.first(),
        )
        await announce(self.log, SubjectType.CONVERSATION, decisions)


def _supersede(
    turns: pl.DataFrame, earlier: pl.DataFrame, stored: pl.DataFrame, now_ns: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The new turns with their conversations' filing times, and the conversations that they change."""
    # A conversation is filed for good under the first of its turns to arrive.
    both = pl.concat([earlier, turns.with_columns(at="trace_at")])
    both = both.with_columns(pl.col("at").first().over(CONVERSATION_KEY))
    latest = both.sort("sequence").unique(_TURN_KEY, keep="last")
    causes = turns.group_by(CONVERSATION_KEY).agg(pl.col("cause").last())
    previous = stored.select(*CONVERSATION_KEY, stored_sequence="sequence", previous_verdict="verdict")
    fresh = (
        decide_conversations(latest)
        .join(causes, CONVERSATION_KEY)
        .join(previous, CONVERSATION_KEY, "left")
        .filter(pl.col("sequence") > pl.col("stored_sequence").fill_null(-1))
    )
    return both.slice(len(earlier)), fresh.with_columns(decided_at=pl.lit(now_ns).cast(TIME))
