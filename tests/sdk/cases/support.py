from spanjury_sdk.cases.bundle import Case, Source
from spanjury_sdk.cases.runs import Error, Message, ModelCall, Run, ToolCall, ToolRequest

DOWN = Error(type="TimeoutError", message="the gateway is down")


def case_of(*assertions, recording=None, **fields):
    defaults = {"id": "0123abcd", "title": "Refund", "agent": "shop", "source": Source(trace_id="t"), "input": "Help"}
    return Case(**defaults | fields, assertions=assertions, recording=recording or Run())


def dialogue(question, arguments, result, shown, answer, instructions="Be brief.", history=()):
    """A run in which the model asks for one tool, is `shown` its result, and answers."""
    prompt = (Message(role="system", text=instructions), *history, Message(role="user", text=question))
    asking = Message(role="assistant", tool_calls=[ToolRequest(id="c1", name="look_up", arguments=arguments)])
    steps = (
        ModelCall(model="m", messages=prompt, reply=asking, tools=["look_up"]),
        ToolCall(name="look_up", arguments=arguments, result=result),
        ModelCall(
            model="m",
            messages=(*prompt, asking, Message(role="tool", text=shown, tool_call_id="c1")),
            reply=Message(role="assistant", text=answer),
        ),
    )
    return Run(steps=steps, answer=answer)
