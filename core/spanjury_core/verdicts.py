"""The verdict policy, and its use on traces and conversations."""

import polars as pl

from spanjury_schemas.frames import CONVERSATION_KEY, TOKENS
from spanjury_schemas.words import ScoreStatus, State, Verdict

FAILURES_PER_CONVERSATION = 10


def verdict(*, failed: pl.Expr, waiting: pl.Expr, doubtful: pl.Expr, passed: pl.Expr) -> pl.Expr:
    """Nothing passes by absence: a pass needs something that passed, and nothing in doubt."""
    return (
        pl.when(failed)
        .then(pl.lit(Verdict.FAIL.value))
        .when(waiting)
        .then(pl.lit(Verdict.PENDING.value))
        .when(doubtful | ~passed)
        .then(pl.lit(Verdict.UNGRADED.value))
        .otherwise(pl.lit(Verdict.PASS.value))
    )


def decide_traces(checked: pl.DataFrame) -> pl.DataFrame:
    """Add each trace's `verdict` and `failures`, from its scores."""
    scores = checked.select("trace_id", "scores").with_row_index().explode("scores").unnest("scores")
    blocks, failed = ~pl.col("advisory"), pl.col("passed").not_().fill_null(False)
    tally = scores.group_by("index").agg(
        reported=blocks.sum(),
        any_failed=(blocks & failed).any(),
        any_undecided=(blocks & (pl.col("status") != ScoreStatus.OK)).any(),
    )
    failures = (
        scores.filter(failed)
        .sort("advisory", maintain_order=True)
        .group_by("index")
        .agg(failures=pl.struct("evaluator", "advisory", "reason", "trace_id", "span_id"))
    )
    reported, state = pl.col("reported").fill_null(0), pl.col("state")
    return (
        checked.with_row_index()
        .join(tally, "index", "left", maintain_order="left")
        .join(failures, "index", "left", maintain_order="left")
        .with_columns(
            pl.col("failures").fill_null([]),
            verdict=verdict(
                failed=pl.col("any_failed").fill_null(False),
                waiting=(state == State.RUNNING) | (reported < pl.col("expected_scores")),
                doubtful=pl.col("any_undecided").fill_null(False) | (state == State.ORPHANED) | pl.col("damaged"),
                passed=reported > 0,
            ),
        )
        .drop("index", "reported", "any_failed", "any_undecided")
    )


def decide_conversations(turns: pl.DataFrame) -> pl.DataFrame:
    """One row for each conversation, from the latest row of each turn that it has ever had.

    Retracted turns count towards the sequence, so that it grows when a turn leaves.
    """
    turns = turns.sort("started_at", "trace_id")
    history = turns.group_by(CONVERSATION_KEY).agg(
        pl.col("at").first(),
        pl.col("sequence").sum(),
        named=(pl.col("conversation_id") != pl.col("trace_id")).any(),
    )
    outcome = pl.col("verdict")
    turns = turns.filter(~pl.col("retracted"))
    totals = turns.group_by(CONVERSATION_KEY).agg(
        pl.col("started_at").min(),
        pl.col("ended_at").max(),
        pl.col("span_count", "llm_calls", *TOKENS, "cost_usd").sum(),
        pl.col("release").last(ignore_nulls=True),
        agents=pl.col("agent").unique(maintain_order=True),
        envs=pl.col("env").unique(maintain_order=True),
        user_ids=pl.col("user_id").drop_nulls().unique(maintain_order=True),
        turn_count=pl.len().cast(pl.Int64),
        failed_turns=(outcome == Verdict.FAIL).sum().cast(pl.Int64),
        waiting=(outcome == Verdict.PENDING).any(),
        doubtful=(outcome == Verdict.UNGRADED).any(),
        unpriced=pl.col("cost_usd").is_null().any(),
    )
    failures = (
        turns.filter(outcome == Verdict.FAIL)
        .group_by(CONVERSATION_KEY)
        .agg(pl.col("failures").list.first().tail(FAILURES_PER_CONVERSATION))
    )
    counts = ("span_count", "llm_calls", *TOKENS, "turn_count", "failed_turns")
    return (
        history.join(totals, CONVERSATION_KEY, "left")
        .join(failures, CONVERSATION_KEY, "left")
        .with_columns(
            pl.col(counts).fill_null(0),
            pl.col("agents", "envs", "user_ids", "failures").fill_null([]),
            pl.col("waiting", "doubtful").fill_null(False),
            pl.col("started_at", "ended_at").fill_null(pl.col("at")),
            cost_usd=pl.when(~pl.col("unpriced")).then(pl.col("cost_usd").round(12)),
        )
        .with_columns(
            verdict=verdict(
                failed=pl.col("failed_turns") > 0,
                waiting=pl.col("waiting"),
                doubtful=pl.col("doubtful"),
                passed=pl.col("turn_count") > 0,
            )
        )
    )
