"""Answers for a tool, from the recording."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, NoReturn

from spanjury_sdk.replay.inside import line
from spanjury_sdk.replay.inside.errors import RecordedError, described, rebuilt

# A function may be a tool of two libraries at once, and is then to be counted once.
_let_run: ContextVar[str | None] = ContextVar("spanjury_let_run", default=None)
served_names: set[str] = set()
"""Of every tool that the code has declared, called or not."""
_results: list[tuple[str, Any]] = []


def plain(value: Any) -> Any:
    from spanjury_sdk.tracing import values

    return values.plain(value)


class Call:
    """One call of a tool. Its body runs only if the replay's options name it, or if it `delegates` to an agent."""

    def __init__(
        self,
        name: str,
        arguments: Any,
        function: Callable[..., Any] | None = None,
        delegates: bool = False,
        unknown_error: type[Exception] = RecordedError,
    ) -> None:
        self._name, self.function, self._unknown_error = name, function, unknown_error
        asked = {"name": name, "arguments": plain(arguments), "defaults": _defaults(function), "delegates": delegates}
        self._answer: Any = {"run": True} if _let_run.get() == name else line.ask("tools", asked)
        self.runs = bool(self._answer.get("run"))

    def recorded(self) -> Any:
        """The result as JSON, or raises the error."""
        if error := self._answer["error"]:
            raise rebuilt(error["type"], error["message"], self._unknown_error)
        _results.append((self._name, self._answer["result"]))
        return self._answer["result"]

    def declared(self) -> Any:
        from spanjury_sdk.interception import as_declared

        return as_declared(self.recorded(), self.function) if self.function else self.recorded()

    def run(self, body: Callable[[], Any]) -> Any:
        with self._running() as results:
            results.append(body())
        return results[0]

    async def run_async(self, body: Callable[[], Awaitable[Any]]) -> Any:
        with self._running() as results:
            results.append(await body())
        return results[0]

    @contextmanager
    def _running(self) -> Iterator[list[Any]]:
        results: list[Any] = []
        token = _let_run.set(self._name)
        try:
            yield results
        except Exception as error:
            self._tell(error=described(error))
            raise
        else:
            self._tell(result=plain(results[0]))
        finally:
            _let_run.reset(token)

    def _tell(self, **ending: Any) -> None:
        if "step" in self._answer:
            line.ask("tools/ran", {"step": self._answer["step"], **ending})


def served_body(name: str, body: Callable[..., Any], is_async: bool) -> Callable[..., Any]:
    """For code that calls `tool.func` itself."""

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        return Call(name, dict(zip(inspect.signature(body).parameters, args, strict=False)) | kwargs, body)

    def served(*args: Any, **kwargs: Any) -> Any:
        return call.run(partial(body, *args, **kwargs)) if (call := begin(args, kwargs)).runs else call.declared()

    async def served_async(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs)
        return await call.run_async(partial(body, *args, **kwargs)) if call.runs else call.declared()

    # A framework reads a partial's hints from the function inside it.
    inner = body.func if isinstance(body, partial) else body
    wrapper: Any = wraps(inner)(served_async if is_async else served)
    if inner is not body:
        wrapper.__signature__ = inspect.signature(body)
    return wrapper  # type: ignore[no-any-return]


def misused_by(error: BaseException) -> str | None:
    """The tool whose result, which is served as JSON, was asked for an attribute as if it were an object."""
    if isinstance(error, AttributeError) and isinstance(error.obj, dict | list | str):
        return next((name for name, result in _results if _holds(result, error.obj)), None)
    return None


def _holds(whole: Any, part: object) -> bool:
    parts = whole.values() if isinstance(whole, dict) else whole if isinstance(whole, list) else ()
    return whole is part or any(_holds(each, part) for each in parts)


def _defaults(function: Callable[..., Any] | None) -> dict[str, Any]:
    if function:
        with suppress(TypeError, ValueError, NameError):
            parameters = inspect.signature(function).parameters.values()
            return {each.name: plain(each.default) for each in parameters if each.default is not each.empty}
    return {}


class Interceptor:
    """For `spanjury_sdk.tool`."""

    def serve(self, name: str, arguments: dict[str, Any]) -> Any:
        from spanjury_sdk.tracing.spans import UNSET

        return UNSET if (call := Call(name, arguments)).runs else call.recorded()

    def refuse(self, name: str) -> NoReturn:
        reason = f"The tool {name} is a `with` block, which a replay cannot skip. Make it a decorated function."
        line.doubt("no_recording", reason)
        raise line.NoRecording(reason)


def patch_wrapping(wrapping: Any) -> None:
    """An interceptor hears only of the tools that are called."""
    initialize = wrapping._Target.__init__

    def noted(self: Any, *args: Any) -> None:
        initialize(self, *args)
        if self._plan.kind.is_tool:
            served_names.add(str(self._plan.name))

    wrapping._Target.__init__ = noted
