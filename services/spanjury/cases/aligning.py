"""Sets the steps of two runs beside each other, for parts/trajectory.html."""

from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple

from spanjury_sdk.cases.comparing import canonical, cut
from spanjury_sdk.cases.runs import Error, Message, Run, Step, ToolCall

# Matching takes quadratic time, and a page shows no more.
_MOST_STEPS = 201


class Pair(NamedTuple):
    recorded: Step | None
    new: Step | None
    differs: str | None


def aligned(recorded: Run, new: Run) -> list[Pair]:
    before, after = recorded.steps[:_MOST_STEPS], new.steps[:_MOST_STEPS]
    old, now = ([step.name if isinstance(step, ToolCall) else None for step in steps] for steps in (before, after))
    blocks = SequenceMatcher(None, old, now, autojunk=False).get_opcodes()
    return [
        Pair(one, other, _difference(one, other))
        for _, start, end, new_start, new_end in blocks
        for one, other in zip_longest(before[start:end], after[new_start:new_end])
    ]


def ends_unlike(recorded: Run, new: Run) -> bool:
    return (recorded.answer or "").strip() != (new.answer or "").strip() or _told(recorded.error) != _told(new.error)


def compact(value: Any, length: int = 300) -> str:
    return cut(canonical(value), length)


def _difference(one: Step | None, other: Step | None) -> str | None:
    if one is None or other is None:
        return "Only in the new run" if other else "Only in the recorded run"
    before, after = _traits(one), _traits(other)
    if before.get("name") != after.get("name"):
        return "Another call"
    changed = [name for name, value in before.items() if value != after[name]]
    return f"Differs in: {', '.join(changed)}" if changed else None


def _traits(step: Step) -> dict[str, Any]:
    if isinstance(step, ToolCall):
        return {"name": step.name, "arguments": step.arguments, "result": step.result, "error": _told(step.error)}
    # Results are compared where the tool returns them, and frameworks spell them in prompts each in its own way.
    prompt = [_said(message) for message in step.messages if message.role != "tool"]
    return {"prompt": prompt, "reply": step.reply and _said(step.reply), "error": _told(step.error)}


def _said(message: Message) -> Any:
    return message.role, message.text.strip(), [(call.name, call.arguments) for call in message.tool_calls]


def _told(error: Error | None) -> str | None:
    """Instrumentors give an exception's type with its module or without."""
    return error.message if error else None


FILTERS = {each.__name__: each for each in (aligned, ends_unlike, compact)}
