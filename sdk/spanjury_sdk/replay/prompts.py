"""How a prompt that is asked stands to one that was recorded."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from spanjury_sdk.cases.bundle import Case
from spanjury_sdk.cases.runs import ModelCall
from spanjury_sdk.replay.likeness import (
    DATES_AND_IDS,
    DATES_AND_RANDOM_IDS,
    fits,
    plain_result,
    similarity,
    squeezed,
    steadied,
)

_SNAPSHOT = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d{4}|latest)(-v\d+(:\d+)?)?$")
_SAME_TEMPLATE = 0.3


class Text(NamedTuple):
    whole: str
    literal: str
    steady: str


class Prompt(NamedTuple):
    call: ModelCall
    instructions: Text
    earlier: list[Text]
    """What was said before this case's input. A case keeps no more of the earlier turns."""
    said: list[Text]
    """From the input on, without what the model itself replied."""
    results: list[Text]


class Fit(NamedTuple):
    changes: list[str]
    """What is different about it, though the conversation stands at the same point."""
    literal: bool
    """Not even a date or an id differs."""


class Prompts:
    """Reads and compares the prompts of one case."""

    def __init__(self, case: Case, given: set[str]) -> None:
        self._input, self._given = squeezed(case.input), given
        calls = (*case.recording.model_calls, *case.further_replies)
        self._replies = {squeezed(call.reply.text) for call in calls if call.reply} | {""}
        # Each prompt repeats those before it.
        self._text = cache(self._read_text)

    def read(self, call: ModelCall) -> Prompt:
        instructions = "\n".join(each.text for each in call.messages if each.role == "system")
        messages = [(each.role, self._text(each.text, each.role)) for each in call.messages if each.role != "system"]
        asks = [n for n, (role, text) in enumerate(messages) if role == "user" and self._input in text.literal]
        start = asks[-1] if asks else 0
        return Prompt(
            call,
            self._text(instructions, "system"),
            earlier=[text for role, text in messages[:start] if role != "tool" and text.literal],
            said=[
                text
                for role, text in messages[start:]
                if role == "user" or (role == "assistant" and text.literal not in self._replies)
            ],
            results=[text for role, text in messages[start:] if role == "tool"],
        )

    def _read_text(self, text: str, role: str) -> Text:
        plain = plain_result(text) if role == "tool" else text
        if role == "system":
            return Text(text, squeezed(plain), squeezed(steadied(plain, DATES_AND_IDS)))
        return Text(text, squeezed(plain), squeezed(steadied(plain, DATES_AND_RANDOM_IDS, self._given)))

    def fit(self, recorded: Prompt, asked: Prompt) -> Fit | None:
        """None if the recorded reply would be no answer to what is asked."""
        changes = _changed_settings(recorded.call, asked.call)
        if not recorded.call.messages:
            return Fit(changes, literal=False)
        if not (_alike(recorded.said[1:], asked.said[1:]) and _same_results(recorded.results, asked.results)):
            return None
        if not _alike(recorded.said[:1], asked.said[:1]):
            if not (recorded.said and asked.said and self._is_reworded(recorded.said[0], asked.said[0])):
                return None
            changes.append("the wording around the input")
        if not _alike([recorded.instructions], [asked.instructions]):
            changes.append("the instructions")
        if not _alike(recorded.earlier, asked.earlier):
            changes.append("the earlier turns")
        return Fit(changes, literal=_literally(recorded) == _literally(asked))

    def _is_reworded(self, recorded: Text, asked: Text) -> bool:
        both_ask = self._input in recorded.literal and self._input in asked.literal
        return both_ask and similarity(recorded.whole, asked.whole) >= _SAME_TEMPLATE


def _literally(prompt: Prompt) -> list[str]:
    return [each.literal for each in (prompt.instructions, *prompt.said)] + sorted(
        each.literal for each in prompt.results
    )


def _alike(recorded: Sequence[Text], asked: Sequence[Text]) -> bool:
    return len(recorded) == len(asked) and all(
        one.steady == other.steady or fits(one.steady, other.steady) for one, other in zip(recorded, asked, strict=True)
    )


def _same_results(recorded: list[Text], asked: list[Text]) -> bool:
    """In any order, since tools that run in parallel end in any order."""
    if len(recorded) != len(asked):
        return False
    before, now = Counter(each.steady for each in recorded), Counter(each.steady for each in asked)
    left = list((now - before).elements())
    for text in sorted((before - now).elements(), key=len, reverse=True):
        if (found := next((each for each in left if fits(text, each)), None)) is None:
            return False
        left.remove(found)
    return True


def _changed_settings(recorded: ModelCall, asked: ModelCall) -> list[str]:
    changes = []
    if recorded.model and asked.model and not _same_model(recorded.model, asked.model):
        changes.append("the model")
    if recorded.tools is not None and set(recorded.tools) != set(asked.tools or ()):
        changes.append("the tools on offer")
    return changes


def _same_model(*names: str) -> bool:
    """A provider answers a request for `gpt-4o` in the name of `gpt-4o-2024-08-06`."""
    one, other = (name.rpartition("/")[2].removesuffix("-latest") for name in names)
    return other in (one, _SNAPSHOT.sub("", one)) or one == _SNAPSHOT.sub("", other)


def shown(call: ModelCall, beside: ModelCall) -> str:
    """As lines to compare, without what only one of the two has captured."""
    lines = []
    if call.model and beside.model and not _same_model(call.model, beside.model):
        lines.append(f"model: {call.model}")
    if call.tools is not None and beside.tools is not None:
        lines += [f"offers: {name}" for name in sorted(call.tools)]
    for message in call.messages:
        if message.text or message.role == "tool":
            lines.append(f"{message.role}: {plain_result(message.text) if message.role == 'tool' else message.text}")
        for request in message.tool_calls:
            lines.append(
                f"calls: {request.name} {json.dumps(request.arguments or {}, sort_keys=True, ensure_ascii=False)}"
            )
    return "\n".join(lines)
