"""Scores from the program, such as a user's thumbs."""

import json
from uuid import uuid4

from spanjury_sdk.tracing import spans
from spanjury_sdk.tracing.outbox import Outbox
from spanjury_sdk.tracing.safety import contained, warn_once
from spanjury_sdk.tracing.settings import Settings, State
from spanjury_sdk.tracing.values import plain

_TIMEOUT_SECONDS = 10


@contained
def feedback(
    name: str,
    value: bool | float | str,
    *,
    trace_id: str | None = None,
    span_id: str | None = None,
    conversation_id: str | None = None,
    comment: str | None = None,
    author: str | None = None,
    score_id: str | None = None,
) -> None:
    """Scores the current trace, or the trace or conversation named. The same `score_id` replaces a score."""
    if not State.settings.url:
        return
    if conversation_id is None and not (trace_id := trace_id or spans.trace_id()):
        warn_once("Spanjury drops the feedback %r: outside a trace it needs a trace_id or a conversation_id.", name)
        return
    subject = {"trace_id": trace_id, "span_id": span_id, "conversation_id": conversation_id}
    # With an id, sending it again after a lost answer does not double it.
    score = {"id": score_id or uuid4().hex, "name": name, "value": value, "comment": comment, "author": author}
    text = json.dumps(plain(score | {key: str(each) for key, each in subject.items() if each is not None}))
    _outbox.add(text, len(text))


def _send(settings: Settings, scores: list[str]) -> bool:
    from requests import RequestException

    from spanjury_sdk.calling import session_for

    url, headers = f"{(settings.url or '').rstrip('/')}/api/v1/feedback", {"Content-Type": "application/json"}
    try:
        with session_for(settings.api_key or "", repeatable=("POST",)) as session:
            response = session.post(url, f"[{','.join(scores)}]", headers=headers, timeout=_TIMEOUT_SECONDS)
    except RequestException as error:
        warn_once("Spanjury could not send feedback to %s: %s", settings.url, error)
        return False
    if response.status_code in (400, 413, 422) and (half := len(scores) // 2):
        # One bad score has all those beside it refused.
        return all([_send(settings, scores[:half]), _send(settings, scores[half:])])
    if response.status_code != 201:
        warn_once("Spanjury refused feedback with %s: %.500r", response.status_code, response.text)
    return response.status_code == 201


_outbox = Outbox("scores", _send)
