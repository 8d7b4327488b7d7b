"""Compares calls with what was expected of them. The server's evaluators use this too."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal

Names = Sequence[str]
OrderMode = Literal["strict", "unordered", "subset", "superset"]

ORDER_MODES: dict[str, Callable[[Names, Names], bool]] = {
    "strict": lambda called, expected: list(called) == list(expected),
    "unordered": lambda called, expected: Counter(called) == Counter(expected),
    "subset": lambda called, expected: Counter(called) <= Counter(expected),
    "superset": lambda called, expected: Counter(called) >= Counter(expected),
}


def departures(mode: str, called: Names, expected: Names) -> str:
    """How calls that do not fit a mode differ from the expected ones."""
    missing, extra = Counter(expected) - Counter(called), Counter(called) - Counter(expected)
    found = []
    if missing and mode != "subset":
        found.append(f"Missing calls: {listed(list(missing))}.")
    if extra and mode != "superset":
        found.append(f"Unexpected calls: {listed(list(extra))}.")
    return " ".join(found) or f"The calls are out of order: {listed(called)}."


def difference(expected: Any, actual: Any, path: str = "") -> str | None:
    """An object may have more fields than are expected, at any depth."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        differences = (
            difference(value, actual[name], place) if name in actual else f"`{place}` is missing"
            for name, value in expected.items()
            for place in [f"{path}.{name}".lstrip(".")]
        )
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        differences = (difference(each, actual[place], f"{path}.{place}") for place, each in enumerate(expected))
    elif expected == actual and isinstance(expected, bool) == isinstance(actual, bool):
        return None
    else:
        return f"`{path or 'arguments'}` is {shown(actual)}, not {shown(expected)}"
    return next(filter(None, differences), None)


def canonical(value: Any) -> str:
    """The same for JSON that differs only in the order of its keys."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def shown(value: Any) -> str:
    try:
        return cut(canonical(value), 200)
    except RecursionError:
        return "(nested too deeply to show)"


def listed(names: Names) -> str:
    return cut(", ".join(names), 600)


def cut(text: str, limit: int) -> str:
    """Keeps both ends."""
    if len(text) <= limit:
        return text
    end = max(limit - len(f" [… {len(text):,} characters cut …] "), 0) // 2
    return f"{text[:end]} [… {len(text) - 2 * end:,} characters cut …] {text[len(text) - end :]}"
