import time
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from tests.conftest import ONE_LOG
from tests.support.processes import tally
from tests.support.spans import MS, Run, finished, pairs


@ONE_LOG
def test_a_trace_shows_its_scores_and_its_spans_as_they_were_sent(project):
    run = Run()
    tool = run.tool("refund", {"amount": 5.5, "tags": ["a"], "gen_ai.tool.call.result": "no"}, error="x", raises="E")
    tool.links.add(trace_id=b"\x01" * 16, span_id=b"\x02" * 8, attributes=pairs({"why": 1}))
    run.root()

    project.send_runs(run)

    trace = project.graded(run, verdict="fail", conversation_id=None, user_id=None, cost_usd=0)
    scores = {score["evaluator"]: (score["passed"], score["advisory"]) for score in trace["scores"]}
    assert scores == {"run_outcome": (True, False), "tool_success": (False, False), "latency": (True, True)}
    root, span = trace["spans"]
    assert (span["parent_id"], span["kind"], span["failed"]) == (root["span_id"], "TOOL", True)
    assert span["attributes"].items() >= {"amount": 5.5, "tags": ["a"], "gen_ai.tool.call.result": "no"}.items()
    assert span["events"][0]["attributes"] == {"exception.type": "E", "exception.message": "x"}
    assert span["links"] == [{"trace_id": "01" * 16, "span_id": "02" * 8, "attributes": {"why": 1}}]
    assert (trace["resources"][span["resource"]], trace["scopes"][0]["name"]) == ({"service.name": "shop"}, "tests")
    assert project.json(f"traces/{run.id.upper()}")["spans"] == trace["spans"]


def test_a_late_span_replaces_the_verdict_the_conversation_and_the_totals(project):
    run = Run()
    project.send_spans(run.chat())
    first = project.until(f"traces/{run.id}", state="orphaned", verdict="ungraded", agent="shop")
    project.until(f"conversations/{run.id}", trace_ids=[run.id])

    project.send_spans(run.tool("refund", error="declined"), run.root(conversation="chat"))

    assert project.graded(run, verdict="fail")["revision"] > first["revision"]
    project.until("conversations/chat", trace_ids=[run.id], verdict="fail")
    project.until("stats", traces=1, spans=3, conversations=1, verdicts=tally(failed=1))
    assert project.get(f"conversations/{run.id}").status_code == 404
    assert [each["conversation_id"] for each in project.items("conversations")] == ["chat"]
    assert [agent["name"] for agent in project.items("agents")] == ["support"]


def test_a_conversation_lists_its_turns_in_order_and_fails_with_any_of_them(project):
    name, began = "team/42 'é'\n%41?", time.time_ns() - 60_000 * MS
    turns = [finished(conversation=name, began=began + n * 1000 * MS, failing=n == 1) for n in range(3)]

    project.send_runs(turns[2])
    project.until(f"conversations/{quote(name, safe='')}", verdict="pass")
    project.send_runs(turns[1], turns[0])

    found = project.until(f"conversations/{quote(name, safe='')}", turn_count=3, trace_ids=[each.id for each in turns])
    assert (found["verdict"], found["failed_turns"], found["input_tokens"]) == ("fail", 1, 300)
    assert [(each["trace_id"], each["evaluator"]) for each in found["failures"]] == [(turns[1].id, "tool_success")]


@ONE_LOG
def test_each_filter_narrows_traces_conversations_and_totals_alike(project):
    began = (time.time_ns() // (60_000 * MS) - 10) * 60_000 * MS
    odd = finished(
        began=began,
        failing=True,
        agent="o'dd",
        model="gpt-4o",
        tool="refund",
        user="u-1",
        conversation="odd",
        attributes={"tier": "a=b", "deployment.environment.name": "staging"},
    )
    plain, health_check = finished(attributes={"tier": "free"}), Run()
    health_check.span("GET /health", parent=b"")
    project.send_runs(odd, plain, health_check)
    project.until("stats", traces=2, conversations=2, verdicts=tally(passed=1, failed=1))

    def at(seconds):
        return datetime.fromtimestamp(began / 1e9 + seconds, UTC).isoformat()

    for wanted in (
        {"agent": "o'dd"},
        {"env": "staging"},
        {"verdict": "fail"},
        {"user": "u-1"},
        {"model": "gpt-4o"},
        {"tool": "refund"},
        {"metadata": "tier=a=b"},
        {"conversation": "odd"},
        {"until": at(60)},
        {"since": at(0), "until": at(0.5)},
    ):
        assert [each["trace_id"] for each in project.items("traces", **wanted)] == [odd.id], wanted
        assert [each["conversation_id"] for each in project.items("conversations", **wanted)] == ["odd"], wanted
        stats = project.json("stats", **wanted)
        assert (stats["spans"], stats["conversations"], stats["verdicts"]) == (3, 1, tally(failed=1)), wanted
    assert [each["trace_id"] for each in project.items("traces", since=at(0.5))] == [plain.id]
    assert [each["trace_id"] for each in project.items("traces", purpose="other")] == [health_check.id]
    assert project.json("stats", metadata=["tier=free", "absent="])["traces"] == 0
    assert project.json("stats", since="0001-01-01T00:00:00Z", until="9999-01-01T00:00:00")["traces"] == 2


@ONE_LOG
def test_pages_cover_a_list_once_newest_first_even_when_times_are_equal(project):
    began = time.time_ns() - 60_000 * MS
    runs = [finished(began=began + number // 4 * MS) for number in range(23)]
    project.send_runs(*runs)
    project.until("stats", traces=23, conversations=23)

    newest_first = [run.id for run in sorted(runs, key=lambda run: (run.began, run.id), reverse=True)]
    assert [each["trace_id"] for each in project.items("traces", limit=5)] == newest_first
    assert [each["conversation_id"] for each in project.items("conversations", limit=7)] == newest_first


@ONE_LOG
def test_agents_appear_with_their_first_trace(project):
    project.send_runs(finished(agent="billing", failing=True), finished(), finished(model="our-own"))
    project.until("stats", traces=3, unpriced_traces=1)

    agents = [(each["name"], each["envs"], each["verdicts"]) for each in project.items("agents", limit=1)]

    assert agents == [("billing", ["prod"], tally(failed=1)), ("support", ["prod"], tally(passed=2))]


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("verdit=fail", 422, "verdit"),
        ("limit=0", 422, "limit"),
        ("env=moon", 422, "'prod'"),
        ("metadata=tier", 422, "metadata"),
        ("cursor=nonsense", 400, "cursor"),
    ],
)
@ONE_LOG
def test_a_bad_query_is_refused_by_name(project, query, status, cause):
    response = project.get(f"traces?{query}")

    assert (response.status_code, cause in response.json()["detail"]) == (status, True)
