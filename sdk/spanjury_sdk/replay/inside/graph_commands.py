"""In LangGraph a handoff, or a change of state, is a tool that returns a `Command`. This rebuilds a recorded one."""

import re
import sys
from typing import Any

from spanjury_sdk.replay.inside import line

_ONLY_A_COMMAND = re.compile(r"(<class ')?([\w.]+\.)?Command(\[.*\]|'>)?")


def command_in(tool: str, returns: object, recorded: Any, tool_input: Any, call_id: str | None) -> Any:
    """None if the result is no command. `returns` is the tool's annotation."""
    if not (types := sys.modules.get("langgraph.types")):
        return None
    try:
        match recorded:
            case {"graph": graph, "update": update, "goto": goto}:
                if isinstance(update, dict) and "messages" in update:
                    update = update | {"messages": _messages(update["messages"], tool_input, call_id)}
                return types.Command(graph=graph, update=update, goto=_nodes(goto))
            case str() if recorded.startswith("Command("):
                raise ValueError("it is only text")
            case _ if _ONLY_A_COMMAND.fullmatch(str(returns)):
                raise ValueError("the recording lacks it")
    except (KeyError, TypeError, ValueError) as error:
        reason = f"The Command that {tool} returned cannot be rebuilt ({error}). If it does no harm, let the tool run."
        line.doubt("no_recording", reason)
        raise line.NoRecording(reason) from error
    return None


def _nodes(goto: Any) -> str | list[str]:
    nodes = [goto] if isinstance(goto, str) else list(goto or ())
    if not all(isinstance(each, str) and not each.startswith("Send(") for each in nodes):
        raise ValueError("it has a Send")
    return goto if isinstance(goto, str) else nodes


def _messages(recorded: list[Any], tool_input: Any, call_id: str | None) -> list[Any]:
    """What the tool passed on from the state is taken from this run's state, whose messages have other ids."""
    from langchain_core.messages import convert_to_messages, messages_from_dict

    messages = [(messages_from_dict if "data" in each else convert_to_messages)([each])[0] for each in recorded]
    asking = max((n for n, each in enumerate(messages) if getattr(each, "tool_calls", None)), default=-1)
    if asking >= 0 and not (passed_on := _state_messages(tool_input)):
        return messages[asking:]
    added = messages[asking + 1 :]
    for message in added:
        if call_id and hasattr(message, "tool_call_id"):
            message.tool_call_id = call_id
    return [*(passed_on if asking >= 0 else ()), *added]


def _state_messages(tool_input: Any) -> list[Any]:
    for injected in tool_input.values() if isinstance(tool_input, dict) else ():
        state = getattr(injected, "state", injected)
        found = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
        if isinstance(found, list) and found and hasattr(found[0], "response_metadata"):
            return found
    return []
