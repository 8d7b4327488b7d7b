"""Masks what a replay observed as its spans would be."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from spanjury_core.masking.texts import masked_texts
from spanjury_sdk.cases.results import Replay

_CONTENT = {"text", "answer", "arguments", "result", "message", "reported_error", "reason", "difference"}


def masked_replays(replays: Sequence[Replay], patterns: Sequence[str]) -> list[Replay]:
    dumps = [each.model_dump(mode="json") for each in replays]
    places = list(_content_in(dumps))
    # In a list, a number that is masked stays JSON.
    texts = [json.dumps([holder[key]]) for holder, key in places]
    for (holder, key), text, masked in zip(places, texts, masked_texts(texts, patterns), strict=True):
        if masked != text:
            (holder[key],) = json.loads(masked)
            holder |= {"masked": True} if key == "arguments" and "masked" in holder else {}
    return list(map(Replay.model_validate, dumps))


def _content_in(value: Any) -> Iterator[tuple[dict[str, Any], str]]:
    if isinstance(value, list):
        for each in value:
            yield from _content_in(each)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from [(value, key)] if key in _CONTENT and each else _content_in(each)
