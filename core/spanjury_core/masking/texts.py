"""Masks texts. One that is JSON is masked in its strings, so that escapes hide nothing and it stays JSON."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import polars as pl

from spanjury_core.masking.credentials import MASK, names_a_credential, without_credentials


def masked_texts(texts: Sequence[str], patterns: Sequence[str]) -> list[str]:
    masked = _each_string(texts, without_credentials)
    if patterns:
        # A project's patterns go through polars, whose time is linear in the text whatever the pattern.
        strings: dict[str, str] = {}
        _each_string(masked, lambda text: strings.setdefault(text, text))
        column = pl.Series([text.encode(errors="replace") for text in strings], dtype=pl.Binary).cast(pl.String)
        for pattern in patterns:
            column = column.str.replace_all(pattern, MASK)
        masked = _each_string(masked, dict(zip(strings, column, strict=True)).__getitem__)
    return masked


def _each_string(texts: Sequence[str], change: Callable[[str], str]) -> list[str]:
    @cache
    def in_text(text: str) -> str:
        if not text.startswith(("{", "[", '"')):
            return change(text)
        try:
            changed = in_value(value := json.loads(text))
        except (ValueError, RecursionError):
            return change(text)
        return text if changed == value else json.dumps(changed, ensure_ascii=False)

    def in_value(value: Any) -> Any:
        match value:
            case str():
                return in_text(value)
            case dict():
                return {change(key): named(key, each) for key, each in value.items()}
            case [str() as key, str() as each] if names_a_credential(key):
                return [key, named(key, each)]
            case list():
                return list(map(in_value, value))
            case int() if not isinstance(value, bool) and change(str(value)) != str(value):
                return MASK
        return value

    def named(key: str, value: Any) -> Any:
        # An object under such a name describes a credential, as in a schema.
        is_secret = value and isinstance(value, str | int | list) and value is not True and names_a_credential(key)
        return MASK if is_secret else in_value(value)

    return list(map(in_text, texts))
