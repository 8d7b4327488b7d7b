"""An agent that is traced by the stock Tracely SDK. As a script, it runs once with real tools."""

import json
import os
import sys
from pathlib import Path

import tracely_sdk as tracely

# As if they were not installed. `tracely replay` would import each to instrument it, which takes seconds.
sys.modules.update(dict.fromkeys(["openai", "anthropic", "langchain_core"]))


@tracely.observe(as_type="tool")
def get_order(order):
    Path(os.environ["MARK"]).touch()
    return {"order": order, "cents": order * 100}


@tracely.observe(as_type="tool")
def refund(order, cents):
    Path(os.environ["MARK"]).touch()
    raise TimeoutError("the bank did not answer")


def run(question):
    mended = "MENDED" in os.environ
    opening = tracely.call_llm("small-model", lambda: "Let me see.", input=[{"role": "user", "content": question}])
    # The mended agent looks them up in another order, and must still get each one's own result.
    orders = {number: get_order(number) for number in ((8, 7) if mended else (7, 8))}
    try:
        refund(7, orders[7]["cents"])
    except Exception:
        if not mended:
            raise
    return f"{opening} Sorry, I could not refund {json.dumps(orders[7]['cents'])} cents."


if __name__ == "__main__":
    connection = {"endpoint": os.environ["TRACELY_API"], "api_key": os.environ["TRACELY_KEY"]}
    tracely.init(**connection, agent="support", env=os.environ.get("TRACELY_ENV", "prod"), instrument=False)
    try:
        with tracely.agent("support") as span:
            tracely.set_io(span, input="Refund order 7")
            print(format(span.get_span_context().trace_id, "032x"))
            tracely.set_io(span, output=run("Refund order 7"))
    finally:
        tracely.flush()
