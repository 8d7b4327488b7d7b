"""Assemble's memory: the traces that it is waiting to close, and a cache of their skeletons."""

import polars as pl

from spanjury_schemas.frames import SKELETON, TRACE_IDS, TRACE_KEY

CACHED_SPANS = 300_000

OPEN = pl.Schema(
    {
        **TRACE_IDS,
        # When its last span was received, and when to look at it next.
        "touched": pl.Int64(),
        "due": pl.Int64(),
        # When it must be looked at even if spans keep coming. Null if nothing has come since the last look.
        "overdue": pl.Int64(),
        # Whether memory holds all of its skeletons. The `spans` table always does.
        "cached": pl.Boolean(),
    }
)


class OpenTraces:
    def __init__(self) -> None:
        self.entries = OPEN.to_frame()
        self._skeletons = SKELETON.to_frame()
        self._dropped = 0

    def among(self, keys: pl.DataFrame) -> pl.DataFrame:
        return self.entries.join(keys, TRACE_KEY, "semi")

    def due(self, now_ns: int, limit: int) -> pl.DataFrame:
        return self.entries.filter(self.entries["due"] <= now_ns).head(limit)

    def skeletons(self, entries: pl.DataFrame) -> pl.DataFrame:
        return self._skeletons.join(entries, TRACE_KEY, "semi")

    def add(self, entries: pl.DataFrame, spans: pl.DataFrame) -> None:
        """Take in new spans, with the entries of all their traces."""
        self._replace(entries, entries)
        if not entries["cached"].all():
            spans = spans.join(entries.filter("cached"), TRACE_KEY, "semi")
        self._skeletons = pl.concat([self._skeletons, _compact(spans.select(SKELETON.names()))])
        if len(self._skeletons) > CACHED_SPANS:
            self._evict()

    def settle(self, looked_at: pl.DataFrame, waiting: pl.DataFrame) -> None:
        """Forget the traces that were looked at, but for those that are still waiting."""
        self._replace(looked_at, waiting)
        self._drop_skeletons(looked_at.join(waiting, TRACE_KEY, "anti"))

    def _replace(self, old: pl.DataFrame, new: pl.DataFrame) -> None:
        kept = self.entries.join(old, TRACE_KEY, "anti")
        self.entries = pl.concat([kept, new.select(OPEN.names())], rechunk=True)

    def _evict(self) -> None:
        stale = pl.col("cached") & (pl.col("touched") <= pl.col("touched").filter("cached").median())
        self._drop_skeletons(self.entries.filter(stale))
        self.entries = self.entries.with_columns(cached=pl.col("cached") & ~stale)

    def _drop_skeletons(self, keys: pl.DataFrame) -> None:
        kept = self._skeletons.join(keys, TRACE_KEY, "anti")
        self._dropped += len(self._skeletons) - len(kept)
        if self._dropped > 2 * len(kept):
            kept, self.entries, self._dropped = _compact(kept), _compact(self.entries), 0
        self._skeletons = kept


def _compact(frame: pl.DataFrame) -> pl.DataFrame:
    """A copy. Strings are views into shared buffers, and one kept string would keep a whole batch alive."""
    return pl.DataFrame(frame.to_arrow())
