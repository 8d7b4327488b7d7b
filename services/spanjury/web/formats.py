"""Figures and texts as pages show them. An unknown figure is a dash, and never a zero."""

import re
from typing import Any

import orjson

UNKNOWN = "–"  # noqa: RUF001


def count(number: float | None) -> str:
    if number is None:
        return UNKNOWN
    for size, letter in ((1e9, "B"), (1e6, "M")):
        if number >= size:
            return f"{number / size:,.1f}{letter}"
    return f"{number:,.0f}"


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    if ms < 999.5:
        return f"{ms:.0f} ms" if ms >= 10 or not ms else f"{max(ms, 0.01):.2g} ms"
    if ms < 60_000:
        return f"{ms / 1000:.2f} s" if ms < 10_000 else f"{ms / 1000:.1f} s"
    return f"{ms / 60_000:.1f} min" if ms < 3_600_000 else f"{ms / 3_600_000:,.1f} h"


def money(usd: float | None) -> str:
    if usd is None:
        return UNKNOWN
    if 0 < usd < 0.00001:
        return "<$0.00001"
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}" if usd >= 0.001 else f"${usd:.5f}"


def percent(share: float | None) -> str:
    """Never rounded to none or to all."""
    if share is None:
        return UNKNOWN
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def words(name: str) -> str:
    return name.replace("_", " ")


def clip(text: str | None, length: int = 200) -> str:
    return "" if text is None else text if len(text) <= length else f"{text[:length]}…"


def pretty(value: Any) -> str:
    """JSON is indented, also where it comes as text."""
    # Read as a float, such a number would lose digits.
    if isinstance(value, str) and re.search("[0-9]{17}", value):
        return value
    try:
        parsed = orjson.loads(value) if isinstance(value, str) else value
        if isinstance(parsed, dict | list) or not isinstance(value, str):
            return orjson.dumps(parsed, option=orjson.OPT_INDENT_2).decode()
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        pass
    return str(value)


FILTERS = {each.__name__: each for each in (count, duration, money, percent, words, clip, pretty)}
