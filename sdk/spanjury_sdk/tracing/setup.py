"""Joins the program's tracing, or starts it."""

import threading
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from opentelemetry import trace

from spanjury_sdk.tracing.safety import contained, log
from spanjury_sdk.tracing.settings import SCOPE, State, settled

_lock = threading.RLock()
_joined: list[Any] = []


@contained
def init(
    *,
    url: str | None = None,
    api_key: str | None = None,
    agent: str | None = None,
    env: str | None = None,
    release: str | None = None,
    tenant: str | None = None,
    capture_content: bool | None = None,
    instrument: bool | Collection[str] = True,
    tracer_provider: trace.TracerProvider | None = None,
) -> None:
    """Send this program's spans to Spanjury. It never raises, and may be called again.

    Each setting falls back on a variable: `url` on SPANJURY_URL, and so on. Without an address nothing is sent.
    `instrument` turns on the installed instrumentors of AI libraries: all, none or those named.
    """
    from spanjury_sdk.calling import fault_in

    given = {"url": url, "api_key": api_key, "agent": agent, "env": env, "release": release, "tenant": tenant}
    with _lock:
        settings = settled(State.settings if State.initialized else None, given | {"capture_content": capture_content})
        if settings.url and (fault := fault_in(settings.url, settings.api_key or "")):
            log.warning("Spanjury sends nothing: %s.", fault)
            settings = replace(settings, url=None)
        elif settings.url and not settings.api_key:
            log.warning("Spanjury sends nothing: it has an address but no key. Set SPANJURY_API_KEY.")
            settings = replace(settings, url=None)
        elif settings.api_key and settings.url is None and settings.env != "ci":
            log.warning("Spanjury sends nothing: it has a key but no address. Set SPANJURY_URL.")
        State.settings, State.initialized = settings, True
        provider = tracer_provider or State.provider or trace.get_tracer_provider()
        if settings.url or hasattr(provider, "add_span_processor"):
            _join(provider, instrument)


def _join(provider: Any, instrument: bool | Collection[str]) -> None:
    from spanjury_sdk.tracing.export import Processor
    from spanjury_sdk.tracing.instrumentors import turn_on
    from spanjury_sdk.tracing.provider import new_provider

    if not hasattr(provider, "add_span_processor"):
        is_unset, provider = isinstance(provider, trace.ProxyTracerProvider), new_provider()
        if is_unset:
            trace.set_tracer_provider(provider)
    if provider not in _joined:
        provider.add_span_processor(Processor())
        _joined.append(provider)
    State.provider, State.tracer = provider, provider.get_tracer(SCOPE)
    if instrument:
        turn_on(provider, None if instrument is True else [instrument] if isinstance(instrument, str) else instrument)
