"""What the code's process and the endpoint have agreed on. Both import it, so it needs only the standard library."""

import json
import os
import re
from pathlib import Path
from typing import Any

URL_VARIABLE = "SPANJURY_REPLAY_URL"
CONFINED_VARIABLE = "SPANJURY_REPLAY_CONFINED"
TRACED_VARIABLE = "SPANJURY_REPLAY_TRACED"

ENTRY_POINT = re.compile(r"[\w.]+:[\w.]+")

MEANT_FOR_HEADER = "x-spanjury-meant-for"
"""The address that a diverted request had."""
FAILURE_HEADER = "x-spanjury-failure"
"""`timeout` or `connection`, where the recorded call got no response at all."""
HOP_HEADERS = frozenset(
    {"host", "connection", "content-length", "content-encoding", "transfer-encoding", "accept-encoding", "expect"}
)

_MODEL_PATH = re.compile(r"/(chat/completions|responses|messages)/?$")


def python_path() -> str:
    """PYTHONPATH, with what has a Python serve its tools from its start."""
    startup = Path(__file__).parent / "inside" / "startup"
    return os.pathsep.join(filter(None, [str(startup), os.environ.get("PYTHONPATH")]))


def api_of(path: str, body: bytes) -> str | None:
    """Other services have such paths too, as for sending a text message, so the body must be a model's request."""
    if not (found := _MODEL_PATH.search(path)):
        return None
    try:
        request: Any = json.loads(body)
    except (ValueError, RecursionError):
        return None
    if not isinstance(request, dict) or not ("model" in request or "prompt" in request or "/deployments/" in path):
        return None
    has_prompt = request.keys() & {"input", "prompt"} if found[1] == "responses" else "messages" in request
    return found[1] if has_prompt else None
