"""Serves LangChain's tools, and so LangGraph's. Validation, callbacks and error handling stay LangChain's own."""

from functools import partial, wraps
from typing import Any

from spanjury_sdk.replay.inside.errors import RecordedError
from spanjury_sdk.replay.inside.graph_commands import command_in
from spanjury_sdk.replay.inside.tools import Call, served_body, served_names

_BODIES = ("func", "coroutine")


def patch(base: Any) -> None:
    tool_class = base.BaseTool
    initialize, run, run_async = tool_class.__init__, tool_class.run, tool_class.arun

    def stand_in(tool: Any, tool_input: Any, call_id: str | None) -> Any:
        """A copy with other bodies. A subclass may have them anywhere, but LangChain calls them by these names."""
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
        # An error that the tool handled itself reaches a trace as text, with no class.
        unknown_error = base.ToolException if tool.handle_tool_error else RecordedError
        begin = partial(Call, tool.name, _own_arguments(tool, tool_input), function, unknown_error=unknown_error)

        @wraps(tool._run)
        def served(*args: Any, **kwargs: Any) -> Any:
            call = begin()
            return (
                call.run(partial(tool._run, *args, **kwargs)) if call.runs else _result(tool, call, tool_input, call_id)
            )

        @wraps(tool._arun)
        async def served_async(*args: Any, **kwargs: Any) -> Any:
            if (call := begin()).runs:
                return await call.run_async(partial(tool._arun, *args, **kwargs))
            return _result(tool, call, tool_input, call_id)

        copy = tool.model_copy()
        vars(copy).update(_run=served, _arun=served_async)
        return copy

    @wraps(run)
    def run_served(self: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        return run(stand_in(self, tool_input, kwargs.get("tool_call_id")), tool_input, *args, **kwargs)

    @wraps(run_async)
    async def run_served_async(self: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        return await run_async(stand_in(self, tool_input, kwargs.get("tool_call_id")), tool_input, *args, **kwargs)

    @wraps(initialize)
    def initialize_served(self: Any, /, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)
        served_names.add(self.name)
        for name in _BODIES:
            if body := vars(self).get(name):
                vars(self)[name] = served_body(self.name, body, is_async=name == "coroutine")

    tool_class.__init__, tool_class.run, tool_class.arun = initialize_served, run_served, run_served_async


def _own_arguments(tool: Any, tool_input: Any) -> Any:
    """Without the state and the like that a graph injects."""
    if not isinstance(tool_input, dict):
        return tool_input
    if hasattr(tool, "_filter_injected_args"):
        return tool._filter_injected_args(tool_input)
    return {key: value for key, value in tool_input.items() if key in tool.args}


def _result(tool: Any, call: Call, tool_input: Any, call_id: str | None) -> Any:
    returns = getattr(call.function, "__annotations__", {}).get("return")
    if command := command_in(tool.name, returns, call.recorded(), tool_input, call_id):
        return command
    return (call.recorded(), None) if tool.response_format == "content_and_artifact" else call.declared()
