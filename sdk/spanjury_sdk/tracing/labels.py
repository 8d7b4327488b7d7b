"""Attributes for every span that starts within a block, whoever makes it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, cast

from opentelemetry import context, trace
from opentelemetry.context import Context

from spanjury_sdk.tracing.safety import contained
from spanjury_sdk.tracing.values import plain, text_of

CONVERSATION = "gen_ai.conversation.id"
TURN = "spanjury.turn"
USER = "user.id"
TENANT = "spanjury.tenant"

_KEY = context.create_key("spanjury labels")


def conversation(conversation_id: object) -> AbstractContextManager[None]:
    return _Labelled({CONVERSATION: conversation_id})


def turn(number: int | None) -> AbstractContextManager[None]:
    return _Labelled({TURN: number})


def user(user_id: object) -> AbstractContextManager[None]:
    return _Labelled({USER: user_id})


def tenant(name: object) -> AbstractContextManager[None]:
    return _Labelled({TENANT: name})


def metadata(**values: object) -> AbstractContextManager[None]:
    """Values to filter traces by."""
    return _Labelled({f"metadata.{name}": value for name, value in values.items()})


def current(where: Context | None = None) -> Mapping[str, Any]:
    return cast(Mapping[str, Any], context.get_value(_KEY, where) or {})


def added(labels: Mapping[str, Any]) -> Context:
    """The current context, with these too."""
    return context.set_value(_KEY, {**current(), **attributes_of(labels)}) if labels else context.get_current()


def attributes_of(values: Mapping[str, Any]) -> dict[str, Any]:
    simple = ((key, plain(value)) for key, value in values.items() if value is not None)
    return {key: value if _is_number(value) else text_of(value) for key, value in simple}


def _is_number(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 64)


@contained
def add_missing(span: trace.Span, labels: Mapping[str, Any]) -> None:
    if labels:
        own = getattr(span, "attributes", None) or {}
        span.set_attributes({key: value for key, value in labels.items() if key not in own})


class Entered:
    """Makes a context the current one, until `leave`."""

    def __init__(self, inside: Context) -> None:
        self._outside, self._inside = context.get_current(), inside
        self._token = context.attach(inside)

    def leave(self) -> None:
        try:
            self._token.var.reset(self._token)
        except ValueError:
            # A generator was resumed or closed by another task or thread, about which `detach` would log an error.
            if context.get_current() is self._inside:
                context.attach(self._outside)


class _Labelled:
    # Not from `contextmanager`, which writes to the exceptions that pass through it. A frozen one forbids that.

    def __init__(self, labels: Mapping[str, Any]) -> None:
        self._labels = labels

    def __enter__(self) -> None:
        self._entered = Entered(added(self._labels))
        if (span := trace.get_current_span()).is_recording():
            add_missing(span, current())

    def __exit__(self, *_: object) -> None:
        self._entered.leave()
