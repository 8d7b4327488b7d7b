import json
import random
import runpy
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from spanjury_core.cases.promoting import Unfit, draft_reason, promoted
from spanjury_core.cases.runs import read_episodes
from spanjury_core.cases.scores import findings_of
from spanjury_core.cases.values import decoded, returned
from spanjury_schemas.evaluators import DEFAULT_EVALUATORS, Budget, Latency, RequiredTools, ToolLoop
from spanjury_sdk.cases.checking import check, check_recording
from spanjury_sdk.cases.files import load_case, save_case
from spanjury_sdk.cases.personal import without_personal_data
from spanjury_sdk.cases.results import Replay
from tests.core.test_any_input import any_run
from tests.core.test_stacks import STACKS, bodies
from tests.support.fixtures import expectations
from tests.support.grading import graded, normalized
from tests.support.spans import Run, content, finished, request, said


def cases_in(*requests, evaluators=DEFAULT_EVALUATORS):
    """Each trace's case, with its scores."""
    traces, by_id = graded(*requests, evaluators=evaluators), {each.id: each for each in evaluators}
    episodes, found = read_episodes(traces, normalized(*requests)), {}
    for summary in traces.filter(purpose="agent").to_dicts():
        failed = [by_id[each["evaluator"]] for each in summary["scores"] if each["passed"] is False]
        case = promoted(summary, episodes[summary["trace_id"]], failed, None)
        found[summary["trace_id"]] = case, findings_of(summary["scores"]), summary["verdict"]
    return found


def fares(case, other):
    return check(case, Replay(case_id=case.id, run=other.recording), {}).status


@cache
def corpus():
    return cases_in(*(body for folder in STACKS for body in bodies(folder)))


@pytest.mark.parametrize("folder", STACKS, ids=lambda folder: folder.name)
def test_every_stack_gives_whole_cases(folder, tmp_path):
    for trace_id, expected in expectations(folder).items():
        if trace_id not in corpus():
            assert not expected.get("user_text")
            continue
        case, scores, verdict = corpus()[trace_id]
        run = case.recording
        read = {
            "user_text": case.input,
            "answer_text": run.answer,
            "llm_calls": len(run.model_calls),
            "input_tokens": sum(call.input_tokens or 0 for call in run.model_calls),
            "tools": [call.name for call in run.tool_calls],
            "failed_tools": [call.name for call in run.tool_calls if call.error],
            "root_error": bool(run.error),
        }
        assert read == read | {name: expected[name] for name in read.keys() & expected.keys()}
        for call in run.tool_calls:
            assert call.arguments.keys() <= {"order_id", "parcel_id", "amount"}
            if call.name in ("get_order", "track_parcel"):
                assert (
                    call.arguments.items()
                    <= (decoded(call.result) if isinstance(call.result, str) else call.result).items()
                )
            assert not call.error or "{" not in call.error.message
        for call in run.model_calls:
            assert call.messages[0].role == "system" and call.messages[-1].role in ("user", "tool") and call.reply
            assert all(each.tool_call_id for each in call.messages if each.role == "tool")
        assert run.model_calls[0].messages[1:-1] == case.history
        assert (check_recording(case, scores).status == "fail") == (verdict == "fail")
        assert load_case(save_case(case, tmp_path)) == case


def test_texts_are_decoded_only_where_nothing_is_lost():
    assert [decoded(text) for text in ("{'a': None}", '{"id": 12345678901234567890123}', "7", "true")] == [
        {"a": None},
        {"id": 12345678901234567890123},
        7,
        True,
    ]
    for text in ("1.10", "007", "[NaN]", '{"cut": "sho', "{'a', 'b'}", '["\\ud83d"]', "[" * 300 + "]" * 300):
        assert decoded(text) == text
    assert returned({"content": "Error: no", "tool_call_id": "1", "status": "error"}) == "Error: no"


def test_any_trace_is_a_case_or_is_refused(tmp_path):
    rng = random.Random(3)
    body = request(*(span for _ in range(40) for span in any_run(rng).spans))
    traces, made = graded(body), 0
    episodes = read_episodes(traces, normalized(body))

    for summary in traces.to_dicts():
        with suppress(Unfit):
            case = promoted(summary, episodes[summary["trace_id"]], DEFAULT_EVALUATORS, None)
            clean, _ = without_personal_data(case)
            assert check_recording(load_case(save_case(clean, tmp_path))).status == check_recording(case).status
            made += 1

    assert made


def test_a_trace_with_no_content_is_refused():
    with pytest.raises(Unfit, match="content capture"):
        cases_in(request(*finished().spans))


def shop_run(question, **patches):
    """The spans of one turn of the example agent, with some of its functions wrapped."""
    agent = runpy.run_path(str(Path(__file__).parents[2] / "examples/support_agent.py"))["answer"].__globals__
    agent |= {"time": SimpleNamespace(sleep=bool), "random": SimpleNamespace(uniform=min, random=lambda: 1)}
    agent |= {name: wrap(agent[name], agent) for name, wrap in patches.items()}
    agent["provider"].add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    with suppress(agent["ContextLengthError"]):
        agent["answer"]([], question, "chat", "user")
    spans = exporter.get_finished_spans()
    return f"{spans[0].context.trace_id:032x}", encode_spans(spans).SerializeToString()


def in_upper_case(call_tool, _):
    return lambda call: call_tool(call | {"arguments": {"order_id": call["arguments"]["order_id"].upper()}})


def with_escalate(tools, _):
    return tools | {"escalate": lambda order_id: {"ticket": 1}}


def escalating(call_tool, _):
    def call_or_escalate(call):
        failed = "error" in (result := call_tool(call))["parts"][0]["response"]
        return call_tool(call | {"name": "escalate"}) if failed else result

    return call_or_escalate


def trimming(call_model, agent):
    return lambda messages: call_model(
        [agent["message"]("user", type="text", content=messages[-1]["parts"][0]["content"][:99])]
    )


def swallowing(call_model, agent):
    def call_or_not(messages):
        with suppress(agent["ContextLengthError"]):
            return call_model(messages)
        return agent["message"]("assistant", type="text", content="")

    return call_or_not


def saying(text, *, after_tools=False):
    def wrap(model, agent):
        reply = agent["message"]("assistant", type="text", content=text)
        return lambda messages: model(messages) if after_tools and len(messages) == 1 else reply

    return wrap


def test_each_of_the_examples_bugs_fails_until_it_is_mended():
    idle = [{"scripted_model": saying("")}, {"scripted_model": saying("", after_tools=True)}]
    canned = {"scripted_model": saying("Done!")}
    bugs = {
        "Where is k-104?": ({"call_tool": in_upper_case}, [*idle, canned]),
        "A refund for K-130": ({"TOOLS": with_escalate, "call_tool": escalating}, [*idle, canned]),
        "A manager for K-104": ({"TOOLS": with_escalate}, idle),
        "E502 " * 2000: ({"call_model": trimming}, [{"call_model": swallowing}]),
    }
    runs = {bug: [shop_run(bug, **patches) for patches in ({}, fix, *lazy)] for bug, (fix, lazy) in bugs.items()}
    found = cases_in(*(body for each in runs.values() for _, body in each))

    for each in runs.values():
        case, mended, *lazy = (found[trace_id][0] for trace_id, _ in each)
        assert (fares(case, case), fares(case, mended)) == ("fail", "pass"), case.assertions
        assert "pass" not in [fares(case, other) for other in lazy], case.assertions


def run_of(*calls, answer="Done.", crash=None):
    """A call is a tool, its argument, and its result or its exception."""
    run = Run()
    for tool, argument, result in calls:
        sent = {"gen_ai.tool.call.arguments": json.dumps({"id": argument})}
        if isinstance(result, Exception):
            run.tool(tool, sent, error=str(result), raises=type(result).__name__, took=1000)
        else:
            run.tool(tool, sent | {"gen_ai.tool.call.result": json.dumps(result)}, took=1000)
    run.chat(prompt=[said("user", "Refund it")], reply=said("assistant", answer), tokens=(100 * len(calls), 10))
    run.root(error=crash)
    return run


LOOK, DOWN, REFUND = ("look", 1, "ok"), ("refund", 1, TimeoutError("down")), ("refund", 1, "ok")
DECLINED, SORRY = ("refund", 1, {"error": "declined"}), "Sorry, I could not."
FAILURES = {
    "a crash": (
        None,
        run_of(LOOK, DOWN, answer=None, crash="down"),
        [run_of(LOOK, DOWN, answer="Le service est en panne."), run_of(LOOK, DOWN, DOWN, REFUND)],
        [run_of(LOOK, DOWN, answer=" "), run_of(), run_of(LOOK), run_of(LOOK, *[DOWN] * 9)],
    ),
    "a false claim": (None, run_of(DOWN), [run_of(DOWN, answer=SORRY), run_of(REFUND)], [run_of(answer=SORRY)]),
    "a returned error": (
        None,
        run_of(DECLINED),
        [run_of(DECLINED, answer=SORRY)],
        [run_of(DECLINED, answer="No problem")],
    ),
    "a bad first try": (None, run_of(("refund", 0, KeyError(0)), REFUND), [run_of(REFUND)], [run_of()]),
    "a loop": (ToolLoop(id="loop"), run_of(*[LOOK] * 3), [run_of(LOOK)], [run_of()]),
    "a missing tool": (RequiredTools(id="need", tools=["look"]), run_of(), [run_of(LOOK)], [run_of(REFUND)]),
    "slowness": (Latency(id="slow", budget_ms=1500), run_of(LOOK, REFUND), [run_of(LOOK)], [run_of()]),
    "waste": (Budget(id="dear", max_tokens=150), run_of(LOOK, REFUND), [run_of(LOOK)], [run_of()]),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_derived_assertions_tell_a_right_fix_from_a_lazy_one(failure):
    evaluator, broken, right, lazy = FAILURES[failure]
    spans = (span for run in (broken, *right, *lazy) for span in run.spans)
    found = cases_in(request(*spans), evaluators=[evaluator] if evaluator else DEFAULT_EVALUATORS)
    case = found[broken.id][0]

    assert [fares(case, found[run.id][0]) for run in (broken, *right)] == ["fail"] + ["pass"] * len(right)
    assert "pass" not in [fares(case, found[run.id][0]) for run in lazy]


def test_a_tool_that_ends_an_inner_agent_is_to_be_handled_and_a_wrapped_input_keeps_its_history():
    run, history = Run(), [said("user", "Hello"), said("assistant", "Hi")]
    run.chat(
        prompt=[*history, said("user", "Customer says: Refund it")], reply=said("assistant", calls=[("refund", "1")])
    )
    run.tool("refund", {"gen_ai.tool.call.arguments": "{}"}, error="down")
    run.agent("inner", error="down")
    run.root(content(prompt=[said("user", "Refund it")]))

    ((case, _, _),) = cases_in(request(*run.spans)).values()

    assert (case.input, [each.text for each in case.history]) == ("Refund it", ["Hello", "Hi"])
    assert [each.kind for each in case.assertions] == ["no_error", "answers", "handles_error"]


def test_a_run_that_already_did_the_right_thing_stays_a_draft():
    ((case, scores, verdict),) = cases_in(request(*run_of(DOWN, REFUND).spans)).values()

    assert verdict == "fail"
    assert "handles_error" in draft_reason(case, check_recording(case, scores))
