"""Prepares a Python process for a replay, before any of the code is imported."""

import atexit
from contextlib import ExitStack
from functools import cache
from typing import Any

from spanjury_sdk import interception
from spanjury_sdk.replay.inside import (
    agents_tools,
    anthropic_tools,
    clients,
    guard,
    langchain_tools,
    line,
    spans,
    tools,
)
from spanjury_sdk.replay.inside.imports import Patch, on_import

_for_good = ExitStack()


@cache
def install() -> None:
    _for_good.enter_context(interception.intercepted(tools.Interceptor()))
    guard.install()
    clients.load_certificates_late()
    on_import(
        {
            "uvloop": guard.patch_uvloop,
            "multiprocessing.util": guard.patch_multiprocessing,
            "spanjury_sdk.tracing.wrapping": tools.patch_wrapping,
            "httpx": clients.patch_httpx,
            "httpx2": clients.patch_httpx,
            "requests.adapters": clients.patch_requests,
            "openai._base_client": clients.patch_retries,
            "anthropic._base_client": clients.patch_retries,
            "anthropic.lib.tools._beta_functions": anthropic_tools.patch,
            "langchain_core.tools.base": langchain_tools.patch,
            "agents.tool": _if_openais(agents_tools.patch, "FunctionTool"),
            "agents.tracing.processors": _if_openais(agents_tools.patch_exporter, "BatchTraceProcessor"),
            "opentelemetry.sdk.trace": spans.patch_sdk,
            **dict.fromkeys(spans.EXPORTERS, spans.patch_exporter),
        }
    )


def join() -> None:
    """In a command's process, or in one that the code has started."""
    if not interception.current():
        install()
        atexit.register(end)


def end(outcome: dict[str, Any] | None = None, misused: str | None = None) -> None:
    line.ask("ending", {"served_tools": list(tools.served_names), "outcome": outcome, "misused": misused})
    spans.send()


def _if_openais(patch: Patch, name: str) -> Patch:
    """The code may well have a package of its own that is called `agents`."""
    return lambda module: patch(module) if hasattr(module, name) else None
