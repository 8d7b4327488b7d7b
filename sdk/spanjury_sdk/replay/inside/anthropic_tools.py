"""Serves the function tools of Anthropic's client, which its tool runner calls."""

from functools import partial, wraps
from inspect import iscoroutinefunction
from typing import Any

from spanjury_sdk.replay.inside.tools import Call, served_body, served_names


def patch(module: Any) -> None:
    initialize = module.BaseFunctionTool.__init__
    run, run_async = module.BetaFunctionTool.call, module.BetaAsyncFunctionTool.call

    def begin(tool: Any, arguments: object) -> Call:
        # The runner tells the model a ToolError's text as it is. Older clients have no such class.
        return Call(tool.name, arguments, tool.func, unknown_error=getattr(module, "ToolError", Exception))

    @wraps(initialize)
    def initialize_served(self: Any, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)
        served_names.add(self.name)
        self.func = served_body(self.name, self.func, iscoroutinefunction(self.func))

    def served(self: Any, input: object) -> Any:  # noqa: A002
        return call.run(partial(run, self, input)) if (call := begin(self, input)).runs else call.declared()

    async def served_async(self: Any, input: object) -> Any:  # noqa: A002
        call = begin(self, input)
        return await call.run_async(partial(run_async, self, input)) if call.runs else call.declared()

    module.BaseFunctionTool.__init__ = initialize_served
    module.BetaFunctionTool.call, module.BetaAsyncFunctionTool.call = served, served_async
