import asyncio
from datetime import UTC, datetime
from types import SimpleNamespace

import polars as pl
import pytest

from spanjury.access.principal import Principal
from spanjury.gates import service
from spanjury.jobs.service import get_job
from spanjury_infra.clickhouse import cases, tables
from spanjury_infra.clickhouse.gates import GATE_EVIDENCE
from spanjury_schemas.evaluators import RequiredTools
from spanjury_schemas.jobs import JobCommand
from spanjury_schemas.scenarios import Scenario
from spanjury_sdk.cases import names
from spanjury_sdk.cases.assertions import NoError, PassesEvaluator
from spanjury_sdk.cases.bundle import Case, Source
from spanjury_sdk.cases.results import Replay
from spanjury_sdk.cases.runs import Run
from spanjury_sdk.gates import GateRequest
from spanjury_streams import commands
from spanjury_streams.cases import ASSERTIONS
from spanjury_streams.gates import waiting
from spanjury_streams.stages import Jobs
from tests.support import spans
from tests.support.agent_server import AgentServer
from tests.support.model_server import Hang
from tests.support.spans import answered, finished

COMMIT, OTHER_COMMIT = "a" * 40, "b" * 40


def in_ci(commit=COMMIT, env="ci"):
    return {"deployment.environment.name": env, "service.version": commit}


@pytest.fixture
def gates(bench, monkeypatch):
    monkeypatch.setattr("spanjury_streams.stages.jobs._PATIENCE_S", 0.05)
    monkeypatch.setattr(waiting, "_LONGEST_PAUSE_S", 0.1)
    monkeypatch.setattr(waiting, "ARRIVAL_S", 0)
    runtime = SimpleNamespace(db=bench.db, log=bench.log, control=bench.control, public_url="http://here")
    caller = Principal(SimpleNamespace(id="key", scope="ci"), bench.project)

    async def start(**fields):
        return (await service.start_gate(runtime, caller, GateRequest(agent="support", commit=COMMIT, **fields))).id

    async def get(gate_id):
        return await service.get_gate(bench.db, caller, gate_id)

    async def ended(gate_id):
        async with asyncio.timeout(60):
            while not (gate := await get(gate_id)).finished_at:
                await bench.settle(0.3)
        return gate

    return SimpleNamespace(start=start, get=get, ended=ended, job=lambda gate_id: get_job(bench.db, caller, gate_id))


async def add_cases(bench, trace_id="gone", **assertions):
    for name, own in assertions.items():
        case = Case(id=name, title=name, agent="support", source=Source(trace_id=trace_id), input="Hi", recording=Run())
        row = {"project": bench.project, "id": name, "title": name, "agent": "support", "status": "active"}
        row |= {"version": 1, "assertions": ASSERTIONS.dump_json(own).decode(), "created_at": datetime.now(UTC)}
        await bench.db.insert(cases.CASES.name, pl.DataFrame([row]))
        await bench.db.insert(
            cases.BUNDLES.name, pl.DataFrame([row | {"bundle": case.model_dump_json()}])[cases.BUNDLES.schema.names()]
        )


async def test_a_gate_waits_for_the_commits_own_traces_and_for_no_others(bench, gates):
    good, unended = answered("Soon."), spans.Run()
    unended.chat({"gen_ai.agent.name": "support"})
    marked = finished(failing=True, attributes={names.CASE: "a-case"})
    await bench.send(*good.spans, *marked.spans, *finished(failing=True, agent="billing").spans, resource=in_ci())
    await bench.send(*finished(failing=True).spans, resource=in_ci(OTHER_COMMIT))
    await bench.send(*finished(failing=True).spans, resource=in_ci(env="prod"))

    first = await gates.start()
    for _ in range(3):
        await bench.step("jobs")
    assert (await gates.get(first)).status == "running"
    gate = await gates.ended(first)
    assert (gate.status, [each.telling.trace_id for each in gate.items]) == ("pass", [good.id])

    await bench.send(*unended.spans, *finished(failing=True).spans, resource=in_ci())
    second = await gates.start(timeout_s=60)
    await bench.wait(2)
    await bench.start(Jobs)
    await bench.wait(2)
    assert (await gates.get(second)).status == "running"
    await bench.wait(60)
    failed, late, _ = (gate := await gates.ended(second)).items
    assert (gate.status, gate.reason) == ("fail", "1 of 3 passed, 1 failed, 1 undecided.")
    assert ("timed out" in failed.problems[0].reason, late.problems[0].about) == (True, "deadline")


async def test_a_case_is_judged_by_its_assertions_and_by_evaluators_that_passed_its_trace_over(bench, gates):
    await bench.configure(RequiredTools(id="looks-up", tools=("get_order",), envs=("prod",)))
    judged, plain = (PassesEvaluator(evaluator="looks-up"),), (NoError(),)
    own = {"looks": judged, "guesses": judged, "scored": (PassesEvaluator(evaluator="tool_success"),)}
    own |= {"handled": plain, "stale": plain, "lost": plain, "forgotten": plain}
    await bench.send(*(in_production := finished(failing=True)).spans)
    await bench.wait(1)
    await add_cases(bench, in_production.id, **own, unknown=(PassesEvaluator(evaluator="gone"),))
    runs = {"looks": finished(), "guesses": finished(tool="guess"), "unknown": finished()}
    runs |= {"handled": finished(failing=True), "scored": finished(failing=True)}
    await bench.send(*(span for run in runs.values() for span in run.spans), resource=in_ci())
    await bench.send(*(stale := finished()).spans, resource=in_ci(OTHER_COMMIT))
    runs |= {"stale": stale, "lost": finished(), "retired": finished()}

    started = await gates.start(replays=[Replay(case_id=name, trace_id=run.id) for name, run in runs.items()])
    gate = await gates.ended(started)

    found = {each.id: (each.status, " ".join(problem.reason for problem in each.problems)) for each in gate.items}
    expected = {
        "looks": ("pass", ""),
        "handled": ("pass", ""),
        "guesses": ("fail", "get_order"),
        "scored": ("fail", "timed out"),
        "unknown": ("undecided", "does not exist"),
        "stale": ("undecided", "another commit"),
        "lost": ("undecided", "never arrived"),
        "forgotten": ("undecided", "not replayed"),
    }
    assert found.keys() == expected.keys()
    for name, (status, words) in expected.items():
        assert (found[name][0], words in found[name][1]) == (status, True), (name, found[name])
    assert in_production.id in (await bench.clusters())[gate.items[0].cluster_id]
    assert "not active cases" in gate.warnings[0]
    assert (await bench.rows(tables.SCORES)).filter(evaluator="looks-up")["subject_id"].item() == in_production.id
    assert dict((await bench.rows(cases.REPLAYS))["case_id", "status"].rows())["guesses"] == "fail"


async def test_scenarios_are_not_played_again_after_a_crash_and_a_cancelled_gate_is_an_error(bench, gates):
    await add_cases(bench, unrun=(NoError(),))
    with AgentServer() as agent:
        scenario = Scenario(id="greets", agent="support", title="Greets", turns=[{"message": "Hi"}])
        await bench.configure(agent.endpoint(spans_wait=0), scenario)
        started = await gates.start(scenarios=True, repeats=2)
        while len(await bench.rows(GATE_EVIDENCE)) < 2:
            await bench.step("jobs")
        await bench.start(Jobs)
        gate = await gates.ended(started)
        assert (gate.status, gate.items[0].tally.passed, len(gate.items), len(agent.heard)) == ("pass", 2, 1, 2)

        agent.script = lambda _: Hang()
        hanging = await gates.start(scenarios=["greets"])
        await bench.wait(0)
        cancel = JobCommand(action="cancel", job=await gates.job(hanging))
        await commands.send(bench.log, Jobs, bench.project, hanging, [cancel])
        gate = await gates.ended(hanging)
        assert (gate.status, gate.reason) == ("error", "The gate was cancelled.")
