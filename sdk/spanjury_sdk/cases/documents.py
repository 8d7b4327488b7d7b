"""A case as the plain data of its file, in which a prompt names what it repeats."""

from collections.abc import Iterator, Sequence
from typing import Any

from spanjury_sdk.cases.bundle import Case

FORMAT = 1

Document = dict[str, Any]


def document_of(case: Case) -> Document:
    document = {"format": FORMAT, **case.model_dump(mode="json", exclude_defaults=True)}
    for assertion, fields in zip(case.assertions, document.get("assertions", ()), strict=True):
        rest = fields.copy()
        fields.clear()
        fields.update(kind=assertion.kind, **rest)
    before: Document = {}
    for call in _model_calls(document):
        whole = call.copy()
        if "messages" in call:
            call["messages"] = _shortened(call["messages"], _repeatable(document, before))
        before = whole
    return document


def case_in(document: Any) -> Case:
    """It raises `ValueError`."""
    if not isinstance(document, dict) or "format" not in document:
        raise ValueError(f"it is no case: a case begins with `format: {FORMAT}`")
    if (found := document.pop("format")) != FORMAT:
        remedy = "Upgrade spanjury-sdk" if isinstance(found, int) else "Write the format as a plain number"
        raise ValueError(f"it has format {found!r}, and this spanjury-sdk reads format {FORMAT}. {remedy}")
    before: Document = {}
    for call in _model_calls(document):
        if "messages" in call and isinstance(call["messages"], list):
            call["messages"] = _expanded(call["messages"], _repeatable(document, before))
        before = call
    return Case.model_validate(document)


def _listed(holder: Any, name: str) -> list[Any]:
    """What has the wrong type is left for validation to name."""
    found = holder.get(name) if isinstance(holder, dict) else None
    return found if isinstance(found, list) else []


def _model_calls(document: Document) -> Iterator[Document]:
    steps = _listed(document.get("recording"), "steps") + _listed(document, "further_replies")
    return (step for step in steps if isinstance(step, dict) and "name" not in step)


def _repeatable(document: Document, before: Document) -> dict[str, list[Any]]:
    return {
        "$previous_prompt": _listed(before, "messages"),
        "$previous_reply": [before["reply"]] if before.get("reply") else [],
        "$history": _listed(document, "history"),
        "$input": [{"role": "user", "text": document.get("input")}],
    }


def _shortened(messages: Sequence[Any], repeatable: dict[str, list[Any]]) -> list[Any]:
    short, place = [], 0
    while place < len(messages):
        # Compared as text, because 1, 1.0 and true are equal in Python.
        fitting = (
            name
            for name, each in repeatable.items()
            if each and each[0] == messages[place] and repr(each) == repr(messages[place : place + len(each)])
        )
        name = next(fitting, None)
        short.append(name or messages[place])
        place += len(repeatable.pop(name)) if name else 1
    return short


def _expanded(messages: Sequence[Any], repeatable: dict[str, list[Any]]) -> list[Any]:
    names, whole = ", ".join(repeatable), []
    for message in messages:
        if isinstance(message, str) and message not in repeatable:
            raise ValueError(f"a prompt holds {message[:60]!r}, but only messages and, once each, {names} may be there")
        whole += repeatable.pop(message) if isinstance(message, str) else [message]
    return whole
