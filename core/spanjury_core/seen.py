"""A Bloom filter that spares stages a table look-up for keys that are certainly new."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

_WORD_BITS = 22

CAPACITY = 30_000_000
"""With more keys than this, the filter rules out too few to be worth filling."""


class SeenKeys:
    """32 MB. It never forgets a key. At 10 million keys it mistakes about 1 new one in 600 for seen."""

    def __init__(self) -> None:
        self._words = np.zeros(1 << _WORD_BITS, np.uint64)
        self._saturated = False

    def saturate(self) -> None:
        """From now on, treat every key as seen."""
        self._saturated = True

    def add(self, keys: pl.DataFrame) -> None:
        np.bitwise_or.at(self._words, *_positions(keys))

    def among(self, keys: pl.DataFrame) -> pl.DataFrame:
        """The keys that may have been added."""
        if self._saturated:
            return keys
        words, bits = _positions(keys)
        return keys.filter(self._words[words] & bits == bits)


def _positions(keys: pl.DataFrame) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Three bits in one word, so that a key costs one access to memory."""
    hashes = keys.select(pl.concat_str(pl.all(), separator="/").hash()).to_series().to_numpy()
    bits = np.bitwise_or.reduce([np.uint64(1) << (hashes >> np.uint64(shift) & np.uint64(63)) for shift in (0, 6, 12)])
    return hashes >> np.uint64(64 - _WORD_BITS), bits
