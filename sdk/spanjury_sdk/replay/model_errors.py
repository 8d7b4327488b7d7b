"""Turns a recorded error into the response that makes a client raise it, and back."""

import re
from contextlib import suppress

from spanjury_sdk.cases.runs import Error
from spanjury_sdk.replay.answers import Answer, failure
from spanjury_sdk.replay.likeness import decoded
from spanjury_sdk.replay.protocol import FAILURE_HEADER

# As both providers' clients name them.
_TYPES = {
    400: "BadRequestError",
    401: "AuthenticationError",
    403: "PermissionDeniedError",
    404: "NotFoundError",
    409: "ConflictError",
    413: "RequestTooLargeError",
    422: "UnprocessableEntityError",
    429: "RateLimitError",
    500: "InternalServerError",
    529: "OverloadedError",
}
_SIGNS = {
    **{name.removesuffix("Error").lower(): status for status, name in _TYPES.items()},
    **dict.fromkeys(("contextlength", "contextwindow", "contextoverflow", "invalidrequest", "contentfilter"), 400),
    "unavailable": 503,
    "timeout": 408,
    "timedout": 408,
    "connect": 502,
}
_NO_RESPONSE = {408: "timeout", 502: "connection"}
_STATUS = re.compile(r"(?i)(?:^|(?:code|status|http)\W{1,3})([45]\d\d)\b")
_LONGEST_MESSAGE = 2000


def answer_for(error: Error) -> Answer:
    stated = _STATUS.search(error.message) or _STATUS.search(error.type or "")
    words = [re.sub("[^a-z]", "", text.lower()) for text in (error.type or "", error.message)]
    status = (
        int(stated[1]) if stated else next((_SIGNS[sign] for text in words for sign in _SIGNS if sign in text), 500)
    )
    headers = {FAILURE_HEADER: _NO_RESPONSE[status]} if not stated and status in _NO_RESPONSE else {}
    # A client's message quotes the body, whose `code` a handler may look at.
    if (start := error.message.find("{")) >= 0 and isinstance(body := decoded(error.message[start:]), dict):
        with suppress(TypeError):
            return failure(status, body, headers)
    return failure(status, error.message, headers)


def error_in(answer: Answer) -> Error:
    name = _TYPES.get(answer.status) or ("InternalServerError" if answer.status >= 500 else "APIStatusError")
    body = decoded(answer.body[:_LONGEST_MESSAGE].decode(errors="replace"))
    return Error(type=name, message=f"Error code: {answer.status} - {body}")
