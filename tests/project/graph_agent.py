"""The tutorial's agent on LangGraph, with native tools that leave a mark when they run."""

from contextlib import suppress
from pathlib import Path

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import spanjury_sdk as spanjury

spanjury.init()
leave_a_mark = Path("mark").touch


@tool
def get_order(order_id: str) -> dict:
    """Looks an order up."""
    leave_a_mark()
    return {"order_id": order_id}


@tool
def issue_refund(order_id: str) -> dict:
    """Refunds an order."""
    leave_a_mark()
    raise TimeoutError(f"the bank did not confirm the refund of {order_id}")


TOOLS = [get_order, issue_refund]
model = ChatOpenAI(model="gpt-4o-mini").bind_tools(TOOLS)
builder = StateGraph(MessagesState).add_node("think", lambda state: {"messages": [model.invoke(state["messages"])]})
builder.add_node("tools", ToolNode(TOOLS)).add_edge(START, "think").add_edge("tools", "think")
graph = builder.add_conditional_edges("think", tools_condition).compile()


def answer(question):
    with suppress(KeyError):
        return graph.invoke({"messages": [("user", question)]})["messages"][-1].content
    return "Sorry, the bank has not confirmed your refund."


if __name__ == "__main__":
    with suppress(TimeoutError):
        answer("Please refund my order K-250.")
