"""turns → decisions, failures and judging. Keeps each conversation's turns and scores, and gives it a verdict."""

import asyncio

import polars as pl

from spanjury_core.conversations import as_failed, asked_of, decide_with_scores, with_new_turns
from spanjury_infra.clickhouse import tables
from spanjury_schemas.frames import CONVERSATION_KEY, TURN
from spanjury_schemas.topics import Topic
from spanjury_schemas.words import SubjectType, Verdict
from spanjury_streams.records import append_frame
from spanjury_streams.stages.decisions import DecidingStage, News


class Converse(DecidingStage):
    name = "converse"
    topic = Topic.TURNS
    seen_in = tables.TURNS
    subject_type = SubjectType.CONVERSATION

    def rest_s(self, spent_s: float) -> float:
        return min(2 * spent_s, 0.5)

    async def process(self, news: News) -> None:
        turns = TURN.to_frame() if news.traces is None else news.traces
        reported = news.reports.select("project", conversation_id="subject_id")
        touched = pl.concat([turns.select(CONVERSATION_KEY), reported]).unique()
        earlier = await tables.TURNS.read(self.db, self.seen.among(touched))
        filed = earlier.select("project", "at", "conversation_id").unique()
        stored = await tables.CONVERSATIONS.read(self.db, filed)
        replayed = turns.join(earlier, [*CONVERSATION_KEY, "trace_id", "sequence"], "semi").select(CONVERSATION_KEY)
        held = await self.scores_of(stored.filter("scored").with_columns(subject_id="conversation_id"))
        turns, summed, asks = await asyncio.to_thread(with_new_turns, earlier, turns)
        asks = asked_of(asks, held)
        asks = asks.join(await self.evaluators_named(asks), ["project", "evaluator"])
        decided = await asyncio.to_thread(
            decide_with_scores, summed, stored, held, asks, news.reports, self.context.now_ns()
        )
        await self._announce(stored.join(pl.concat([replayed, decided.replayed]), CONVERSATION_KEY, "semi"))
        self.seen.add(touched)
        await tables.TURNS.write(self.db, turns)
        await tables.SCORES.write(self.db, decided.scores)
        await tables.CONVERSATIONS.write(self.db, decided.conversations)
        await asyncio.gather(self._announce(decided.conversations), self.ask_for(decided.pending))

    async def _announce(self, conversations: pl.DataFrame) -> None:
        if conversations.is_empty():
            return
        decisions = conversations.with_columns(
            subject_id="conversation_id",
            # A trace with no conversation id has an event of its own that says the same.
            public=pl.col("named") | pl.col("scored"),
            agent=pl.col("agents").list.first(),
            env=pl.col("envs").list.first(),
            user_id=pl.col("user_ids").list.first(),
        )
        failed = conversations.filter(
            "scored", pl.any_horizontal(pl.col("verdict", "previous_verdict") == Verdict.FAIL)
        )
        if len(failed):
            await append_frame(self.log, Topic.FAILURES, as_failed(failed), "agent")
        await self.announce(decisions)
