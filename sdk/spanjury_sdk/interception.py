"""Lets a replay answer for the functions that are decorated with `tool`, so that they do not run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, Protocol, get_type_hints


class Interceptor(Protocol):
    def serve(self, name: str, arguments: dict[str, Any]) -> Any:
        """The tool's result, or `UNSET` to let it run, or raises its error. The arguments are as a trace holds them."""

    def refuse(self, name: str) -> NoReturn:
        """Raises. A `with tool(...)` block is about to run, and only an exception can keep it from that."""


# For the whole process: a context variable would not reach a tool on a thread of the agent's own.
_installed: list[Interceptor] = []


@contextmanager
def intercepted(interceptor: Interceptor) -> Iterator[None]:
    _installed.append(interceptor)
    try:
        yield
    finally:
        _installed.remove(interceptor)


def current() -> Interceptor | None:
    return _installed[-1] if _installed else None


def as_declared(result: Any, function: Callable[..., Any]) -> Any:
    """A recording holds JSON. This is the model or the like that the function says it returns, if it fits."""
    from pydantic import TypeAdapter

    try:
        declared = get_type_hints(function).get("return", Any)
        if declared is str and isinstance(result, dict | list | int | float):
            return TypeAdapter(Any).dump_json(result).decode()
        return result if declared is Any else TypeAdapter(declared).validate_python(result)
    except (NameError, TypeError, ValueError, RuntimeError):
        return result
