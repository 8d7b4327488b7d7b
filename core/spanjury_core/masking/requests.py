"""Masks every place in a request that holds text."""

from collections.abc import Callable
from functools import cache
from typing import Any

import polars as pl

from spanjury_core import conventions
from spanjury_core.conventions.genai import MESSAGE_FIELDS
from spanjury_core.masking.credentials import MASK, is_suspect, names_a_credential
from spanjury_core.masking.texts import masked_texts
from spanjury_core.otlp.messages import DEEP
from spanjury_schemas.entities import Privacy


def masked(body: bytes, privacy: Privacy) -> bytes:
    """A checked request with the same spans."""
    if not (privacy.patterns or privacy.keys or privacy.drop_content or is_suspect(body)):
        return body
    request = DEEP["Request"].FromString(body)
    walk = _Walk(privacy)
    for resource in request.resource_spans:
        walk.pairs(resource.resource.attributes)
        for scope in resource.scope_spans:
            walk.pairs(scope.scope.attributes)
            for span in scope.spans:
                walk.span(span)
    walk.mask_texts()
    return bytes(request.SerializeToString())


class _Walk:
    """Masks by key as it goes, and gathers the other texts to be masked together."""

    def __init__(self, privacy: Privacy) -> None:
        self._privacy = privacy
        self._is_secret: Callable[[bytes], bool] = cache(self._names_a_secret)
        self._places: list[tuple[Any, str, str]] = []

    def _names_a_secret(self, key: bytes) -> bool:
        name = key.decode(errors="replace")
        return names_a_credential(name) or any(
            pl.Series([name]).str.contains(each).item() for each in self._privacy.keys
        )

    def span(self, span: Any) -> None:
        self._text(span, "name")
        self._text(span.status, "message")
        if self._privacy.drop_content:
            _drop(span.attributes, conventions.is_content)
            for event in span.events:
                _drop(event.attributes, lambda key: key in MESSAGE_FIELDS or conventions.is_content(key))
        for holder in (span, *span.events, *span.links):
            self.pairs(holder.attributes)

    def pairs(self, pairs: Any) -> None:
        for pair in pairs:
            if self._is_secret(pair.key) and not pair.value.HasField("boolean"):
                pair.value.text = MASK.encode()
            else:
                self._value(pair.value)

    def _value(self, value: Any) -> None:
        match value.WhichOneof("kind"):
            case "text":
                self._text(value, "text")
            case "pairs":
                self.pairs(value.pairs.values)
            case "array":
                for item in value.array.values:
                    self._value(item)

    def _text(self, holder: Any, field: str) -> None:
        if (text := getattr(holder, field)) and (self._privacy.patterns or is_suspect(text)):
            self._places.append((holder, field, text.decode(errors="replace")))

    def mask_texts(self) -> None:
        cleaned = masked_texts([text for _, _, text in self._places], self._privacy.patterns)
        for (holder, field, text), clean in zip(self._places, cleaned, strict=True):
            if clean != text:
                setattr(holder, field, clean.encode(errors="replace"))


def _drop(pairs: Any, unwanted: Callable[[str], bool]) -> None:
    for number in reversed(range(len(pairs))):
        if unwanted(pairs[number].key.decode(errors="replace")):
            del pairs[number]
