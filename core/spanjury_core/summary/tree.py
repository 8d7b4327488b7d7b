"""Parent links among the spans of many traces, walked for all spans at once."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Rows = NDArray[np.int64]

NONE = -1


class Forest:
    """Spans are named by their row. `NONE` stands for a parent that is absent."""

    def __init__(self, spans: pl.DataFrame) -> None:
        rows = spans.select("trace", parent_id="span_id").with_row_index("parent")
        links = spans.select("trace", "parent_id").join(rows, ["trace", "parent_id"], "left", maintain_order="left")
        self.parents: Rows = links["parent"].cast(pl.Int64).fill_null(NONE).to_numpy()
        # A span that never leads up to a top hangs on a circle of parents. It counts as having lost its own.
        rooted = self.nearest(self.parents == NONE) != NONE
        self.parents = np.where(rooted, self.parents, NONE)

    def nearest(self, wanted: Mask) -> Rows:
        """Each span's nearest wanted ancestor."""
        # The extra last row is what NONE points at.
        stop = np.append(wanted, True)
        reached = np.append(self.parents, NONE)
        # Each round doubles the distance covered. Only a cycle outlasts them all.
        for _ in range(len(reached).bit_length()):
            climbing = np.flatnonzero(~stop[reached])
            if not len(climbing):
                break
            reached[climbing] = reached[reached[climbing]]
        return np.where(stop[reached], reached, NONE)[:-1]

    def outermost(self, wanted: Mask) -> Mask:
        """The wanted spans that have no wanted ancestor."""
        outermost: Mask = wanted & (self.nearest(wanted) == NONE)
        return outermost

    def innermost(self, wanted: Mask) -> Mask:
        """The wanted spans that have no wanted descendant."""
        return wanted & ~self.among(self.nearest(wanted)[wanted])

    def highest(self, values: Rows) -> Rows:
        """For each span, the highest value among itself and its descendants."""
        highest, reached = values.copy(), self.parents.copy()
        while len(climbing := np.flatnonzero(reached != NONE)):
            np.maximum.at(highest, reached[climbing], highest[climbing])
            reached[climbing] = reached[reached[climbing]]
        return highest

    def among(self, rows: Rows) -> Mask:
        mask = np.zeros(len(self.parents) + 1, bool)
        mask[rows] = True
        return mask[:-1]
