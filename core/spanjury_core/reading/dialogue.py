"""What a trace's summary needs of each span's messages: the question, the answer and the tool calls."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from spanjury_core.conventions.table import Fact
from spanjury_core.otlp.attributes import nest
from spanjury_core.reading import messages
from spanjury_core.reading.facts import NAME_LIMIT, Facts
from spanjury_core.reading.messages import Part
from spanjury_core.reading.sources import Mask, Source, sources

TEXT_LIMIT = 16_000

_LONG = 1_500

# A model gives structured output by calling a tool that nobody runs. It is named so, or after a class.
_OUTPUT_TOOL = re.compile(
    r"final_result.*|final_answer|structured_output|set_model_response|json|json_tool_call|extract|[A-Z][A-Za-z0-9]*"
)


class Prompt(NamedTuple):
    question: str | None
    answered_calls: list[str]
    """The ids of the tool calls whose results follow the question."""
    instructions: str | None
    tools: Any = None


class Reply(NamedTuple):
    answer: str | None
    calls: list[Part]


def read_dialogue(facts: Facts, speakers: Mask, generations: Mask) -> tuple[list[pl.Series], dict[int, Prompt]]:
    """Columns for the spans, and their prompts by row."""
    count = len(speakers)
    inputs, outputs = (sources(facts, side, speakers, generations) for side in (Fact.INPUT, Fact.OUTPUT))
    prompts = {row: read_prompt(inputs[row]) for row in sorted(inputs)}
    replies = {row: _read_reply(source, bool(generations[row])) for row, source in outputs.items()}
    calls = {row: reply.calls for row, reply in replies.items() if reply.calls}
    for row, text in _present(facts.find(Fact.TOOL_CALLS)):
        if speakers[row] and row not in calls:
            calls[row] = _tool_calls(messages.tool_calls(messages.parse(text)))
    forced = dict(_present(facts.find(Fact.FORCED_TOOL)))
    requests = [
        (row, name, call["id"] and str(call["id"]), name == forced.get(row) or bool(_OUTPUT_TOOL.fullmatch(name)))
        for row in sorted(calls)
        for call in calls[row]
        for name in [str(call["name"])]
    ]
    schema = {"row": pl.Int64, "name": pl.String, "call_id": pl.String, "optional": pl.Boolean}
    requested = pl.DataFrame([(*each[:2], each[2] or None, each[3]) for each in requests], schema, orient="row")
    requested = requested.with_columns(pl.col(pl.String).str.head(NAME_LIMIT))
    answered = pl.Series([call for prompt in prompts.values() for call in prompt.answered_calls], dtype=pl.String)
    answering = np.repeat(np.fromiter(prompts, np.int64), [len(each.answered_calls) for each in prompts.values()])
    captured = np.zeros(count, bool)
    # With capture off, libraries still send an event for each message.
    asked = [
        row for row, each in prompts.items() if isinstance(inputs[row], bytes) or each.question or each.instructions
    ]
    captured[asked + [row for row, each in replies.items() if each.answer]] = True
    columns = {
        "user_text": scattered({row: prompt.question for row, prompt in prompts.items()}, count),
        "answer_text": scattered({row: reply.answer for row, reply in replies.items()}, count),
        "answered_calls": nest(answered.str.head(NAME_LIMIT), answering, count),
        "requested_tools": nest(requested.drop("row").to_struct(), requested["row"].to_numpy(), count),
        "content_captured": pl.Series(captured),
    }
    return [column.alias(name) for name, column in columns.items()], prompts


def scattered(values: dict[int, str | None], count: int) -> pl.Series:
    blank = pl.repeat(None, count, dtype=pl.String, eager=True)
    return blank.scatter(list(values), pl.Series(list(values.values()), dtype=pl.String)) if values else blank


def _present(column: pl.Series | None) -> Iterable[tuple[int, str]]:
    return () if column is None else zip(column.is_not_null().arg_true(), column.drop_nulls(), strict=True)


def read_prompt(source: Source) -> Prompt:
    if not isinstance(source, bytes):
        return _read_prompt(source)
    if len(source) > _LONG and source.startswith(b"[") and (ends := _read_ends(source)):
        return ends
    value = messages.parse(source)
    return _read_prompt(messages.listed(value, "user"), value.get("tools") if isinstance(value, dict) else None)


def _read_ends(text: bytes) -> Prompt | None:
    """History is most of a prompt, and need not be parsed. A cut that is not between two messages does not parse."""
    tail = messages.parse(b"[" + text[text.rfind(b"{", 0, max(text.rfind(b'"user"'), 0)) :])
    latest = _read_prompt(tail) if isinstance(tail, list) else None
    head = _read_head(text[: text.rfind(b"{", 0, max(text.find(b'"user"'), 0))])
    return latest._replace(instructions=head.instructions) if latest and latest.question and head else None


@lru_cache(maxsize=32)
def _read_head(text: bytes) -> Prompt | None:
    head = messages.parse(text.rstrip(b", \n") + b"]")
    return _read_prompt(head) if isinstance(head, list) else None


def _read_prompt(raw: Sequence[Any], tools: Any = None) -> Prompt:
    question, answered, instructions = None, [], []
    for message in filter(None, map(messages.message, reversed(raw))):
        results = [str(part["id"]) for part in message["parts"] if part["type"] == "tool_call_response"]
        answered += results
        if message["role"] == "user" and not results:
            question = text_of(message["parts"])
            break
    for first in map(messages.message, raw):
        if not first or first["role"] != "system":
            break
        instructions.append(text_of(first["parts"], limit=None) or "")
    return Prompt(question, answered, "\n".join(instructions) or None, tools)


def _read_reply(source: Source, is_generation: bool) -> Reply:
    value = messages.parse(source) if isinstance(source, bytes) else None
    raw = messages.listed(value, "assistant") if isinstance(source, bytes) else source
    said: list[Part] = []
    # One reply may be several items, such as a text and then each call.
    for message in map(messages.message, reversed(raw)):
        if not message or message["role"] not in ("assistant", "reasoning"):
            break
        said[:0] = message["parts"]
    if not raw and is_generation and isinstance(source, bytes) and value:
        return Reply(source.decode()[:TEXT_LIMIT], [])
    # A run's output may tell of all its steps. The answer is what follows the last result.
    results = [number for number, part in enumerate(said, 1) if part["type"] == "tool_call_response"]
    said = said[max(results, default=0) :]
    return Reply(text_of(said), _tool_calls(said))


def _tool_calls(said: list[Part]) -> list[Part]:
    return [part for part in said if part["type"] == "tool_call" and part.get("name")]


def text_of(said: list[Part], limit: int | None = TEXT_LIMIT) -> str | None:
    texts = [part.get("content") for part in said if part["type"] == "text"]
    return "\n".join([text for text in texts if isinstance(text, str)]).strip()[:limit] or None
