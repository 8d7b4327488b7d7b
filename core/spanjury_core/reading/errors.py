"""Cuts the text of an error to a length."""

import polars as pl

MESSAGE_LIMIT = 1_000
"""For the message of a fault."""

# A traceback that has been cut before has only its frames left to be known by.
_TRACEBACK = r'Traceback \(most recent call last\)|\n +File "[^"\n]+", line [0-9]+'


def shortened(message: pl.Expr, limit: int = MESSAGE_LIMIT) -> pl.Expr:
    """A Python traceback tells what went wrong at its end, and other text at its start."""
    return pl.when(message.str.contains(_TRACEBACK)).then(message.str.tail(limit)).otherwise(message.str.head(limit))
