"""What `init` was told, and which of its calls holds."""

import os
from dataclasses import dataclass, field, fields
from typing import Any

from opentelemetry import trace

from spanjury_sdk.revision import revision_in_ci

SCOPE = "spanjury-sdk"
_CI = "ci"
_SET_BY_CI = ("url", "api_key", "env", "release")


@dataclass(frozen=True)
class Settings:
    url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    agent: str | None = None
    env: str | None = None
    release: str | None = None
    tenant: str | None = None
    capture_content: bool = True


def settled(before: Settings | None, given: dict[str, Any]) -> Settings:
    """Arguments win over earlier calls, and those over variables. But a run that is marked `ci` stays so."""
    earlier, variables = _known(vars(before)) if before else {}, _variables()
    chosen = variables | earlier | _known(given)
    if variables.get("env") == _CI:
        chosen |= _known({"release": revision_in_ci().commit})
        # An empty variable counts here, as that is how a replay says to send nothing.
        chosen |= _known({name: os.getenv(f"SPANJURY_{name.upper()}") for name in _SET_BY_CI})
    elif before and before.env == _CI and given.get("env") != _CI:
        chosen |= {name: getattr(before, name) for name in _SET_BY_CI}
    if not variables.get("capture_content", True):
        chosen["capture_content"] = False
    chosen["release"] = chosen.get("release") or revision_in_ci().commit
    capture_content = bool(chosen.pop("capture_content", True))
    texts = {name: str(value).strip() for name, value in _known(chosen).items()}
    return Settings(**texts, capture_content=capture_content)


def _known(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _variables() -> dict[str, Any]:
    found: dict[str, Any] = {each.name: os.getenv(f"SPANJURY_{each.name.upper()}") or None for each in fields(Settings)}
    if text := found["capture_content"]:
        found["capture_content"] = text.lower() in ("1", "true", "yes", "on")
    return _known(found)


class State:
    """Before `init`, spans go to the program's own provider, or nowhere if it has none."""

    initialized = False
    settings = Settings(capture_content=_variables().get("capture_content", True))
    provider: Any = None
    tracer: trace.Tracer = trace.get_tracer(SCOPE)
