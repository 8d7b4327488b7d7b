import random

import pytest

from spanjury_schemas.evaluators import Latency, RequiredTools, RunOutcome, ToolConsistency, ToolSuccess
from tests.support.grading import graded, trace_of
from tests.support.spans import Run, content, finished, request, said


def outcome(run, evaluator):
    score = trace_of(run, evaluators=[evaluator])["scores"].get(evaluator.id)
    return score and (score["passed"], score["reason"])


def asking(*names):
    return said("assistant", calls=[(name, f"call-{number}") for number, name in enumerate(names)])


def test_a_run_that_raised_fails_at_the_span_where_the_error_began():
    run = Run()
    step = run.span("plan", error="no such key", raises="KeyError")
    origin = run.span("load profile", parent=step, error="no such key", raises="KeyError")
    run.span("GET /cache", error="miss")
    run.root(content(reply=said("assistant", "half an answer")), error="no such key", raises="KeyError")

    trace = trace_of(run)

    assert (trace["verdict"], trace["root_error"], trace["answer_text"]) == ("fail", True, None)
    assert [(each["reason"], each["span_id"]) for each in trace["failures"]] == [
        ('The run did not recover from "load profile": KeyError: no such key', origin.span_id.hex())
    ]


def test_a_retried_model_call_is_no_failure():
    run = Run()
    run.chat(tokens=None, error="429", raises="RateLimitError")
    run.chat()
    run.root()

    assert trace_of(run)["verdict"] == "pass"


def test_a_model_call_that_never_succeeded_fails_a_run_that_swallowed_the_error():
    run = Run()
    run.chat()
    run.chat(tokens=None, error="context too long")
    run.root()

    assert outcome(run, RunOutcome(id="it")) == (
        False,
        'The run did not recover from "chat gpt-4o-mini": context too long',
    )


@pytest.mark.parametrize("raised", ["langgraph.errors.GraphInterrupt", "asyncio.CancelledError", "GeneratorExit"])
def test_a_pause_or_a_cancellation_is_no_failure(raised):
    run = Run()
    run.chat(reply=asking("refund", "notify"))
    run.tool("refund", error="", raises=raised)
    run.root(error="", raises=raised)

    assert trace_of(run)["verdict"] == "pass"


def test_a_failed_tool_is_named_with_its_error():
    run = Run()
    run.tool("find")
    run.tool("refund", error="gateway down", raises="TimeoutError")
    run.tool("refund", error="")
    run.root()

    assert outcome(run, ToolSuccess(id="it")) == (
        False,
        "refund failed: TimeoutError: gateway down (2 of 3 tool calls failed)",
    )


def test_three_requests_and_one_run_are_inconsistent():
    run = Run()
    run.chat(reply=asking("find", "find", "find"))
    run.tool("find")
    run.root()

    assert outcome(run, ToolConsistency(id="it")) == (
        False,
        "The model asked for find, but no tool span or result followed (2 of 3 requested calls).",
    )
    assert outcome(run, ToolConsistency(id="it", ignore=["find"]))[0] is True
    assert not trace_of(run)["looks_whole"]


def test_a_result_in_the_next_prompt_shows_that_an_untraced_tool_ran():
    run = Run()
    run.chat(reply=asking("find"))
    run.chat(prompt=[said("user", "Where?"), asking("find"), said("tool", results=["call-0"])])
    run.root()

    assert outcome(run, ToolConsistency(id="it"))[0] is True


def test_a_call_that_is_handed_to_the_caller_is_not_expected_in_the_trace():
    bare, handing = Run(), Run()
    bare.chat(reply=asking("find"), parent=b"")
    handing.chat(reply=asking("find"))
    handing.root(content(reply=asking("find")))

    assert [outcome(run, ToolConsistency(id="it")) for run in (bare, handing)] == [None, None]


def test_latency_is_advice_until_it_has_a_budget():
    run = Run()
    run.chat(took=61_000)
    run.root()

    assert [(each["evaluator"], each["advisory"]) for each in trace_of(run)["failures"]] == [("latency", True)]
    assert trace_of(run)["verdict"] == "pass"
    assert trace_of(run, evaluators=[Latency(id="it", budget_ms=2000)])["verdict"] == "fail"
    assert outcome(run, Latency(id="it", budget_ms=2000))[1] == "The run took 61010 ms, over its budget of 2000 ms."


def test_required_tools_names_those_that_were_not_called():
    required = RequiredTools(id="it", tools=["verify", "get_order", "audit"])

    assert outcome(finished(), required) == (False, "The run never called audit, verify.")
    assert outcome(finished(), RequiredTools(id="it", tools=["get_order"]))[0] is True
    assert outcome(finished(), RequiredTools(id="it")) is None


def test_required_tools_grades_each_trace_of_a_batch():
    runs = [finished(tool="verify"), finished(), finished(tool="verify")]

    traces = graded(*(request(*run.spans) for run in runs), evaluators=[RequiredTools(id="it", tools=["verify"])])

    verdicts = dict(traces.select("trace_id", "verdict").iter_rows())
    assert [verdicts[run.id] for run in runs] == ["pass", "fail", "pass"]


def test_an_orphan_can_fail_but_cannot_pass():
    quiet, broken = Run(), Run()
    quiet.chat(reply=asking("find", "refund"))
    quiet.tool("find")
    broken.tool("find", error="out of memory")

    assert trace_of(quiet)["scores"]["tool_consistency"]["status"] == "skipped"
    assert trace_of(quiet, evaluators=[ToolSuccess(id="it")])["verdict"] == "ungraded"
    assert trace_of(broken)["verdict"] == "fail"


@pytest.mark.parametrize(
    "settings",
    [{"advisory": True}, {"enabled": False}, {"agents": ["billing"]}, {"envs": ["ci"]}, {"sample_rate": 0}],
)
def test_nothing_passes_or_fails_without_a_blocking_score(settings):
    for failing in (False, True):
        assert (
            trace_of(finished(failing=failing), evaluators=[ToolSuccess(id="it", **settings)])["verdict"] == "ungraded"
        )


def test_a_targeted_evaluator_grades_its_agent_and_environment():
    targeted = ToolSuccess(id="it", agents=["support"], envs=["prod"])

    assert trace_of(finished(failing=True), evaluators=[targeted])["verdict"] == "fail"


def test_sampling_is_deterministic_and_a_higher_rate_keeps_a_lower_ones_traces():
    rng = random.Random(0)
    roots = [Run(rng).root() for _ in range(2000)]

    def sampled(rate, spans):
        traces = graded(request(*spans), evaluators=[RunOutcome(id="it", sample_rate=rate)])
        return set(traces.filter(verdict="pass")["trace_id"])

    assert len(sampled(0.25, roots)) == pytest.approx(500, abs=60)
    assert sampled(0.25, roots) == sampled(0.25, roots[::-1]) < sampled(0.5, roots)


def test_a_cancelled_step_excuses_nothing_else():
    run = finished()
    run.span("GET", error="", raises="asyncio.CancelledError")

    assert outcome(run, RequiredTools(id="it", tools=["verify"]))[0] is False


def test_a_tool_that_was_aborted_for_taking_too_long_has_failed():
    run = finished()
    run.tool("find", error="The operation was aborted due to timeout", raises="AbortError")

    assert outcome(run, ToolSuccess(id="it"))[0] is False


def test_a_sub_agents_own_model_call_is_no_recovery_from_its_crash():
    run = Run()
    helper = run.agent("helper", error="it broke", took=100)
    run.chat(parent=helper, start_time_unix_nano=run.began + 1, end_time_unix_nano=run.began + 2)
    run.root()
    assert outcome(run, RunOutcome(id="it"))[0] is False

    run.chat()
    assert outcome(run, RunOutcome(id="it"))[0] is True


def test_a_call_id_that_is_used_again_is_another_request():
    run = Run()
    for _ in range(3):
        run.chat(reply=asking("find"))
    run.tool("find", {"gen_ai.tool.call.id": "call-0"})
    run.root()

    assert outcome(run, ToolConsistency(id="it"))[1].endswith("(2 of 3 requested calls).")


def test_where_only_model_calls_are_traced_no_tool_span_is_missed():
    run = Run()
    run.chat(reply=asking("find"))
    run.span("POST /chat", span_id=run.root_id, parent=b"")

    assert trace_of(run)["verdict"] == "pass"


def test_a_root_with_no_times_does_not_make_a_run_fast():
    run = Run()
    run.chat(took=30_000)
    run.root(start_time_unix_nano=0)

    assert outcome(run, Latency(id="it", budget_ms=8000))[0] is False


@pytest.mark.parametrize(
    ("name", "call_id", "ran", "verdict"),
    [
        ("web_search", "ws_1", None, "pass"),
        ("Weather-get_weather", None, "get_weather", "pass"),
        ("WeatherReport", "1", None, "pass"),
        ("GetWeather", "1", None, "fail"),
    ],
)
def test_only_a_call_that_the_agent_should_have_made_is_missed(name, call_id, ran, verdict):
    run = Run()
    run.chat(reply=said("assistant", calls=[(name, call_id)]))
    run.tool(ran or "other")
    run.root()

    assert trace_of(run)["verdict"] == verdict


@pytest.mark.parametrize(
    ("raised", "message"), [("GraphInterrupt", "Set timeout to 5?"), ("20", "This operation was aborted")]
)
def test_a_pause_and_an_abort_are_known_whatever_else_they_say(raised, message):
    run = Run()
    run.root(error=message, raises=raised)

    assert trace_of(run)["verdict"] == "pass"
