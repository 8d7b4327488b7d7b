import json
import random
from dataclasses import replace
from itertools import combinations

import pytest
from pydantic import TypeAdapter, ValidationError

from spanjury_core.judging.subjects import Step, Turn
from spanjury_core.judging.turns import ToolRequest
from spanjury_core.masking.credentials import MASK
from spanjury_infra.sandbox import Sandbox
from spanjury_schemas.configuration import AnyEvaluator
from spanjury_schemas.words import SpanKind
from tests.core.judging.support import TURN, outcome_of, tool

PERSON = {"type": "object", "properties": {"age": {"$ref": "#/$defs/age"}}, "$defs": {"age": {"minimum": 0}}}
DOUBLING = {str(number): {"allOf": [{"$ref": f"#/$defs/{number + 1}"}] * 2} for number in range(40)}


def assertion(kind, **fields):
    return TypeAdapter(AnyEvaluator).validate_python({"id": "check", "kind": kind} | fields)


def answering(answer):
    return replace(TURN, answer=answer)


def calling(*names):
    return Turn(steps=tuple(tool(name, None, None) for name in names))


@pytest.fixture
async def run_code():
    sandbox = Sandbox()
    yield sandbox.run
    await sandbox.close()


@pytest.mark.parametrize(
    ("kind", "fields", "answer", "passed", "reason"),
    [
        ("contains", {"phrases": ["STRASSE", "7"]}, "Straße 7", True, "contains `STRASSE`, `7`"),
        ("contains", {"phrases": ["a", "z"]}, "abc", False, "lacks `z`"),
        ("contains", {"phrases": ["a", "z"], "match": "any"}, "abc", True, "contains `a`"),
        ("contains", {"phrases": ["a", "z"], "match": "none"}, "abc", False, "contains `a`"),
        ("contains", {"phrases": ["A"], "case_sensitive": True}, "abc", False, "lacks `A`"),
        ("contains", {"phrases": ["order 7"], "text": "input"}, "abc", True, "request contains"),
        ("contains", {"phrases": ["a"], "match": "none"}, None, None, "no answer"),
        ("regex", {"pattern": r"(?i)a-\d+"}, "See A-12", True, "matches"),
        ("regex", {"pattern": r"\d{16}", "forbidden": True}, "1" * 16, False, "matches"),
        pytest.param("regex", {"pattern": "^(a+)+$"}, "a" * 5_000_000 + "!", False, "does not match", id="linear"),
        ("json_schema", {"json_schema": PERSON}, '{"age": 3}', True, "fits"),
        ("json_schema", {"json_schema": PERSON}, '{"age": -3}', False, "at `age`"),
        ("json_schema", {"json_schema": PERSON}, '{"age": NaN}', False, "is not JSON"),
        ("json_schema", {"json_schema": PERSON}, "```json\n{}\n```", False, "is not JSON"),
        ("json_schema", {"json_schema": PERSON, "allow_code_fence": True}, "```json\n{}\n```", True, "fits"),
        pytest.param(
            "json_schema", {"json_schema": {"pattern": "^(a+)+$"}}, f'"{"a" * 100_000}!"', False, "fit", id="pattern"
        ),
        pytest.param("json_schema", {"json_schema": PERSON}, "[" * 1000 + "]" * 1000, False, "fit", id="deep"),
    ],
)
async def test_a_text_is_checked(kind, fields, answer, passed, reason):
    evaluator = assertion(kind, **fields)

    outcome = await outcome_of(evaluator, answering(answer))

    assert (outcome.passed, evaluator.blocks) == (passed, True)
    assert reason in outcome.reason


async def test_a_conversation_is_checked_only_if_all_of_it_is_there():
    evaluator, turns = assertion("contains", phrases=["a", "b"], level="CONVERSATION"), map(answering, "ab")

    assert (await outcome_of(evaluator, *turns)).passed
    assert (await outcome_of(evaluator, answering("ab"), omitted=1)).status == "unsupported"
    assert (await outcome_of(evaluator, answering("ab"), Turn())).status == "unsupported"


async def test_steps_are_checked_each_but_for_a_model_call_that_only_asks_for_tools():
    asking = Step(SpanKind.GENERATION, "chat", "Hi", requests=(ToolRequest("a", "{}"),))
    turn = replace(TURN, steps=(asking, tool("a", result="fine"), tool("b", result="a secret")))

    outcome = await outcome_of(assertion("regex", pattern="secret", forbidden=True, level="SPAN"), turn)

    assert (outcome.passed, outcome.span_id, len(outcome.parts)) == (False, "b", 2)


@pytest.mark.parametrize(
    ("fields", "calls", "passed", "reason"),
    [
        ({"expected": {"to": {"city": "Oslo"}}}, [{"to": {"city": "Oslo", "zip": 1}, "x": 1}], True, "as expected"),
        ({"expected": {"to": {"city": "Oslo"}}}, [{"to": {}}], False, "`to.city` is missing"),
        ({"expected": {"n": 1}}, [{"n": 1.0}, {"n": True}], False, "`n` is true, not 1"),
        ({"expected": {"n": [1]}}, [{"n": [1, 2]}], False, "is [1,2], not [1]"),
        ({"expected": {"n": 1}, "calls": "any"}, [{"n": 2}, None, {"n": 1}], True, "as expected"),
        ({"expected": {"n": 1}}, [{"n": 1}, None], None, "not captured"),
        ({"expected": {"key": "k"}}, [{"key": MASK}], None, "masked"),
        ({"json_schema": PERSON}, [{"age": -1}], False, "at `age`"),
        ({"json_schema": PERSON}, ["Oslo"], False, "not a JSON object"),
        ({"json_schema": PERSON, "required": True}, [], False, "was not called"),
    ],
)
async def test_a_tools_arguments_are_checked(fields, calls, passed, reason):
    steps = (tool("other", "{}"), *(tool("ship", each and json.dumps(each)) for each in calls))

    outcome = await outcome_of(assertion("tool_arguments", tool="ship", **fields), replace(TURN, steps=steps))

    assert (outcome.passed, outcome.applies) == (passed, True)
    assert reason in outcome.reason


async def test_requests_stand_in_for_a_tool_that_runs_elsewhere():
    evaluator = assertion("tool_arguments", tool="ship", expected={"n": 1})
    asking = Step(SpanKind.GENERATION, "chat", requests=(ToolRequest("ship", '{"n": 2}'),))

    assert (await outcome_of(evaluator, replace(TURN, steps=(asking,)))).passed is False
    assert not (await outcome_of(evaluator)).applies


@pytest.mark.parametrize(
    ("metric", "called", "expected", "value"),
    [
        *(("tool_trajectory", "cab", "abc", 2 / 3), ("tool_f1", "aabx", "abcd", 4 / 7)),
        *(("tool_correctness", "xa", "ab", 0.5), ("strict", "ab", "ab", 1), ("strict", "ba", "ab", 0)),
        *(("unordered", "ba", "ab", 1), ("unordered", "aab", "ab", 0), ("subset", "a", "ab", 1)),
        *(("subset", "a", "", 0), ("superset", "xba", "ab", 1), ("superset", "a", "aa", 0)),
    ],
)
async def test_tools_are_measured_with_no_need_of_content(metric, called, expected, value):
    evaluator = assertion("trajectory", metric=metric, expected=list(expected), threshold=0.6)

    outcome = await outcome_of(evaluator, calling(*called))

    assert (outcome.value, outcome.passed) == (pytest.approx(value), value >= 0.6)


async def test_a_trace_that_shows_nothing_does_not_pass_for_calling_no_tool():
    assert (await outcome_of(assertion("trajectory", metric="strict"), Turn())).status == "unsupported"


async def test_the_common_subsequence_is_the_longest():
    rng = random.Random(0)
    for _ in range(60):
        called, expected = (rng.choices("abc", k=rng.randint(1, 6)) for _ in range(2))
        longest = max(n for n in range(7) if {*combinations(called, n)} & {*combinations(expected, n)})

        outcome = await outcome_of(assertion("trajectory", expected=expected), calling(*called))

        assert outcome.value == longest / len(expected)


@pytest.mark.parametrize(
    ("fields", "answer", "value"),
    [
        ({"metric": "response_match", "expected": ["MONDAY", "Friday"]}, "On Monday", 0.5),
        ({"expected": ["a", "z"], "has_citations": True, "slide_count": 2}, "1. a [3]\n2. b", 2 / 3),
        ({"has_citations": True}, "As shown (Smith, 2020).", 1),
        ({"has_citations": True}, "It costs (about) 2020.", 0),
        ({"slide_count": 2}, "## Slide 1\n1. a\n2. b\n3. c\n## Slide 2", 1),
        ({"metric": "contextual_precision", "expected": ["a", "z"]}, "", 0.25),
        ({"metric": "contextual_recall", "expected": ["a", "z"]}, "", 0.5),
    ],
)
async def test_answers_and_passages_are_measured(fields, answer, value):
    turn = Turn("Hi", answer, (Step(SpanKind.RETRIEVER, "search", output="abcd", documents=tuple("abcd")),))

    outcome = await outcome_of(assertion("trajectory", **{"metric": "constraint_compliance"} | fields), turn)

    assert outcome.value == pytest.approx(value)


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        ("contains", {"phrases": []}, "at least 1"),
        ("regex", {"pattern": "(?=a)"}, "look-around"),
        ("json_schema", {"json_schema": {"pattern": r"(a)\1"}}, "not a usable JSON Schema"),
        ("json_schema", {"json_schema": {"$ref": "#/nowhere"}}, "not a usable JSON Schema"),
        ("json_schema", {"json_schema": {"items": {"$ref": "#"}}}, "refers back"),
        ("json_schema", {"json_schema": {"$defs": DOUBLING | {"40": {}}}}, "too large"),
        ("json_schema", {"json_schema": {"items": {"$dynamicRef": "#a"}}}, "may not have"),
        ("json_schema", {"json_schema": {"title": "x" * 30_000}}, "longer than"),
        ("tool_arguments", {"tool": "a"}, "set json_schema or expected"),
        ("trajectory", {}, "needs something"),
        ("trajectory", {"expected": ["a"], "level": "TOOL"}, "AGENT_RUN or CONVERSATION"),
        ("trajectory", {"expected": ["a"], "slide_count": 3}, "are for the metric"),
    ],
)
def test_an_assertion_that_makes_no_sense_is_refused(kind, fields, message):
    with pytest.raises(ValidationError, match=message):
        assertion(kind, **fields)


@pytest.mark.parametrize("keyword", ["$ref", "$schema"])
def test_a_schema_is_never_fetched(tmp_path, keyword):
    (file := tmp_path / "schema.json").write_text('{"type": "object"}')

    with pytest.raises(ValidationError, match="not a usable JSON Schema"):
        assertion("json_schema", json_schema={keyword: file.as_uri()})


@pytest.mark.parametrize(
    ("returned", "status", "passed", "value"),
    [
        ("subject['tool_calls'][0]['arguments']['id'] == 7", "ok", True, 1),
        ("0.5", "ok", False, 0.5),
        ("1", "ok", True, 1),
        ("{'passed': True, 'score': 0.1}", "ok", True, 0.1),
        *((each, "unparseable", None, None) for each in ("None", "7", "'yes'", "{'passed': 1}", "{'pass': True}")),
        ("subject['nothing']", "judge_error", None, None),
    ],
)
async def test_what_code_returns_is_its_grade(run_code, returned, status, passed, value):
    outcome = await outcome_of(
        assertion("code", source=f"def evaluate(subject):\n  return {returned}"), run_code=run_code
    )

    assert (outcome.status, outcome.passed, outcome.value) == (status, passed, value)
    assert status != "judge_error" or "line 2: KeyError" in outcome.reason


@pytest.mark.parametrize(
    ("level", "read", "text"),
    [
        ("AGENT_RUN", "['output']", TURN.answer),
        ("TOOL", "['output']", "shipped on Monday"),
        ("CONVERSATION", "['turns'][0]['input']", TURN.request),
    ],
)
async def test_code_is_given_the_subject_of_its_level(run_code, level, read, text):
    source = f"def evaluate(subject):\n  return {{'passed': False, 'label': 'seen', 'reason': subject{read}}}"

    outcome = await outcome_of(assertion("code", source=source, level=level), run_code=run_code)

    assert (outcome.label, outcome.reason) == ("seen", text)


async def test_deep_arguments_do_not_break_the_sandbox(run_code):
    turn = replace(TURN, steps=(tool(arguments="[" * 1000 + "]" * 1000),))

    outcome = await outcome_of(assertion("code", source="def evaluate(subject): return True"), turn, run_code=run_code)

    assert outcome.passed
