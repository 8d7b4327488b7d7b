"""The body that a turn is posted as."""

from collections.abc import Sequence
from typing import Any

from spanjury_core.scenarios.played import Exchange
from spanjury_schemas.scenarios import Endpoint


def request_body(endpoint: Endpoint, earlier: Sequence[Exchange], message: str, session: str | None) -> dict[str, Any]:
    said = [pair for each in earlier for pair in (("user", each.message), ("assistant", each.reply))]
    messages = [{"role": role, "content": text} for role, text in (*said, ("user", message))]
    places = ((endpoint.message_field, message), (endpoint.messages_field, messages), (endpoint.session_field, session))
    body = endpoint.body
    for path, value in places:
        if path and value:
            body = _with(body, path.split("."), value)
    return body


def _with(fields: dict[str, Any], path: list[str], value: Any) -> dict[str, Any]:
    name, *rest = path
    held = fields.get(name)
    if rest:
        return fields | {name: _with(held if isinstance(held, dict) else {}, rest, value)}
    # Messages in the extra body, such as a system prompt, stay in front.
    return fields | {name: held + value if isinstance(held, list) and isinstance(value, list) else value}
