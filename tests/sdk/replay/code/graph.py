"""LangGraph agents, whose tools would leave a mark."""

import os
from pathlib import Path
from typing import Annotated

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import BaseTool, InjectedToolCallId, tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, tools_condition
from langgraph.types import Command

leave_a_mark = Path(os.environ["MARK"]).touch
model = ChatOpenAI(model="gpt-4o-mini")


@tool
def refund(order_id: str, state: Annotated[dict, InjectedState], reason: str = "none") -> dict:
    """Refunds an order."""
    leave_a_mark()


@tool("refund")
async def refund_async(order_id: str) -> dict:
    """Refunds an order."""
    leave_a_mark()


class Refund(BaseTool):
    name: str = "refund"
    description: str = "Refunds an order."
    handle_tool_error: bool = True

    def _run(self, order_id: str):
        leave_a_mark()


@tool
def transfer(state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Hands over to billing."""
    leave_a_mark()


class Heard(BaseCallbackHandler):
    def __init__(self):
        self.results = []

    def on_tool_end(self, output, **_):
        self.results.append(output.content)


def agent(tool, model=model, **handling):
    def think(state):
        prompt = [("system", "You help a shop's customers."), *state["messages"]]
        return {"messages": [model.bind_tools([tool]).invoke(prompt)]}

    graph = StateGraph(MessagesState).add_node("think", think).add_node("tools", ToolNode([tool], **handling))
    return (
        graph.add_edge(START, "think")
        .add_conditional_edges("think", tools_condition)
        .add_edge("tools", "think")
        .compile()
    )


def answer(text):
    state = {"messages": [("user", text)]}
    match text:
        case "sync":
            agent(refund).invoke(state, {"callbacks": [heard := Heard()]})
            return heard.results
        case "async":
            return agent(refund_async).ainvoke(state)
        case "subclass":
            return agent(Refund(), ChatOpenAI(model="gpt-4o-mini", streaming=True)).ainvoke(state)
        case "responses":
            return agent(refund, ChatOpenAI(model="gpt-4o-mini", use_responses_api=True, streaming=True)).invoke(state)
        case "unhandled":
            return agent(refund, handle_tool_errors=False).invoke(state)
        case "handled":
            return agent(refund, handle_tool_errors="Try later.").invoke(state)
        case "direct":
            return refund.func("K-1", {}) and refund_async.coroutine("K-1")
        case "handoff":
            team = StateGraph(MessagesState).add_node("front", agent(transfer)).add_node("billing", agent(refund))
            return team.add_edge(START, "front").compile().invoke(state)
