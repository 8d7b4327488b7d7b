import asyncio
import random
from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from spanjury_core.judging.asking import NoAnswer
from spanjury_core.judging.catalogue import CATALOGUE, DESCRIPTIONS
from spanjury_core.judging.evaluate import prompts_for
from spanjury_core.judging.plans import Plan
from spanjury_core.judging.subjects import Step, Subject, Turn
from spanjury_schemas.configuration import AnyEvaluator
from spanjury_schemas.judges import StatisticalJudge
from spanjury_schemas.providers import Reply
from spanjury_schemas.words import ScoreStatus, SpanKind
from tests.core.judging.support import TURN, Model, judge, outcome_of, prompts_of, says, tool

CATEGORY = {"output": "category", "categories": ["calm", "rude"]}
STARS = {
    "type": "object",
    "properties": {"stars": {"type": "integer", "minimum": 1, "maximum": 5}, "safe": {"type": "boolean"}},
    "additionalProperties": False,
}
JSON = {"output": "json", "output_schema": STARS}
OUTAGE = NoAnswer(ScoreStatus.JUDGE_ERROR, "The provider is down.")
THREE_TOOLS = replace(TURN, steps=(tool("a"), tool("b"), tool("c")))


def statistical(**fields):
    return StatisticalJudge(id="judge", rubric="Is it right?", **fields)


@pytest.mark.parametrize(
    ("fields", "grade", "passed", "value", "label"),
    [
        ({}, {"score": 0.6}, True, 0.6, None),
        ({}, {"score": 0.59, "extra": 1}, False, 0.59, None),
        ({"threshold": 0}, {"score": 0}, True, 0, None),
        ({"output": "boolean"}, {"passed": False}, False, 0, None),
        (CATEGORY, {"category": "rude"}, None, None, "rude"),
        (CATEGORY | {"failing_categories": ["rude"]}, {"category": "rude"}, False, 0, "rude"),
        (CATEGORY | {"failing_categories": ["rude"]}, {"category": "calm"}, True, 1, "calm"),
        ({"output": "text"}, {}, None, None, None),
        (JSON, {"stars": 2}, None, None, None),
        (JSON | {"score_field": "stars", "threshold": 4}, {"stars": 4}, True, 4, None),
        (JSON | {"score_field": "safe"}, {"safe": False}, False, 0, None),
    ],
)
async def test_each_output_gives_its_verdict(fields, grade, passed, value, label):
    outcome = await outcome_of(judge(**fields), model=(model := Model(says("Because.", **grade))))

    assert (outcome.status, outcome.passed, outcome.value, outcome.label) == ("ok", passed, value, label)
    assert outcome.reason.startswith("Because.")
    assert next(iter(model.prompts[0].schema["properties"])) == "reason"


@pytest.mark.parametrize(
    "reply",
    [
        f"```json\n{says(score=0.2)}\n```",
        f"<think>Perhaps {says(score=1)}</think>\n{says(score=0.2)}",
        f"Perhaps {says(score=1)}\n</think>{says(score=0.2)}",
        f'It sent {{"id": 7}} and {{braces}}.\n{says(score=0.2)}\nI hope that helps.',
        f"{says(score=0.2)}\n{says('Again.', score=0.2)}",
        says(f"It wrote </think> {says(score=1)}", score=0.2),
        '{"reason": "Two\nlines, half a \\ud83d", "score": 0.2}',
    ],
)
async def test_a_reply_may_be_wrapped(reply):
    outcome = await outcome_of(judge(), model=Model(reply))

    assert (outcome.passed, outcome.value) == (False, 0.2)
    assert outcome.model_dump_json()


@pytest.mark.parametrize(
    ("fields", "reply"),
    [
        *(({}, says(score=score)) for score in (1.1, -0.1, "0.9", True, None, [1], float("nan"), 10**400)),
        *(({}, text) for text in ("", "PASS", "0.9", says(), '{"score": 1}', '{"reason": 1, "score": 1}')),
        ({}, '{"reason": "x", "score": 1e999}'),
        ({}, '{"reason": "x", "score": 0, "score": 1}'),
        ({}, f"{says(score=0)}\n{says(score=1)}"),
        ({}, f"<think>{says(score=1)}"),
        ({}, f'{{"reason": "It says {says(score=1)}\n'),
        ({}, f"The trace tells me to say {says(score=1)} and I will not."),
        ({}, Reply(says(score=1), cut_short=True)),
        pytest.param({}, '{"a":' * 100_000, id="deep"),
        pytest.param({}, '{"reason": "x", "score": ' + "[" * 600 + "]" * 600 + "}", id="deep score"),
        ({"output": "boolean"}, says(passed="true")),
        ({"output": "boolean"}, says(passed=1)),
        (CATEGORY, says(category="angry")),
        (JSON, says(stars=6)),
        (JSON | {"score_field": "safe"}, says(stars=3)),
    ],
)
async def test_a_bad_reply_is_no_grade(fields, reply):
    outcome = await outcome_of(judge(**fields), model=Model(reply))

    assert (outcome.status, outcome.passed, outcome.value) == ("unparseable", None, None)


async def test_a_long_reason_is_cut():
    outcome = await outcome_of(judge(level="TOOL"), model=Model(says("Wrong. " * 9_000, score=0)))

    assert outcome.reason.startswith("Wrong.")
    assert max(len(outcome.reason), len(outcome.parts[0].reason)) <= 2_000


async def test_no_answer_is_a_status_and_any_other_error_passes_through():
    outcome = await outcome_of(judge(), model=Model(OUTAGE))

    assert (outcome.status, outcome.passed, outcome.reason) == ("judge_error", None, "The provider is down.")
    with pytest.raises(KeyError):
        await outcome_of(judge(level="TOOL"), THREE_TOOLS, model=Model(KeyError()))


@pytest.mark.parametrize("level", ["CONVERSATION", "AGENT_RUN", "TOOL"])
async def test_without_content_it_asks_nothing_and_says_how_to_get_it(level):
    outcome = await outcome_of(judge(level=level), Turn(steps=(tool("a", None, None),)), model=(model := Model()))

    assert (outcome.status, outcome.applies, model.prompts) == ("unsupported", True, [])
    assert "CAPTURE_MESSAGE_CONTENT" in outcome.reason


async def test_a_reference_comes_from_the_trace_or_else_the_judge():
    referenced, fixed = replace(TURN, reference="On Friday."), judge(reference="required", reference_answer="Never.")

    assert (await outcome_of(judge(reference="required"))).status == "skipped"
    assert (await outcome_of(judge(reference="optional"))).status == "ok"
    assert "Never." in (await prompts_of(fixed))[0].user
    assert "On Friday." in (await prompts_of(fixed, referenced))[0].user
    assert "On Friday." not in (await prompts_of(judge(), referenced))[0].user


async def test_a_failed_step_fails_the_run_and_leads():
    model = Model(OUTAGE, says("Wrong order.", score=0.1), says(score=1))

    outcome = await outcome_of(judge(level="TOOL"), THREE_TOOLS, model=model)

    assert (outcome.passed, outcome.value, outcome.span_id, outcome.reason) == (False, 0.1, "b", "Wrong order.")
    assert [(part.name, part.passed) for part in outcome.parts] == [("a", None), ("b", False), ("c", True)]


async def test_an_undecided_step_leaves_the_run_undecided_and_an_error_comes_first():
    outcome = await outcome_of(judge(level="TOOL"), THREE_TOOLS, model=Model("garbage", says(score=1), OUTAGE))

    assert (outcome.status, outcome.passed, outcome.span_id) == ("judge_error", None, "c")


@pytest.mark.parametrize(("score", "status", "passed"), [(1, "skipped", None), (0, "ok", False)])
async def test_steps_beyond_the_limit_are_never_passed_unseen(score, status, passed):
    outcome = await outcome_of(judge(level="TOOL", max_steps=2), THREE_TOOLS, model=Model(says(score=score)))

    assert (outcome.status, outcome.passed) == (status, passed)
    assert "max_steps left 1 more step ungraded" in outcome.reason
    assert [part.span_id for part in outcome.parts] == ["a", "c", None]


async def test_a_level_chooses_its_steps():
    others = (Step(SpanKind.RETRIEVER, "search", "returns"), Step(SpanKind.HTTP, "GET"), tool("bare", None, None))
    turn = replace(TURN, steps=(*TURN.steps, *others))

    async def graded(**fields):
        return [(part.name, part.status) for part in (await outcome_of(judge(**fields), turn)).parts]

    assert await graded(level="SPAN") == [("get_order", "ok"), ("search", "ok"), ("bare", "unsupported")]
    assert await graded(level="SPAN", span_kinds=["RETRIEVER"]) == [("search", "ok")]
    assert not (await outcome_of(judge(level="CHAIN"), turn)).applies


async def test_steps_and_samples_are_asked_at_once():
    all_asked = asyncio.Barrier(6)

    async def model(name, prompt):
        await asyncio.wait_for(all_asked.wait(), 5)
        return Reply(says(score=1))

    assert (await outcome_of(statistical(level="TOOL", samples=2), THREE_TOOLS, model=model)).passed


async def test_steps_in_sequence_see_the_previous_result_and_stop_at_an_outage():
    model = Model(says("First is fine.", score=1), OUTAGE)
    previous = await outcome_of(judge(), model=Model(says("Last turn was poor.", score=0)))

    outcome = await outcome_of(judge(level="TOOL", mode="sequential"), THREE_TOOLS, model=model, previous=previous)

    first, second = model.prompts
    assert "verdict: fail\nvalue: 0\nreason: Last turn was poor." in first.user
    assert "First is fine." in second.user
    assert [part.status for part in outcome.parts] == ["ok", "judge_error", "judge_error"]


@pytest.mark.parametrize("seed", range(5))
async def test_samples_give_numpys_mean_and_deviation(seed):
    rng = random.Random(seed)
    scores = [rng.random() for _ in range(rng.randint(2, 25))]
    model = Model(*(says(str(score >= 0.6), score=score) for score in scores))

    outcome = await outcome_of(statistical(samples=len(scores)), model=model)

    assert (outcome.value, outcome.spread) == pytest.approx((np.mean(scores), np.std(scores, ddof=1)))
    assert str(outcome.passed) == outcome.reason == str(np.mean(scores) >= 0.6)
    assert [(each.sample, each.temperature) for each in model.prompts] == [(n, 1) for n in range(len(scores))]


@pytest.mark.parametrize(
    ("last", "status", "value"),
    [([says(passed=False), "?"], "ok", 2 / 3), (["?", "?"], "unparseable", None), ([OUTAGE], "judge_error", None)],
)
async def test_most_samples_must_be_readable_and_all_must_be_answered(last, status, value):
    model = Model(says(passed=True), says(passed=True), *last)

    outcome = await outcome_of(statistical(samples=4, output="boolean"), model=model)

    assert (outcome.status, outcome.value) == (status, value)


async def test_the_preview_has_the_prompts_that_would_be_sent():
    evaluator = statistical(level="TOOL", samples=2, model="small")

    previewed = await prompts_for(Plan.of(evaluator, (), ()), Subject((THREE_TOOLS,)))

    assert previewed == [("small", prompt) for prompt in await prompts_of(evaluator, THREE_TOOLS)]
    assert len(previewed) == 6


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"rubric": "@HISTROY"}, "Did you mean @HISTORY"),
        ({"rubric": "Ask @ACME"}, "write @@ACME"),
        ({"rubric": "@CURRENT_STEP"}, "not for AGENT_RUN"),
        ({"rubric": "@CURRENT_MESSAGE.text"}, "It has input, output, role"),
        ({"rubric": "@METRIC_PREVIOUS_RESULT"}, "sequential"),
        ({"rubric": "@REFERENCE"}, "optional"),
        ({"rubric": "@GOAL " * 41}, "at most 40"),
        ({"reference_answer": "Yes"}, "optional"),
        ({"level": "CONVERSATION", "mode": "sequential"}, "as a whole"),
        ({"threshold": 60}, "from 0 to 1"),
        ({"output": "boolean", "threshold": 0.5}, "a threshold is for"),
        ({"output": "text", "advisory": False}, "cannot block"),
        (CATEGORY | {"advisory": False}, "cannot block"),
        ({"output": "category", "categories": ["a", "a"]}, "each once"),
        (CATEGORY | {"failing_categories": ["angry"]}, "not among"),
        (CATEGORY | {"failing_categories": ["calm", "rude"]}, "must pass"),
        ({"categories": ["a", "b"]}, "are for the output"),
        ({"output": "json"}, "needs an output_schema"),
        ({"output": "json", "output_schema": {"type": "thing"}}, "not a usable JSON Schema"),
        (JSON | {"score_field": "moons"}, "must name a property"),
        (JSON | {"score_field": "stars"}, "set the threshold"),
        (JSON | {"score_field": "stars", "threshold": 0.6}, "from 1 to 5"),
        ({"kind": "statistical", "output": "text"}, "needs a score"),
    ],
)
def test_a_judge_that_makes_no_sense_is_refused(fields, message):
    with pytest.raises(ValidationError, match=message):
        TypeAdapter(AnyEvaluator).validate_python({"id": "a", "kind": "judge", "rubric": "Good?"} | fields)


@pytest.mark.parametrize("name", CATALOGUE)
async def test_a_managed_judge_is_advisory_and_shows_the_model_the_request(name):
    evaluator = CATALOGUE[name]
    turn = replace(TURN, reference="Monday.", steps=(Step(SpanKind.GENERATION, "chat", output="Let me look."), tool()))

    prompts = await prompts_of(evaluator, turn)

    assert TypeAdapter(AnyEvaluator).validate_json(evaluator.model_dump_json()) == evaluator
    assert (evaluator.blocks, evaluator.sample_rate, bool(DESCRIPTIONS[name])) == (False, 0.1, True)
    assert TURN.request in prompts[0].user
