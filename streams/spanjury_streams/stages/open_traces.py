"""Assemble's memory: the traces that it is waiting to close, and a cache of their skeletons."""

import polars as pl

from spanjury_schemas.frames import SKELETON, TRACE_IDS, TRACE_KEY

CACHED_SPANS = 300_000

_SMALL_CHUNK = 5_000

OPEN = pl.Schema(
    {
        **TRACE_IDS,
        # When its last span was received, and when to look at it next.
        "touched": pl.Int64(),
        "due": pl.Int64(),
        # When it must be looked at even if spans keep coming. Null if nothing has come since the last look.
        "overdue": pl.Int64(),
        # Names its skeletons in memory. Null if only the `spans` table has them all.
        "handle": pl.Int64(),
    }
)


class OpenTraces:
    """Skeletons stay in the chunks that they came in, so closing some traces does not copy the others'."""

    def __init__(self, entries: pl.DataFrame) -> None:
        self.entries = pl.concat([OPEN.to_frame(), entries], how="diagonal")
        self._chunks: list[pl.DataFrame] = []
        self._handles = 0
        self._copied_at = 0

    def handles(self, count: int) -> pl.Series:
        self._handles += count
        return pl.int_range(self._handles - count, self._handles, eager=True)

    def among(self, keys: pl.DataFrame) -> pl.DataFrame:
        return self.entries.join(keys, TRACE_KEY, "semi")

    def due(self, now_ns: int, limit: int) -> pl.DataFrame:
        return self.entries.filter(self.entries["due"] <= now_ns).head(limit)

    def skeletons(self, entries: pl.DataFrame) -> pl.DataFrame:
        wanted = _held_by(entries)
        return pl.concat([SKELETON.to_frame(), *(chunk.filter(wanted).drop("handle") for chunk in self._chunks)])

    def add(self, entries: pl.DataFrame, spans: pl.DataFrame) -> None:
        """Take in new spans, with the entries of all their traces."""
        self._replace(entries, entries)
        cached = spans.select(*SKELETON, "handle").filter(pl.col("handle").is_not_null())
        self._chunks.append(_copy(cached))
        if sum(map(len, self._chunks)) > CACHED_SPANS:
            stale = pl.col("touched") <= pl.col("touched").filter(pl.col("handle").is_not_null()).median()
            self.entries = self.entries.with_columns(pl.when(~stale).then("handle"))
            self._sweep()

    def settle(self, looked_at: pl.DataFrame, waiting: pl.DataFrame) -> None:
        """Forget the traces that were looked at, but for those that are still waiting."""
        self._replace(looked_at, waiting)
        self._sweep()

    def _replace(self, old: pl.DataFrame, new: pl.DataFrame) -> None:
        kept = self.entries.join(old, TRACE_KEY, "anti")
        self.entries = pl.concat([kept, new.select(OPEN.names())], rechunk=True)
        if self._handles - self._copied_at > len(self.entries):
            self.entries, self._copied_at = _copy(self.entries), self._handles

    def _sweep(self) -> None:
        """Keep the large chunks that are mostly alive, and gather what lives in the others into one."""
        kept, rest = [], []
        held = _held_by(self.entries)
        for chunk in self._chunks:
            alive = chunk.select(held).to_series()
            if alive.sum() > max(len(chunk) // 2, _SMALL_CHUNK):
                kept.append(chunk)
            elif alive.any():
                rest.append(chunk.filter(alive))
        self._chunks = [*kept, _copy(pl.concat(rest))] if rest else kept


def _held_by(entries: pl.DataFrame) -> pl.Expr:
    return pl.col("handle").is_in(entries["handle"].implode())


def _copy(frame: pl.DataFrame) -> pl.DataFrame:
    """Strings are views into shared buffers, so one kept string would keep a whole batch alive."""
    return pl.DataFrame(frame.rechunk().to_arrow())
