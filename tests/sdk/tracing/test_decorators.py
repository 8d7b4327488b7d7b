"""What the decorators make of the functions, values and errors that pass through them."""

import asyncio
import inspect
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import wraps
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

import spanjury_sdk as sj
from spanjury_sdk import interception
from spanjury_sdk.tracing.values import CUT, TEXT_LIMIT
from tests.sdk.tracing.receiver import Receiver
from tests.support.grading import graded


async def test_every_shape_of_function_keeps_its_nature_and_its_children(sent, caplog):
    class Desk:
        @sj.step
        def plain(self, text: str, *more, loud: bool = False) -> str:
            """Its own words."""
            return text

        @sj.step
        @classmethod
        async def waits(cls, text):
            async with sj.step("in waits"):
                await asyncio.sleep(0)
            return text

    @sj.step
    def counts():
        with sj.step("in counts"):
            try:
                yield (yield "a")
            except KeyError:
                sj.step("after a yield")(lambda: None)()
                yield "caught"
        return "end"

    @sj.step
    async def streams():
        with sj.step("in streams"):
            yield "x"
            yield (yield "y")

    assert str(inspect.signature(Desk().plain)) == "(text: str, *more, loud: bool = False) -> str"
    assert Desk.plain.__doc__ == "Its own words."
    assert inspect.iscoroutinefunction(Desk.waits)
    assert inspect.isgeneratorfunction(counts) and inspect.isasyncgenfunction(streams)
    with sj.agent("root"):
        assert (Desk().plain("p", 1, loud=True), await Desk.waits("w")) == ("p", "w")
        counter, stream = counts(), streams()
        assert (next(counter), counter.send("b"), counter.throw(KeyError())) == ("a", "b", "caught")
        assert [await anext(stream), await anext(stream), await stream.asend("z")] == ["x", "y", "z"]
        sj.step("between")(lambda: None)()
        # As a web framework does, which gives each item to another thread.
        with ThreadPoolExecutor() as pool:
            assert pool.submit(next, counter, None).result() is None
        await asyncio.create_task(stream.aclose())

    spans = sent.spans()
    names = {span["span_id"]: name for name, span in spans.items()}
    assert {name: names.get(span["parent_id"]) for name, span in spans.items()} == {
        "invoke_agent root": None,
        **dict.fromkeys(["plain", "waits", "counts", "streams", "between"], "invoke_agent root"),
        "in waits": "waits",
        "in counts": "counts",
        "after a yield": "in counts",
        "in streams": "streams",
    }
    assert json.loads(spans["plain"]["input"]) == {"text": "p", "more": [1], "loud": True}
    assert [spans[name]["output"] for name in ("waits", "counts", "streams")] == ["w", "abcaught", "xyz"]
    assert (spans["streams"]["interrupted"], sent.trace()["verdict"], caplog.text) == (True, "pass", "")


async def test_a_coroutine_behind_a_plain_wrapper_is_traced_and_served_as_one(sent):
    async def refund(order_id):
        with sj.step("ask the bank"):
            raise TimeoutError(order_id)

    wrapped = sj.tool(wraps(refund)(lambda order_id: refund(order_id)))

    with pytest.raises(TimeoutError):
        await wrapped("K-1")
    spans = sent.spans()
    assert spans["execute_tool refund"]["error_type"] == "TimeoutError"
    assert spans["ask the bank"]["parent_id"] == spans["execute_tool refund"]["span_id"]
    with interception.intercepted(SimpleNamespace(serve=lambda *_: "Served")):
        assert await wrapped("K-1") == "Served"


def test_what_is_no_function_is_left_as_it_is(caplog):
    frameworks_tool, attribute = SimpleNamespace(name="refund", description="Refunds."), property(len)

    assert sj.tool(frameworks_tool) is sj.tool("refund")(frameworks_tool) is frameworks_tool
    assert (sj.step(attribute), sj.agent(Receiver)) == (attribute, Receiver)
    assert "not a SimpleNamespace" in caplog.text


def test_a_stream_that_is_abandoned_is_closed_once(sent, caplog):
    @sj.llm
    async def stream():
        try:
            yield "a"
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async def begin():
        await anext(abandoned)

    closed, abandoned = [], stream()
    asyncio.run(begin())

    assert (closed, caplog.text, sent.trace()["answer_text"]) == ([True], "", "a")


def test_exceptions_pass_through_unchanged(sent):
    @dataclass(frozen=True)
    class Frozen(Exception):
        def __str__(self):
            raise ValueError

    @sj.tool
    def refund(error):
        raise error

    for error in (Frozen(), KeyboardInterrupt(), StopIteration(), KeyError("order \ud800")):
        with pytest.raises(type(error)) as caught, sj.user("u"), sj.agent("support"):
            refund(error)
        assert caught.value is error
        assert error.__context__ is None

    assert sent.spans()["execute_tool refund"]["error_type"] == "KeyError"
    assert graded(*sent.bodies)["verdict"].to_list() == ["fail"] * 4


def test_awkward_values_are_bounded_and_left_as_they_were(sent):
    class Hostile(dict):
        def items(self):
            raise RuntimeError

    loop, unread = [], iter([1])
    loop.append(loop)
    odd = {"loop": loop, "hostile": Hostile(), "iterator": unread, (1, 2): float("nan"), "half": "\ud800"}
    odd |= {"big": 10**5000, "bytes": b"\xff", "client": threading.Lock()}
    sj.step("odd")(lambda value: None)(odd)
    sj.step("huge")(lambda *values: "y" * 10**7)("x" * 10**7, "the question", [0] * 10**6)
    assert sum(map(len, sj.step("long")(lambda: (yield from ["z" * 10**5] * 1000))())) == 10**8

    spans = sent.spans()
    assert json.loads(spans["odd"]["input"]) == {
        "loop": [CUT],
        "hostile": "<Hostile>",
        "iterator": "<list_iterator>",
        "[1, 2]": "nan",
        "half": "?",
        "big": "<int>",
        "bytes": "<1 bytes>",
        "client": "<lock>",
    }
    assert next(unread) == 1
    text, question, zeros = json.loads(spans["huge"]["input"])
    assert (len(text), question, zeros[-1]) == (TEXT_LIMIT + len(CUT), "the question", CUT)
    assert len(spans["huge"]["output"]) == len(spans["long"]["output"]) == TEXT_LIMIT + len(CUT)


def test_a_replay_serves_tools_without_running_them(sent):
    class Order(BaseModel):
        total: Decimal

    class Recording:
        def serve(self, name, arguments):
            asked.append((name, arguments))
            return {"total": "9.5"} if name == "find" else ["a"]

        def refuse(self, name):
            raise LookupError(name)

    @sj.tool("find")
    def find_order(day: date, **more) -> Order:
        pytest.fail("It ran.")

    @sj.tool
    async def lines():
        yield pytest.fail("It ran.")

    async def all_lines():
        return [line async for line in lines()]

    asked = []
    with interception.intercepted(Recording()), ThreadPoolExecutor() as pool:
        assert pool.submit(find_order, date(2026, 1, 2), rush=True).result() == Order(total=Decimal("9.5"))
        assert asyncio.run(all_lines()) == ["a"]
        with pytest.raises(TypeError):
            find_order()
        with pytest.raises(LookupError, match="refund"), sj.tool("refund"):
            pytest.fail("It ran.")

    assert asked == [("find", {"day": "2026-01-02", "rush": True}), ("lines", {})]
    assert sj.tool("json")(lambda: '{"error": "Declined"}')() == '{"error": "Declined"}'
    served = sent.spans()["execute_tool json"]
    assert (json.loads(served["output"]), served["reported_error"]) == ('{"error": "Declined"}', "Declined")
