"""Runs users' Python in Monty, an interpreter that has no way out to the host, in processes of its own."""

import asyncio
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import orjson

from spanjury_schemas.assertions import CodeFailed, CodeLimits

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty, OSPolicy, ResourceLimits

_RESULT_LIMIT = 100_000
_PRINT_LIMIT = 1_000_000
_DEEPEST_CALL = 200
_MESSAGE_LIMIT = 1_000

# The same subject must always get the same score.
_NO_WORLD: "OSPolicy" = {"datetime": datetime(2000, 1, 1, tzinfo=UTC), "sleep": "zero", "random_start": {"seed": 0}}

# The result leaves as bounded text, because a value whose parts are shared may be small inside and vast outside.
_CALL = f"""
import json as _json
_json.dumps(evaluate(_subject))[:{_RESULT_LIMIT}]
"""
_FIND = """
if type(evaluate).__name__ != "function":
    raise TypeError("`evaluate` is not a function")
"""


class Sandbox:
    """It starts no process and imports nothing until it is first used. No state passes from one run to the next."""

    def __init__(self, processes: int = 4) -> None:
        self._processes = processes
        self._pool: AsyncMonty | None = None
        self._opened = AsyncExitStack()
        self._opening = asyncio.Lock()

    async def run(self, source: str, argument: Any, limits: CodeLimits) -> Any:
        """What the source's `evaluate` returns for a JSON value. Raises `CodeFailed`."""
        result = await self._fed(source, _CALL, argument, limits)
        try:
            return orjson.loads(result if len(result) < _RESULT_LIMIT else "")
        except orjson.JSONDecodeError as error:
            raise CodeFailed(
                f"The code's result has NaN or an infinity, or over {_RESULT_LIMIT:,} characters."
            ) from error

    async def check(self, source: str, limits: CodeLimits) -> None:
        """Raises `CodeFailed` unless the source loads and defines `evaluate`, which is not called."""
        await self._fed(source, _FIND, None, limits)

    async def close(self) -> None:
        async with self._opening:
            self._pool = None
            await self._opened.aclose()

    async def _fed(self, source: str, ending: str, argument: Any, limits: CodeLimits) -> Any:
        pool = await self._open()
        import pydantic_monty as monty

        bounds: ResourceLimits = {
            "max_feed_duration_secs": limits.seconds,
            "max_memory": limits.memory_mb * 2**20,
            "max_recursion_depth": _DEEPEST_CALL,
        }
        try:
            async with pool.checkout(limits=bounds, os_policy=_NO_WORLD) as session:
                printed = monty.CollectString(_PRINT_LIMIT)
                return await session.feed_run(
                    f"{source}\n{ending}", inputs={"_subject": argument}, print_callback=printed
                )
        except (monty.MontySyntaxError, monty.MontyRuntimeError) as error:
            lines = [frame.line for frame in error.traceback() if frame.line <= source.count("\n") + 1]
            where = f" on line {lines[-1]}" if lines else ""
            raise CodeFailed(f"The code failed{where}: {error.display('type-msg')[:_MESSAGE_LIMIT]}") from error
        except monty.MontyError as error:
            raise CodeFailed(f"The sandbox stopped the code: {str(error)[:_MESSAGE_LIMIT]}") from error

    async def _open(self) -> "AsyncMonty":
        async with self._opening:
            if self._pool is None:
                from pydantic_monty import AsyncMonty

                # By CPU time, a busy machine does not fail sound code. The time-out is for a worker that hangs.
                pool = AsyncMonty(max_processes=self._processes, execution_clock="cpu", request_timeout=60)
                self._pool = await self._opened.enter_async_context(pool)
            return self._pool
