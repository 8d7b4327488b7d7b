"""What changed: the traits that a cluster's traces have far more often than passing ones do."""

from collections.abc import Collection

import polars as pl

from spanjury_schemas.frames import TRACES

TRAITS = pl.Schema(
    {
        name: TRACES[name]
        for name in (
            "trace_id",
            "conversation_id",
            "release",
            "agent_version",
            "models",
            "prompts",
            "tools",
            "metadata",
        )
    }
)

_LEAST_SHARE = 0.1
_LEAST_LIFT = 1.5
_CHANCE = 0.01
_MOST = 10

_TRAIT = ["dimension", "value"]
_conversation = pl.coalesce("conversation_id", "trace_id")


def what_changed(members: pl.DataFrame, passing: pl.DataFrame, own_steps: Collection[str]) -> pl.DataFrame:
    """The strongest first. `p_value` is that of Fisher's exact test, times the number of traits that were tested.

    The turns of a conversation are not independent, so the test counts conversations.
    """
    found = _tally(members).join(_tally(passing), _TRAIT, "left", suffix="_passing").fill_null(0)
    # That a tool's failures come from runs that call it is no news.
    found = found.filter(~((pl.col("dimension") == "tool") & pl.col("value").is_in(list(own_steps))))
    tested, inside, outside = len(found), *(each.select(_conversation.n_unique()).item() for each in (members, passing))
    share = pl.col("traces") / len(members)
    found = found.with_columns(
        share=share,
        passing_share=pl.col("traces_passing") / len(passing),
        # Where no passing trace has it, as if half of one did.
        lift=share * len(passing) / pl.max_horizontal("traces_passing", 0.5),
    ).filter(pl.col("share") >= _LEAST_SHARE, pl.col("lift") >= _LEAST_LIFT)
    if found.is_empty():
        return found
    from scipy.stats import hypergeom

    having = found["conversations"] + found["conversations_passing"]
    chances = hypergeom.sf(found["conversations"].to_numpy() - 1, inside + outside, having.to_numpy(), inside)
    found = found.with_columns(p_value=pl.Series(chances) * tested).filter(pl.col("p_value") < _CHANCE)
    return found.sort(pl.col("passing_share") - pl.col("share"), "dimension", "value").head(_MOST)


def _tally(traces: pl.DataFrame) -> pl.DataFrame:
    pair = pl.format("{}={}", pl.element().struct.field("key"), pl.element().struct.field("value"))
    values = {
        "release": pl.concat_list("release"),
        "agent_version": pl.concat_list("agent_version"),
        "model": pl.col("models"),
        "prompt": pl.col("prompts"),
        "tool": pl.col("tools").list.unique(),
        "metadata": pl.col("metadata").list.eval(pair),
    }
    traits = pl.concat(
        traces.select(conversation=_conversation, dimension=pl.lit(name), value=each).explode("value")
        for name, each in values.items()
    )
    counts = {"traces": pl.len(), "conversations": pl.col("conversation").n_unique()}
    return traits.drop_nulls("value").group_by(_TRAIT).agg(**counts).cast({pl.UInt32: pl.Int64})
