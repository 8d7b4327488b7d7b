"""Puts spans under LangChain's. Its instrumentor never makes them current, so a model call would be a second trace."""

import sys
from contextvars import ContextVar
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context

from spanjury_sdk.tracing.safety import contained

_SCOPE = "openinference.instrumentation.langchain"

_started: ContextVar[tuple[Any, ...]] = ContextVar("spanjury_langchain_spans", default=())


def note(span: Any) -> None:
    if span.instrumentation_scope and span.instrumentation_scope.name == _SCOPE:
        _started.set((*(each for each in _started.get() if each.is_recording()), span))


def adopted(context: Context | None) -> Context | None:
    """The context, with LangChain's open span if that is further in than its own."""
    if _SCOPE not in sys.modules:
        return context
    own = trace.get_current_span(context)
    still_open = (each for each in (*_started.get(), _running_step()) if each and each.is_recording())
    inner = max([own, *still_open], key=lambda span: getattr(span, "start_time", None) or 0)
    return context if inner is own else trace.set_span_in_context(inner, context)


@contained
def _running_step() -> Any:
    """In async code, LangChain starts its spans in copies of the context, where `note` is lost."""
    module = sys.modules[_SCOPE]
    is_on = (
        "langchain_core.runnables" in sys.modules and module.LangChainInstrumentor().is_instrumented_by_opentelemetry
    )
    return module.get_current_span() if is_on else None


class AdoptingProvider(trace.TracerProvider):
    """What the instrumentors of models' clients are given."""

    def __init__(self, provider: trace.TracerProvider) -> None:
        self._provider = provider

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        return _AdoptingTracer(self._provider.get_tracer(*args, **kwargs))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, name)


class _AdoptingTracer(trace.Tracer):
    def __init__(self, tracer: trace.Tracer) -> None:
        self._adopting = tracer

    def start_span(self, name: str, context: Context | None = None, *args: Any, **kwargs: Any) -> trace.Span:
        return self._adopting.start_span(name, adopted(context), *args, **kwargs)

    def start_as_current_span(self, name: str, context: Context | None = None, *args: Any, **kwargs: Any) -> Any:
        return self._adopting.start_as_current_span(name, adopted(context), *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adopting, name)
