"""Raises a recorded error as the class that it had, if the code has loaded that class. Nothing is imported for it."""

import builtins
import re
import sys
from ast import literal_eval
from collections.abc import Iterator
from contextlib import suppress

_LONGEST_MESSAGE = 10_000


class RecordedError(Exception):
    """Stands in for a class that is not loaded."""


def rebuilt(name: str | None, message: str, otherwise: type[Exception] = RecordedError) -> Exception:
    short = re.sub(r"\W", "_", (name or "").rpartition(".")[2])
    kind = _loaded(name or "", short) or (_subclass(short, otherwise, {}) if short else otherwise)
    argument: object = message
    if issubclass(kind, KeyError):
        # Its message is the repr of its key.
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            argument = literal_eval(message)
    # A class may want more than a message, or make a message of its own.
    with suppress(TypeError, ValueError, AttributeError, LookupError):
        if str(error := kind(argument)) == message or issubclass(kind, KeyError):
            return error
    told = {"__str__": lambda _: message, "__module__": kind.__module__, "__init__": Exception.__init__}
    with suppress(TypeError):
        return _subclass(kind.__name__, kind, told)(message)
    return _subclass(short, otherwise, {})(message)


def _subclass(name: str, base: type[Exception], members: dict[str, object]) -> type[Exception]:
    return type(name, (base,), members)


def _loaded(name: str, short: str) -> type[Exception] | None:
    for home in (sys.modules.get(name.rpartition(".")[0]), builtins if "." not in name else None):
        if isinstance(found := vars(home).get(short) if home else None, type) and issubclass(found, Exception):
            return found
    # Some instrumentors leave the module out, and a program's own is `__main__` in production.
    named = [each for each in set(_kinds_of(Exception)) if each.__name__ == short and each.__module__ != __name__]
    own = [each for each in named if not is_library(each.__module__)]
    package = name.partition(".")[0]
    kin = [each for each in named if "." not in name or each.__module__.partition(".")[0] == package]
    fitting = (own if "." not in name or package == "__main__" else []) or kin
    if len(fitting) > 1:
        # The code's `except` may name any one of them.
        with suppress(TypeError):
            return type(short, tuple(sorted(fitting, key=lambda each: (-len(each.mro()), each.__module__))), {})
    return min(fitting, key=lambda each: each.__module__, default=None)


def _kinds_of(kind: type[Exception]) -> Iterator[type[Exception]]:
    for each in type.__subclasses__(kind):
        yield each
        yield from _kinds_of(each)


def is_library(module: str) -> bool:
    file = str(getattr(sys.modules.get(module), "__file__", ""))
    return module.partition(".")[0] in sys.stdlib_module_names or bool(re.search("/(site|dist)-packages/", file))


def described(error: BaseException) -> dict[str, str]:
    return {"type": type(error).__name__, "message": str(error)[:_LONGEST_MESSAGE]}
