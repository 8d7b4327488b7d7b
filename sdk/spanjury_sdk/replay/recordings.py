"""Finds the recorded call that answers a new one, by its content and never by its turn alone."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import JsonValue

from spanjury_sdk.cases.bundle import Case
from spanjury_sdk.cases.results import Doubt
from spanjury_sdk.cases.runs import Error, ModelCall, ToolCall
from spanjury_sdk.replay.likeness import (
    DATES_AND_RANDOM_IDS,
    RANDOM_IDS,
    decoded,
    difference,
    fits,
    is_hidden,
    similarity,
    steadied,
)
from spanjury_sdk.replay.prompts import Prompts, shown

_UNEXPLAINED = Error(type="tool_error")


def given_by(case: Case) -> set[str]:
    """The dates and ids that the case hands to the code. Any other is of the code's own making."""
    replies = [call.reply for call in (*case.recording.model_calls, *case.further_replies) if call.reply]
    results = [call.result for call in (*case.recording.tool_calls, *case.further_results)]
    arguments = [request.arguments for reply in replies for request in reply.tool_calls]
    texts = [case.input, *(each.text for each in (*case.history, *replies)), json.dumps([results, arguments])]
    return set(DATES_AND_RANDOM_IDS.findall("\n".join(texts).replace("\\n", "\n")))


def _turn(place: int, used: bool) -> tuple[bool, int]:
    """Equal calls get their recordings in order, and then the last one again."""
    return used, -place if used else place


class Found(NamedTuple):
    place: int
    call: ModelCall
    changes: list[str]
    again: bool


class RecordedReplies:
    def __init__(self, case: Case, given: set[str]) -> None:
        self._prompts = Prompts(case, given)
        self._recorded = [self._prompts.read(call) for call in (*case.recording.model_calls, *case.further_replies)]
        self._answered: dict[int, ModelCall] = {}

    def find(self, forms: Sequence[ModelCall]) -> Found | None:
        """`forms` are the ways in which an instrumentor may have seen the one call, the whole of it first."""
        ranked = []
        for asked in map(self._prompts.read, forms):
            for place, recorded in enumerate(self._recorded):
                if not (recorded.call.reply or recorded.call.error) or not (fit := self._prompts.fit(recorded, asked)):
                    continue
                used, is_guess = place in self._answered, bool(fit.changes or not recorded.call.messages)
                if used and is_guess and self._answered[place] != forms[0]:
                    continue
                rank = (len(fit.changes), not recorded.call.messages, not fit.literal, _turn(place, used))
                ranked.append((rank, Found(place, recorded.call, fit.changes, used)))
        return min(ranked, key=lambda each: each[0])[1] if ranked else None

    def use(self, found: Found, asked: ModelCall) -> None:
        self._answered[found.place] = asked

    def missing(self, asked: ModelCall) -> Doubt:
        calls = [each.call for each in self._recorded]
        nearest = max(calls, key=lambda call: similarity(shown(call, asked), shown(asked, call)), default=ModelCall())
        reason = "No recorded reply fits what the model was asked. If the change is meant, record a live model's."
        if calls and not (nearest.reply or nearest.error):
            reason = "The reply to the nearest recorded prompt was not captured."
        return Doubt(kind="no_recording", reason=reason, difference=prompt_difference(nearest, asked) or None)


def prompt_difference(recorded: ModelCall, asked: ModelCall) -> str:
    return difference(shown(recorded, asked), shown(asked, recorded))


class RecordedResults:
    def __init__(self, case: Case, given: set[str]) -> None:
        recorded = [_explained(call, case.recording.model_calls) for call in case.recording.tool_calls]
        self._recorded, self._given = [*recorded, *case.further_results], given
        self._used: set[int] = set()

    def take(self, asked: ToolCall, defaults: Mapping[str, JsonValue]) -> ToolCall | None:
        """`defaults` are what the tool takes for an argument that either call leaves out."""
        ranks = {
            place: (call.arguments is None, call.arguments != asked.arguments, _turn(place, place in self._used))
            for place, call in enumerate(self._recorded)
            if call.name == asked.name and (call.error or call.result_captured) and self._fits(place, asked, defaults)
        }
        if not ranks:
            return None
        self._used.add(place := min(ranks, key=ranks.__getitem__))
        if self._recorded[place].arguments is None:
            # From now on it answers only a retry.
            self._recorded[place] = self._recorded[place].model_copy(update={"arguments": asked.arguments})
        return self._recorded[place]

    def _fits(self, place: int, call: ToolCall, defaults: Mapping[str, JsonValue]) -> bool:
        recorded, asked = self._recorded[place].arguments, call.arguments
        if isinstance(recorded, str) and isinstance(spelled := decoded(recorded), dict):
            recorded = spelled
        if recorded is None or self._same(recorded, asked):
            return True
        if isinstance(recorded, dict) and isinstance(asked, dict):
            return self._same({**defaults, **recorded}, {**defaults, **asked})
        # Some instrumentors record a lone argument without its name, and as text.
        named, bare = (asked, recorded) if isinstance(asked, dict) else (recorded, asked)
        if not isinstance(named, dict):
            return False
        lone = [value for key, value in named.items() if len(named) == 1 or defaults.get(key, ...) != value]
        if len(lone) != 1:
            return False
        return self._same(*((bare, lone[0]) if named is asked else (lone[0], bare))) or str(bare) == str(lone[0])

    def _same(self, recorded: JsonValue, asked: JsonValue) -> bool:
        match recorded, asked:
            case dict() as before, dict() as now:
                return before.keys() == now.keys() and all(self._same(before[key], now[key]) for key in before)
            case list() as before, list() as now:
                return len(before) == len(now) and all(map(self._same, before, now))
            case str() as before, str() as now:
                return fits(steadied(before, RANDOM_IDS, self._given), steadied(now, RANDOM_IDS, self._given))
        return is_hidden(recorded) or (recorded == asked and isinstance(recorded, bool) == isinstance(asked, bool))

    def missing(self, asked: ToolCall) -> Doubt:
        def nearness(call: ToolCall) -> tuple[bool, float]:
            return call.name == asked.name, similarity(_shown(call), _shown(asked))

        nearest = max(self._recorded, key=nearness, default=None)
        if nearest is None or nearest.name != asked.name:
            reason = f"The case records no call of {asked.name}."
        elif nearest.error or nearest.result_captured:
            reason = f"{asked.name} was called with other arguments than were recorded."
        else:
            reason = f"The result of {asked.name} was not captured."
        shift = difference(_shown(nearest) if nearest else "", _shown(asked))
        return Doubt(kind="no_recording", reason=reason, difference=shift or None)


def _explained(call: ToolCall, model_calls: Sequence[ModelCall]) -> ToolCall:
    """Anthropic's tool runner records only that a tool failed. How is in what it told the model."""
    if call.error != _UNEXPLAINED:
        return call
    requests = (request for each in model_calls if each.reply for request in each.reply.tool_calls)
    ids = {each.id for each in requests if each.id and (each.name, each.arguments) == (call.name, call.arguments)}
    told = (message.text for each in model_calls for message in each.messages if message.tool_call_id in ids)
    return call.model_copy(update={"error": Error(type=_UNEXPLAINED.type, message=next(told, ""))})


def _shown(call: ToolCall) -> str:
    return f"{call.name} {json.dumps(call.arguments, indent=2, sort_keys=True, ensure_ascii=False)}"
