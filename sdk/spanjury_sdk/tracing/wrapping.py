"""Puts a span around a block, or around each call of any kind of function."""

import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from dataclasses import replace
from functools import wraps
from types import TracebackType
from typing import Any, TypeVar, cast

from opentelemetry import context

from spanjury_sdk import interception
from spanjury_sdk.tracing.labels import Entered
from spanjury_sdk.tracing.safety import warn_once
from spanjury_sdk.tracing.spans import UNSET, Plan, Span, start
from spanjury_sdk.tracing.values import Items, plain

F = TypeVar("F", bound=Callable[..., Any])
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


class Traced:
    """A decorator, or a context manager for `with` and `async with`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._open: list[tuple[Span, Entered]] = []

    def __enter__(self) -> Span:
        if self._plan.kind.is_tool and (interceptor := interception.current()):
            interceptor.refuse(self._plan.name or "")
        span = start(self._plan)
        self._open.append((span, Entered(span.context)))
        return span

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        span, entered = self._open.pop()
        entered.leave()
        span.end(error)

    async def __aenter__(self) -> Span:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: F) -> F:
        if isinstance(function, staticmethod | classmethod):
            return cast(F, type(function)(self(function.__func__)))
        if not _is_function(function) or (isinstance(function, type) and not self._plan.kind.is_tool):
            # A wrapper in its place would break whatever uses it.
            warn_once("Spanjury traces functions, and not a %s. Put its decorator lowest.", type(function).__name__)
            return function
        shapes = (function, type(function).__call__)
        if any(map(inspect.iscoroutinefunction, shapes)):
            wrap = _coroutine
        elif any(map(inspect.isasyncgenfunction, shapes)):
            wrap = _async_generator
        else:
            wrap = _generator if any(map(inspect.isgeneratorfunction, shapes)) else _function
        return cast(F, wraps(function)(wrap(_Target(function, self._plan))))


def _is_function(value: object) -> bool:
    """Anthropic's tools only lend their function's `__call__`."""
    return callable(value) and not isinstance(type(value).__call__, property)


class _Target:
    """A decorated function."""

    def __init__(self, function: Callable[..., Any], plan: Plan) -> None:
        self.function = function
        own_name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        # A model's span is named for the model, which a function's name is not.
        self._plan = plan if plan.name or plan.kind.name_key == "gen_ai.request.model" else replace(plan, name=own_name)
        try:
            self._signature: inspect.Signature | None = inspect.signature(function)
        except (TypeError, ValueError, NameError):
            self._signature = None
        # A served tool is not called, so what it would return must be told from its wrappers.
        self.hides_a_coroutine = (
            plan.kind.is_tool and bool(self._signature) and inspect.iscoroutinefunction(inspect.unwrap(function))
        )

    def start(self, args: Arguments, kwargs: Keywords) -> Span:
        span = start(self._plan)
        if span.captures and self._plan.input is UNSET:
            named = self._named(args, kwargs)
            if self._plan.kind.is_tool or len(named) > 1:
                span.set_io(named)
            elif named:
                span.set_io(*named.values())
        return span

    def served(self, args: Arguments, kwargs: Keywords) -> Any:
        """What a replay gives in the function's place, or UNSET if the function is to run."""
        if not (self._plan.kind.is_tool and (interceptor := interception.current())):
            return UNSET
        if self._signature:
            # A call that the function would refuse is a bug that the replay must show.
            self._signature.bind(*args, **kwargs)
        result = interceptor.serve(str(self._plan.name), plain(self._named(args, kwargs)))
        return UNSET if result is UNSET else interception.as_declared(result, self.function)

    def _named(self, args: Arguments, kwargs: Keywords) -> Keywords:
        """Defaults are left out, as they are from the call that a model asks for."""
        named: Keywords = {}
        parameters = iter(self._signature.parameters.values() if self._signature else ())
        for place, value in enumerate(args):
            parameter = next(parameters, None)
            if parameter is None or parameter.kind > parameter.POSITIONAL_OR_KEYWORD:
                named[parameter.name if parameter else "args"] = args[place:]
                break
            if place or parameter.name not in ("self", "cls"):
                named[parameter.name] = value
        return named | kwargs


def _function(target: _Target) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if target.hides_a_coroutine and interception.current() and _is_in_event_loop():
            return _coroutine(target)(*args, **kwargs)
        with (begun := _Call(target.start(args, kwargs))) as span:
            if (result := target.served(args, kwargs)) is UNSET:
                result = target.function(*args, **kwargs)
            if inspect.iscoroutine(result):
                begun.goes_on = True
                return _awaited(span, result)
            span.returned(result)
            return result

    return call


async def _awaited(span: Span, coroutine: Awaitable[Any]) -> Any:
    with _Call(span):
        span.returned(result := await coroutine)
        return result


def _is_in_event_loop() -> bool:
    """There a plain wrapper cannot run its coroutine to the end, so the caller expects to await it."""
    return "asyncio" in sys.modules and sys.modules["asyncio"]._get_running_loop() is not None


def _coroutine(target: _Target) -> Callable[..., Any]:
    async def call(*args: Any, **kwargs: Any) -> Any:
        with _Call(target.start(args, kwargs)) as span:
            if (result := target.served(args, kwargs)) is UNSET:
                result = await target.function(*args, **kwargs)
            span.returned(result)
            return result

    return call


def _generator(target: _Target) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with _Stream(target.start(args, kwargs)) as stream:
            served = target.served(args, kwargs)
            inner = target.function(*args, **kwargs) if served is UNSET else (each for each in _items(served))
            resume, given = inner.send, None
            while True:
                with stream.resumed:
                    try:
                        item = resume(given)
                    except StopIteration as stop:
                        return stop.value
                try:
                    resume, given = inner.send, (yield stream.noted(item))
                except GeneratorExit:
                    with stream.resumed:
                        inner.close()
                    raise
                except BaseException as error:  # noqa: BLE001
                    resume, given = inner.throw, error

    return call


def _async_generator(target: _Target) -> Callable[..., Any]:
    async def replayed(served: Any) -> AsyncGenerator[Any, Any]:
        for each in _items(served):
            yield each

    async def call(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with _Stream(target.start(args, kwargs)) as stream:
            served = target.served(args, kwargs)
            inner = target.function(*args, **kwargs) if served is UNSET else replayed(served)
            resumption = _first_step(inner)
            while True:
                with stream.resumed:
                    try:
                        item = await resumption
                    except StopAsyncIteration:
                        return
                try:
                    resumption = inner.asend((yield stream.noted(item)))
                except GeneratorExit:
                    with stream.resumed:
                        await inner.aclose()
                    raise
                except BaseException as error:  # noqa: BLE001
                    resumption = inner.athrow(error)

    return call


def _first_step(inner: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Keeps it from the event loop, which at its end would close it at the same time as its wrapper does."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _items(served: Any) -> list[Any]:
    return list(served) if isinstance(served, list) else [served]


class _Call:
    def __init__(self, span: Span) -> None:
        self._span, self.goes_on = span, False

    def __enter__(self) -> Span:
        self._entered = Entered(self._span.context)
        return self._span

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._entered.leave()
        if not self.goes_on:
            self._span.end(error)


class _Resumed:
    """A generator's own context. It holds while the generator runs, and does not reach its consumer."""

    def __init__(self, inside: context.Context) -> None:
        self._inside = inside

    def __enter__(self) -> None:
        self._entered = Entered(self._inside)

    def __exit__(self, *_: object) -> None:
        self._inside = context.get_current()
        self._entered.leave()


class _Stream:
    """The span of a generator, whose output is what it yields."""

    def __init__(self, span: Span) -> None:
        self._span, self.resumed = span, _Resumed(span.context)
        self._items = Items()

    def noted(self, item: Any) -> Any:
        if self._span.captures:
            self._items.add(item)
        return item

    def __enter__(self) -> "_Stream":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        items = self._items.kept
        is_text = not self._span.kind.is_tool and all(isinstance(each, str) for each in items)
        if items or error is None:
            self._span.returned("".join(items) if is_text else items)
        self._span.end(error)
