from dataclasses import replace

import pytest
from pydantic import ValidationError

from spanjury_core.judging.asking import NoAnswer
from spanjury_core.judging.combining import why_invalid
from spanjury_core.judging.evaluate import is_sequential
from spanjury_core.judging.plans import Plan
from spanjury_schemas.assertions import Contains
from spanjury_schemas.evaluators import Latency
from spanjury_schemas.judges import Collection
from spanjury_schemas.outcomes import Outcome
from spanjury_schemas.words import ScoreStatus
from tests.core.judging.support import TURN, Model, judge, outcome_of, says, tool

STARS = {"type": "object", "properties": {"stars": {"type": "number", "minimum": 1, "maximum": 5}}}
MEMBERS = [
    judge(enabled=False),
    judge(id="steps", level="TOOL", max_steps=1),
    judge(id="chains", level="CHAIN"),
    judge(id="stars", output="json", output_schema=STARS, score_field="stars", threshold=3),
    judge(id="notes", output="text"),
    judge(id="whole", level="CONVERSATION"),
    judge(id="ordered", mode="sequential"),
    Contains(id="met", phrases=["Monday"]),
    Contains(id="unmet", phrases=["Friday"]),
    Latency(id="latency"),
    Collection(id="inner", members=[{"evaluator": "met"}]),
]


def collection(members, **fields):
    return Collection(id="all", members=[{"evaluator": name} | each for name, each in members.items()], **fields)


async def combined(members, *turns, reply=None, checks=None, **fields):
    model = Model(reply or says("Vague.", score=0.4))
    return await outcome_of(collection(members, **fields), *turns, model=model, members=MEMBERS, checks=checks or {})


@pytest.mark.parametrize(("aggregation", "value"), [("weighted", 0.55), ("mean", 0.7), ("min", 0.4)])
async def test_scores_are_combined(aggregation, value):
    outcome = await combined({"judge": {"weight": 3}, "met": {}}, aggregation=aggregation)

    assert (outcome.value, outcome.passed) == (pytest.approx(value), value >= 0.6)
    assert [(part.name, part.passed) for part in outcome.parts] == [("judge", False), ("met", True)]
    assert outcome.passed or outcome.reason == "Vague. (judge)"


@pytest.mark.parametrize(("threshold", "passed"), [(None, False), (0.4, True)])
async def test_a_hard_member_must_pass_by_its_threshold(threshold, passed):
    outcome = await combined({"judge": {"hard": True, "threshold": threshold}, "met": {"weight": 9}})

    assert (outcome.value, outcome.passed) == (pytest.approx(0.94), passed)


@pytest.mark.parametrize(
    ("absent", "status"),
    [("judge", "judge_error"), ("gone", "skipped"), ("latency", "skipped"), ("inner", "skipped"), ("notes", "skipped")],
)
async def test_an_undecided_member_prevents_a_pass_but_not_a_hard_failure(absent, status):
    outage = NoAnswer(ScoreStatus.JUDGE_ERROR, "Down.")

    undecided = await combined({absent: {}, "met": {"weight": 99}}, reply=outage)
    failed = await combined({absent: {}, "unmet": {"hard": True}}, reply=outage)

    assert (undecided.status, undecided.passed, undecided.value) == (status, None, None)
    assert (failed.status, failed.passed, failed.value) == ("ok", False, None)


async def test_a_members_unseen_steps_prevent_a_pass():
    turn = replace(TURN, steps=(tool("a"), tool("b")))

    assert (await combined({"steps": {"threshold": 0.1}, "met": {}}, turn)).status == "skipped"
    assert (await combined({"steps": {"hard": True}, "met": {}}, turn)).passed is False


async def test_a_member_with_nothing_to_grade_is_left_out():
    assert (await combined({"chains": {}, "met": {}})).value == 1
    assert not (await combined({"chains": {}})).applies


async def test_other_scales_are_brought_to_one():
    slow = Outcome(status="ok", passed=False, value=0.9, reason="Slow.")

    outcome = await combined({"latency": {}, "stars": {}}, reply=says(stars=4), checks={"latency": slow})

    assert [part.value for part in outcome.parts] == [0, 0.75]


async def test_a_sequential_member_sees_its_own_previous_result():
    evaluator, model = collection({"met": {}, "ordered": {}}), Model()
    previous = await combined({"met": {}, "ordered": {}})

    await outcome_of(evaluator, model=model, members=MEMBERS, previous=previous)

    assert is_sequential(Plan.of(evaluator, MEMBERS, ()))
    assert "reason: Vague." in model.prompts[0].user


@pytest.mark.parametrize(
    ("member", "level", "problem"),
    [
        ("gone", "AGENT_RUN", "does not exist"),
        ("inner", "AGENT_RUN", "nested"),
        ("all", "AGENT_RUN", "nested"),
        ("whole", "AGENT_RUN", "grades a conversation"),
        ("latency", "CONVERSATION", "grades a trace"),
        ("notes", "AGENT_RUN", "no verdict"),
    ],
)
def test_an_invalid_plan_says_why(member, level, problem):
    assert problem in why_invalid(Plan.of(collection({member: {}}, level=level), MEMBERS, ()))


def test_runs_steps_and_checks_may_be_mixed():
    assert why_invalid(Plan.of(collection({"judge": {}, "steps": {}, "latency": {}}), MEMBERS, ())) is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"members": []}, "at least 1"),
        ({"members": [{"evaluator": "a"}] * 2}, "only once"),
        ({"members": [{"evaluator": "a", "weight": 0}]}, "above 0"),
        ({"members": [{"evaluator": "a"}], "level": "TOOL"}, "AGENT_RUN or CONVERSATION"),
    ],
)
def test_a_collection_that_makes_no_sense_is_refused(fields, message):
    with pytest.raises(ValidationError, match=message):
        Collection(id="all", **fields)
