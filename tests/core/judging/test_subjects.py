import json
import random
from functools import cache

import pytest

from spanjury_core.judging.asking import Tools
from spanjury_core.judging.catalogue import CATALOGUE
from spanjury_core.judging.evaluate import evaluate
from spanjury_core.judging.plans import Plan
from spanjury_core.judging.subjects import Subject, Turn, read_turns
from spanjury_core.judging.turns import Role
from spanjury_core.masking.requests import masked
from spanjury_schemas.entities import Privacy
from tests.core.judging.support import Model, turn_of, turns_in
from tests.core.test_any_input import any_run
from tests.core.test_stacks import STACKS, bodies, named
from tests.support.fixtures import FOLDERS, expectations
from tests.support.grading import graded, normalized
from tests.support.spans import MS, Run, content, finished, request, said


@cache
def corpus():
    """All in one batch, as the stage reads them."""
    return turns_in(*(body for folder in STACKS for body in bodies(folder)))


def steps(turn, kind):
    return [step for step in turn.steps if step.kind == kind]


def asks(*calls):
    parts = [{"type": "tool_call", "id": key, "name": name, "arguments": given} for key, name, given in calls]
    return {"role": "assistant", "parts": parts}


def returns(*results):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": key, "response": it} for key, it in results]}


@named(FOLDERS)
def test_a_turn_agrees_with_the_truth(folder):
    turns = corpus() if folder in STACKS else turns_in(*bodies(folder))

    for trace_id, expected in expectations(folder).items():
        turn = turns[trace_id]
        read = {
            "user_text": turn.request,
            "answer_text": turn.answer,
            "llm_calls": len(steps(turn, "GENERATION")),
            "tools": [step.name for step in steps(turn, "TOOL")],
            "failed_tools": [step.name for step in steps(turn, "TOOL") if step.error],
            "root_error": bool(turn.error),
        }
        assert read == {name: expected.get(name, value) for name, value in read.items()}


@named(STACKS)
def test_every_stack_shows_its_instructions_calls_and_bare_tool_results(folder):
    for turn in map(corpus().get, expectations(folder)):
        assert turn.instructions.startswith("You ")
        assert all(step.captured for step in steps(turn, "GENERATION"))
        for step in steps(turn, "TOOL"):
            assert json.loads(step.input).keys() & {"order_id", "parcel_id"}
            assert step.error or "is closed" in step.output or json.loads(step.output).keys() & {"eta", "due"}


# In these, each turn starts afresh or is only a second use of the stack.
@named([each for each in STACKS if each.name not in ("openinference-llamaindex", "structured-output-langchain")])
def test_a_later_turn_knows_the_messages_before_it(folder):
    first, second, _ = map(corpus().get, expectations(folder))

    assert first.earlier == ()
    assert [each.text for each in second.earlier if each.role == Role.USER] == [first.request]


def test_agents_come_with_the_tools_that_they_were_offered():
    folder = next(each for each in STACKS if each.name == "openinference-openai-agents")
    support, billing = corpus()[list(expectations(folder))[1]].agents

    assert (support.name, billing.name, list(billing.tools)) == ("support_agent", "billing_agent", ["issue_refund"])
    assert support.tools["get_order"].startswith("Look ")


def test_long_texts_are_whole():
    question, answer = "q" * 5_000_000 + "?", "a" * 20_000 + "!"
    reply = {"role": "assistant", "parts": [{"type": "text", "content": each} for each in (answer, "And more.")]}
    run = Run()
    run.chat(prompt=[said("user", "Before"), said("assistant", "Yes"), said("user", question)], reply=reply)
    run.root()

    turn = turn_of(run)

    assert (turn.request, turn.answer) == (question, f"{answer}\nAnd more.")
    assert (turn.steps[0].input, turn.steps[0].output) == (turn.request, turn.answer)


def test_tools_with_no_span_are_rebuilt_from_the_prompts_even_if_their_ids_repeat():
    run, prompt = Run(), [said("user", "Weather?")]
    for city in ("Oslo", "Rome"):
        run.chat(prompt=prompt, reply=(call := asks(("0", "weather", {"city": city}))))
        prompt = [*prompt, call, returns(("0", f"Rain in {city}"))]
    run.chat(prompt=prompt, reply=asks(("1", "never_ran", {})))
    run.root()

    assert [(step.name, step.input, step.output) for step in steps(turn_of(run), "TOOL")] == [
        ("weather", '{"city":"Oslo"}', "Rain in Oslo"),
        ("weather", '{"city":"Rome"}', "Rain in Rome"),
    ]


@pytest.mark.parametrize("sent", [lambda city: city, lambda city: json.dumps({"args": [], "kwargs": {"city": city}})])
def test_calls_that_ran_out_of_order_keep_their_own_results(sent):
    run, question = Run(), said("user", "Weather?")
    call = asks(("a", "weather", {"city": "Oslo"}), ("b", "weather", {"city": "Rome"}))
    run.chat(prompt=[question], reply=call)
    for city in ("Rome", "Oslo"):
        run.tool("weather", {"input.value": sent(city), "output.value": f"Rain in {city}"})
    run.chat(prompt=[question, call, returns(("a", "Rain in Oslo"), ("b", "Rain in Rome"))])
    run.root()

    assert sorted((json.loads(step.input)["city"], step.output) for step in steps(turn_of(run), "TOOL")) == [
        ("Oslo", "Rain in Oslo"),
        ("Rome", "Rain in Rome"),
    ]


def test_a_trace_of_one_model_call_shows_the_result_that_it_was_handed():
    run = Run()
    prompt = [said("user", "Weather?"), asks(("a", "weather", {})), returns(("a", "Rain"))]
    run.chat(prompt=prompt, reply=said("assistant", "It rains."), parent=b"")

    assert [(step.kind, step.output) for step in turn_of(run).steps] == [("TOOL", "Rain"), ("GENERATION", "It rains.")]


def test_structured_output_is_the_answer():
    run = Run()
    run.chat(prompt=[said("user", "Rate it")], reply=asks(("a", "final_result", {"stars": 4})))
    run.root()

    assert turn_of(run).answer == '{"stars":4}'


def test_references_thoughts_passages_and_declared_agents_are_read():
    run = Run()
    documents = {f"retrieval.documents.{number}.document.content": f"passage {number}" for number in range(11)}
    run.span("search", {"openinference.span.kind": "RETRIEVER", "input.value": "returns"} | documents)
    run.span("search", {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": '[{"content": "other"}]'})
    thinking = {"role": "assistant", "parts": [{"type": "reasoning", "content": "Look it up."}]}
    run.chat({"spanjury.reference": "A step's"}, reply=thinking)
    roster = [{"name": "billing", "description": "Refunds", "tools": ["refund"]}]
    run.root({"spanjury.reference": "30 days. " * 500, "tracely.agents": json.dumps(roster)})

    turn = turn_of(run)

    assert turn.reference == "30 days. " * 500
    assert [step.documents for step in turn.steps[:2]] == [tuple(documents.values()), ("other",)]
    assert turn.steps[2].thinking == "Look it up."
    assert [(each.name, each.description, list(each.tools)) for each in turn.agents] == [
        ("support", None, []),
        ("billing", "Refunds", ["refund"]),
    ]


def test_without_content_the_steps_are_still_known():
    turn = turn_of(finished(failing=True))

    assert not turn.captured
    assert [(step.kind, step.error) for step in turn.steps] == [("GENERATION", None), ("TOOL", "timed out")]


def test_a_trace_whose_spans_are_gone_is_an_empty_turn():
    body = request(*(run := finished()).spans)

    assert read_turns(graded(body), normalized(body).clear()) == {run.id: Turn()}


def test_order_and_repeats_of_spans_change_nothing():
    sent = list(bodies(next(each for each in STACKS if each.name == "otel-genai-openai-logs")))
    traces, spans = graded(*sent), normalized(*sent, *sent)

    assert read_turns(traces, spans.sample(fraction=1, shuffle=True, seed=1)) == turns_in(*sent)


@pytest.mark.timeout(30)
def test_a_trace_of_ten_thousand_spans_is_read():
    run = Run()
    for number in range(5_000):
        run.chat(reply=asks((str(number), "poll", {"n": number})), took=1)
        run.tool("poll", {"output.value": "later"}, took=1)
    run.root(content([said("user", "Wait")]), end_time_unix_nano=run.began + 20_000 * MS)

    assert [step.input for step in steps(turn_of(run), "TOOL")] == [f'{{"n":{number}}}' for number in range(5_000)]


async def test_no_input_raises():
    rng = random.Random(0)
    runs = [any_run(rng) for _ in range(150)]
    turns = turns_in(*(masked(request(*run.spans), Privacy()) for run in runs))
    plans = [Plan.of(CATALOGUE[name], (), ()) for name in ("quality", "step_quality")]

    outcomes = [
        await evaluate(plan, Subject((turn,)), Tools(Model(), None)) for turn in turns.values() for plan in plans
    ]

    assert len(turns) == len(runs)
    assert {each.status for each in outcomes} == {"ok", "unsupported", "skipped"}
