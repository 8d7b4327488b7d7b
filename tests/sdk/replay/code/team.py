"""Agents of the OpenAI Agents SDK, whose tools would leave a mark."""

import os
from pathlib import Path

from agents import Agent, FunctionTool, Runner, function_tool, set_tracing_disabled

set_tracing_disabled(True)
leave_a_mark = Path(os.environ["MARK"]).touch


def refund(order_id: str) -> dict:
    leave_a_mark()


async def by_hand(context, arguments):
    leave_a_mark()


def agent(tool):
    return Agent("support", instructions="You help a shop's customers.", model="gpt-4o-mini", tools=[tool])


async def answer(text):
    support = agent(function_tool(refund))
    match text:
        case "streamed":
            async for _ in (run := Runner.run_streamed(support, text)).stream_events():
                pass
            return run
        case "by hand":
            support = agent(FunctionTool("refund", "Refunds.", {}, by_hand, strict_json_schema=False))
        case "handled":
            support = agent(function_tool(refund, failure_error_function=lambda _, error: type(error).__name__))
        case "unhandled":
            support = agent(function_tool(refund, failure_error_function=None))
        case "handoff":
            support = Agent("front", instructions="Route.", model="gpt-4o-mini", handoffs=[support])
        case "nested":
            support = Agent(
                "front", instructions="Route.", model="gpt-4o-mini", tools=[support.as_tool("ask", "Asks.")]
            )
    return await Runner.run(support, text)
