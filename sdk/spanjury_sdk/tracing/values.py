"""Any Python value as JSON, in bounded time and space, without changing or consuming it."""

import json
import math
from collections import deque
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from spanjury_sdk.tracing.safety import log

TEXT_LIMIT = 500_000
ITEM_LIMIT = 20_000
CUT = "[cut by spanjury-sdk]"
_DEEPEST = 30


def text_of(value: Any) -> str:
    """A text as it is, and anything else as JSON."""
    return _encodable(_cut(value, TEXT_LIMIT)) if type(value) is str else json_of(value)


def json_of(value: Any) -> str:
    return _encodable(json.dumps(plain(value), ensure_ascii=False))


def plain(value: Any) -> Any:
    return _Walk().plain(value, ())


class Items:
    """Copies of what a stream yields, up to the limits of one value."""

    def __init__(self) -> None:
        self.kept: list[Any] = []
        self._walk, self._is_cut = _Walk(), False

    def add(self, item: Any) -> None:
        if not self._is_cut:
            self._is_cut = self._walk.is_spent
            self.kept.append(CUT if self._is_cut else self._walk.plain(item, ()))


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + CUT


def _encodable(text: str) -> str:
    """Half a surrogate pair cannot be sent."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class _Walk:
    def __init__(self) -> None:
        # No text takes more than half of what is left, so that a large image leaves room for the question after it.
        self._characters, self._items = 2 * TEXT_LIMIT, ITEM_LIMIT

    @property
    def is_spent(self) -> bool:
        return self._items <= 0 or self._characters <= 0

    def plain(self, value: Any, above: tuple[int, ...]) -> Any:
        self._items -= 1
        kind = type(value)
        if kind is str:
            value = _cut(value, max(self._characters // 2, 100))
            self._characters -= len(value)
            return value
        if value is None or kind is bool or (kind is int and value.bit_length() < 4096):
            return value
        if kind is float:
            return value if math.isfinite(value) else str(value)
        if id(value) in above or len(above) >= _DEEPEST:
            return CUT
        try:
            return self._compound(value, (*above, id(value)))
        except Exception:  # noqa: BLE001
            log.debug("Spanjury could not read a %s.", kind.__name__, exc_info=True)
            return f"<{kind.__name__}>"

    def _compound(self, value: Any, above: tuple[int, ...]) -> Any:
        if isinstance(value, dict | Mapping):
            entries: dict[str, Any] = {}
            for key, each in value.items():
                if self._items <= 0:
                    return entries | {CUT: None}
                entries[str(self.plain(key, above))] = self.plain(each, above)
            return entries
        if isinstance(value, list | tuple | set | frozenset | deque):
            items: list[Any] = []
            for each in value:
                if self._items <= 0:
                    return [*items, CUT]
                items.append(self.plain(each, above))
            return items
        return self.plain(_simpler(value), above)


def _simpler(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, str | Decimal | UUID | PurePath | timedelta | BaseException):
        return str.__str__(value)[:] if isinstance(value, str) else str(value)
    if isinstance(value, bytes | bytearray):
        return f"<{len(value)} bytes>"
    if isinstance(value, float):
        return float(value)
    if hasattr(type(value), "model_dump"):
        return value.model_dump(by_alias=True, warnings=False)
    if is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name) for each in fields(value) if each.repr}
    if type(value).__module__ == "numpy" and value.size <= ITEM_LIMIT:
        return value.tolist()
    # Its repr may be slow, may show a client's key, and has an address that no replay would match.
    return f"<{type(value).__name__}>"
