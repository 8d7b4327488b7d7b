"""When traces close, and what a late or repeated span does."""

import pytest

from spanjury_infra.clickhouse import tables
from spanjury_infra.control import put
from spanjury_schemas.entities import Price
from spanjury_schemas.evaluators import RequiredTools
from spanjury_streams.stages import Assemble
from tests.support.spans import MS, Run, finished, said


async def state(bench, *columns):
    return (await bench.rows(tables.TRACES)).select(columns or "state").rows()


async def test_a_whole_trace_closes_after_half_a_second_of_silence(bench):
    await bench.send(*finished().spans)

    await bench.wait(0.4)
    assert await state(bench) == []
    await bench.wait(0.1)
    assert await state(bench, "state", "verdict") == [("complete", "pass")]


def lose_a_parent(run):
    run.chat(parent=b"lostlost")
    run.root()


def lose_a_tool(run):
    run.chat(reply=said("assistant", calls=[("find", "1")]))
    run.root()


def lose_the_root_above_an_agent(run):
    run.root(parent=b"lostlost")


@pytest.mark.parametrize("build", [lose_a_parent, lose_a_tool, lose_the_root_above_an_agent])
async def test_a_trace_that_seems_to_lack_a_span_waits_ten_seconds(bench, build):
    build(run := Run())
    await bench.send(*run.spans)

    await bench.wait(9.9)
    assert await state(bench, "state", "verdict") == [("running", "pending")]
    assert (await bench.decisions()).is_empty()
    await bench.wait(0.1)
    assert await state(bench) == [("complete",)]


async def test_a_trace_with_no_root_is_orphaned_after_the_timeout_even_across_a_restart(bench):
    await bench.send(Run().chat())
    await bench.wait(200)

    await bench.start(Assemble)
    await bench.wait(299)
    assert await state(bench) == [("running",)]
    await bench.wait(1)
    assert await state(bench, "state", "verdict") == [("orphaned", "ungraded")]


async def test_a_trace_that_never_falls_silent_is_listed_all_the_same(bench):
    run = Run()
    for _ in range(4):
        await bench.send(run.chat())
        await bench.wait(0.3)

    assert await state(bench, "state", "span_count") == [("running", 4)]


async def test_a_backlog_does_not_look_like_silence(bench):
    run = finished()
    await bench.send(*run.spans[:2])
    await bench.send(run.spans[2])
    bench.now += 3_600_000 * MS

    await bench.step("assemble", most=1)
    await bench.wait(0)

    assert (await bench.decisions()).select("verdict", "cause").rows() == [("pass", "live")]


async def test_a_repeat_makes_no_revision_and_no_event(bench):
    run = finished()
    for _ in range(2):
        await bench.send(*run.spans)
        await bench.wait(1)

    assert await state(bench, "revision", "cause") == [(3, "live")]
    assert len(await bench.decisions()) == 1


async def test_a_score_that_no_longer_applies_is_withdrawn(bench):
    await bench.control.write("shop", "test", [put(RequiredTools(id="verify", tools=["verify"], agents=["shop"]))])
    run = finished()
    await bench.send(*run.spans[:2])
    await bench.wait(301)
    assert "verify" in (await bench.rows(tables.SCORES))["evaluator"]

    await bench.send(run.spans[2])
    await bench.wait(1)

    assert sorted((await bench.rows(tables.SCORES))["evaluator"]) == ["latency", "run_outcome", "tool_success"]


async def test_a_trace_keeps_the_evaluators_that_it_was_first_seen_under(bench):
    run = finished()
    await bench.send(*run.spans[:2])
    await bench.control.write("shop", "test", [put(RequiredTools(id="verify", tools=["verify"]))])
    await bench.send(run.spans[2], *finished(agent="later").spans)

    await bench.wait(1)

    assert sorted(await state(bench, "agent", "verdict")) == [("later", "fail"), ("support", "pass")]


@pytest.mark.parametrize("began", [1, 7 * 10**18, 2**64 - 10**9])
async def test_a_trace_with_an_absurd_clock_is_filed_when_it_was_seen(bench, began):
    await bench.send(*finished(began=began).spans)

    await bench.wait(1)

    [(at, seen, verdict)] = await state(bench, "at", "seen", "verdict")
    assert (at, verdict) == (seen, "pass")


async def test_a_price_applies_to_the_spans_after_it_even_within_one_batch(bench):
    await bench.send(*finished(agent="before", model="ours").spans)
    await bench.control.write("shop", "test", [put(Price(id="ours", model="ours", input=1e4, output=0))])
    await bench.send(*finished(agent="after", model="ours").spans)

    await bench.wait(1)

    assert dict(await state(bench, "agent", "cost_usd")) == {"before": None, "after": 1}
