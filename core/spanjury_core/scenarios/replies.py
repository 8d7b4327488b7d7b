"""Finds an agent's reply in what its endpoint answered: JSON, an event stream or plain text."""

import re
from typing import Any, NamedTuple

import orjson

from spanjury_schemas.scenarios import Endpoint
from spanjury_sdk.cases.comparing import cut

# The later ones may echo the request, or hold a status.
_USUAL_FIELDS = ("reply", "answer", "response", "output_text", "output", "data", "result", "message", "content", "text")
_SESSION_ID = re.compile(r"[ -~]{1,1000}")
_DEEPEST = 8
_QUOTED = 300


class BadReply(Exception):
    """The message is for users."""


class Reply(NamedTuple):
    text: str
    session: str | None


def read_reply(endpoint: Endpoint, status: int, content_type: str, body: str) -> Reply:
    if 300 <= status < 400:
        raise BadReply(f"The endpoint answered with a redirect ({status}), which is not followed. Give the final URL.")
    if status >= 400:
        raise BadReply(f"The endpoint answered {status}: {_quoted(body)}")
    if content_type.lower().startswith("text/event-stream"):
        values = _events(body)
        text = "".join(_piece(each, endpoint.reply_path) for each in values)
    else:
        values = [_decoded(body)]
        text = _whole(values[0], body, endpoint.reply_path)
    if not text.strip():
        where = f"at `{endpoint.reply_path}`" if endpoint.reply_path else "(reply_path can say where it is)"
        raise BadReply(f"The endpoint's answer has no reply {where}: {_quoted(body)}")
    found = (_at(each, endpoint.session_path) for each in values) if endpoint.session_path else ()
    return Reply(text, next(filter(None, map(as_session, found)), None))


def as_session(value: Any) -> str | None:
    """It must be fit for a header."""
    return str(value) if type(value) in (str, int) and _SESSION_ID.fullmatch(str(value)) else None


def _quoted(body: str) -> str:
    return cut(" ".join(body.split()), _QUOTED) or "(empty)"


def _decoded(text: str) -> Any:
    """A bare number or word is text that happens to be JSON."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return text
    return value if isinstance(value, str | dict | list) else "" if value is None else text


def _at(value: Any, path: str) -> Any:
    for name in path.split("."):
        if isinstance(value, list) and re.fullmatch("-?[0-9]+", name) and -len(value) <= int(name) < len(value):
            value = value[int(name)]
        else:
            value = value.get(name) if isinstance(value, dict) else None
    return value


def _whole(value: Any, body: str, path: str | None) -> str:
    reply = _at(value, path) if path else value
    if not (path and reply):
        _refuse_an_error(value)
    if reply is None or reply == {}:
        return ""
    if (text := _text_in(reply)) is not None:
        return text
    # Structured output is a reply too.
    return orjson.dumps(reply).decode() if path else body


def _text_in(value: Any, depth: int = 0) -> str | None:
    """None if it has none of the usual shapes."""
    if depth > _DEEPEST:
        return None
    match value:
        case str():
            return value
        case {"choices": [{"message": inner} | {"delta": inner} | {"text": inner}, *_]}:
            return _text_in(inner, depth + 1) or ""
        case {"choices": []}:
            return ""
        case {"refusal": str() as refusal} if refusal:
            return refusal
        case {"role": "user" | "system" | "tool"} | {"type": "human" | "system" | "tool" | "reasoning" | "thinking"}:
            return ""
        case dict():
            texts = [_text_in(value[name], depth + 1) for name in _USUAL_FIELDS if name in value]
            if isinstance(messages := value.get("messages"), list):
                texts.append(_text_in(messages[-1:], depth + 1))
            is_void = any(value.get(name, "") is None for name in _USUAL_FIELDS)
            return next(filter(None, texts), "" if "" in texts or is_void else None)
        case list():
            texts = [_text_in(each, depth + 1) for each in value]
            return "\n".join(filter(None, texts)) if any(each is not None for each in texts) or not value else None
    return None


def _refuse_an_error(value: Any) -> None:
    if isinstance(value, dict) and (error := value.get("error")):
        raise BadReply(f"The endpoint answered with an error: {_quoted(_text_in(error) or str(error))}")


def _events(body: str) -> list[Any]:
    events = (re.findall(r"^data: ?([^\n]*)", each, re.MULTILINE) for each in re.sub("\r\n?", "\n", body).split("\n\n"))
    return [_decoded("\n".join(lines)) for lines in events if lines and lines != ["[DONE]"]]


def _piece(event: Any, path: str | None) -> str:
    _refuse_an_error(event)
    if path:
        return _text_in(_at(event, path)) or ""
    match event:
        case {"type": "response.output_text.delta" | "text-delta" | "content_block_delta", "delta": delta}:
            return _text_in(delta) or ""
        # Such streams repeat the whole text in events of other types.
        case {"type": str() as kind} if kind.startswith("response."):
            return ""
    return _text_in(event) or ""
