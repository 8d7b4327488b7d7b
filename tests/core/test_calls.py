"""Each call counts once, whatever repeats it, and two that look alike count twice."""

import pytest

from tests.support.grading import graded, trace_of
from tests.support.spans import MS, Run, request

OPENINFERENCE = {"openinference.span.kind": "LLM", "llm.token_count.prompt": 100, "llm.token_count.completion": 10}


def usage(run, other_library=()):
    own = [span for span in run.spans if span not in other_library]
    (trace,) = graded(request(*own), request(*other_library, scope="other")).to_dicts()
    return trace["llm_calls"], trace["input_tokens"]


def during(span):
    return {"start_time_unix_nano": span.start_time_unix_nano + MS, "end_time_unix_nano": span.end_time_unix_nano}


@pytest.mark.parametrize(("outer", "inner"), [((100, 10), (100, 10)), (None, (100, 10)), ((100, 10), None)])
def test_nested_spans_are_one_call(outer, inner):
    run = Run()
    run.chat(tokens=inner, parent=run.span("POST", parent=run.chat(tokens=outer)))
    run.root({"gen_ai.usage.input_tokens": 100})

    assert usage(run) == (1, 100)


def test_the_view_that_knows_of_the_cache_sets_the_price():
    run = Run()
    run.chat(parent=run.chat({"gen_ai.usage.cache_read.input_tokens": 80}))

    assert [trace_of(run)[name] for name in ("llm_calls", "cache_read_tokens")] == [1, 80]


@pytest.mark.parametrize("tokens", [(100, 10), None])
def test_another_librarys_sibling_is_the_same_call(tokens):
    run = Run()
    twin = run.chat(model="gpt-4o-mini-2024-07-18", tokens=tokens, **during(run.chat()))

    assert usage(run, [twin]) == (1, 100)


def test_a_sibling_in_another_convention_is_the_same_call():
    run = Run()
    run.span("llm", OPENINFERENCE | {"llm.model_name": "gpt-4o-mini"}, **during(run.chat()))

    assert usage(run) == (1, 100)


def test_a_sibling_with_the_same_response_id_is_the_same_call():
    run = Run()
    run.chat({"gen_ai.response.id": "r-1"}, **during(run.chat({"gen_ai.response.id": "r-1"})))

    assert usage(run) == (1, 100)


def test_calls_that_look_alike_count_twice():
    in_turn, at_once, told_apart = Run(), Run(), Run()
    later = [in_turn.chat(), in_turn.chat()][1]
    at_once.chat(**during(at_once.chat()))
    other = told_apart.chat({"gen_ai.response.id": "r-2"}, **during(told_apart.chat({"gen_ai.response.id": "r-1"})))

    assert [usage(in_turn), usage(in_turn, [later]), usage(at_once), usage(told_apart, [other])] == [(2, 200)] * 4


def test_two_calls_at_once_seen_by_two_libraries_are_two():
    run = Run()
    first = run.chat()
    twins = [run.chat(**during(first)) for _ in range(3)][1:]

    assert usage(run, twins) == (2, 200)


def test_a_call_made_by_a_tool_inside_a_model_span_counts_too():
    run = Run()
    run.chat(parent=run.tool("search", parent=run.chat()))

    assert usage(run) == (2, 200)


@pytest.mark.parametrize("silent_calls", [0, 2])
def test_an_agents_usage_counts_when_nothing_below_it_reports_any(silent_calls):
    run = Run()
    for _ in range(silent_calls):
        run.chat(tokens=None)
    run.root({"gen_ai.usage.input_tokens": 5000, "gen_ai.usage.output_tokens": 0, "gen_ai.request.model": "gpt-4o"})

    assert usage(run) == (max(silent_calls, 1), 5000)
    assert trace_of(run)["cost_usd"] == pytest.approx(0.0125)


@pytest.mark.parametrize("failing", ["outer", "inner"])
def test_two_spans_of_one_tool_call_count_once_and_fail_if_either_does(failing):
    nested, beside = Run(), Run()
    errors = {failing: "broke"}
    nested.tool("find", parent=nested.tool("find", error=errors.get("outer")), error=errors.get("inner"))
    call = {"gen_ai.tool.call.id": "1"}
    beside.tool("find", call, error=errors.get("inner"), **during(beside.tool("find", call, error=errors.get("outer"))))

    for run in (nested, beside):
        assert [trace_of(run)[name] for name in ("tools", "failed_tools")] == [["find"], ["find"]]


def test_a_tool_that_a_sub_agent_calls_again_is_another_call():
    run = Run()
    run.tool("delegate", parent=run.agent("helper", parent=run.tool("delegate")))

    assert trace_of(run)["tools"] == ["delegate", "delegate"]


def test_an_embedding_inside_a_model_call_is_another_call():
    run = Run()
    run.span("embed", {"gen_ai.operation.name": "embeddings", "gen_ai.usage.input_tokens": 8}, parent=run.chat())

    assert usage(run) == (1, 108)


def test_a_view_that_reports_zeros_knows_nothing():
    run = Run()
    run.chat(tokens=(0, 0), parent=run.chat())

    assert usage(run) == (1, 100)
