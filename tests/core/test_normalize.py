import json

import pytest

from spanjury_core.otlp.attributes import typed
from tests.support.grading import normalized, trace_of
from tests.support.spans import Run, finished, request, said


def only_span(span, **options):
    return normalized(request(span), **options).row(0, named=True)


def test_attributes_read_back_with_their_types():
    sent = {"text": "é🙂", "empty": "", "int": -(2**63), "float": 0.1, "bool": False, "none": None}
    sent |= {"list": [1, "a", [True]], "map": {"a": {"b": 1.5}}}

    row = only_span(Run().span("step", sent | {"bytes": b"\xff"}))

    assert typed(row["attributes"], row["attribute_types"]) == sent | {"bytes": "/w=="}


def test_text_cut_inside_a_character_is_kept():
    body = request(Run().tool("lookup", {"note": "ab🙂"}, error="no🙂")).replace("🙂".encode(), b"!!\xf0\x9f")

    row = normalized(body).row(0, named=True)

    assert row["error_message"] == "no!!\ufffd"
    assert typed(row["attributes"], row["attribute_types"])["note"] == "ab!!\ufffd"


@pytest.mark.parametrize(
    ("sent", "env"),
    [
        ("production", "prod"),
        ("prod-eu", "prod"),
        ("Staging", "staging"),
        ("pre-prod", "staging"),
        ("test", "ci"),
        ("development", "dev"),
        ("dev2", "dev"),
        ("latest-devices", "prod"),
    ],
)
def test_environments_are_read_in_their_usual_spellings(sent, env):
    assert trace_of(finished(), {"deployment.environment.name": sent})["env"] == env


def test_the_keys_environment_wins_and_the_default_is_prod():
    assert trace_of(finished(), {"deployment.environment": "dev"}, key_env="ci")["env"] == "ci"
    assert trace_of(finished())["env"] == "prod"


@pytest.mark.parametrize(("sent", "read"), [("120", 120), (120.0, 120), ("many", None), (-1, None), (2**62, None)])
def test_token_counts_are_numbers_or_unknown(sent, read):
    assert only_span(Run().chat(tokens=(sent, 1)))["input_tokens"] == read


def test_cached_tokens_that_were_counted_apart_are_added_to_the_input():
    row = only_span(Run().chat({"gen_ai.usage.cache_read.input_tokens": 4000}, tokens=(12, 5)))

    assert (row["input_tokens"], row["cache_read_tokens"]) == (4012, 4000)


def test_the_question_is_the_last_thing_that_the_user_said():
    lookalike = {"role": "assistant", "parts": [{"type": "tool_call", "arguments": said("user", "not this")}]}
    prompt = [said("user", "first"), said("assistant", "hm"), said("user", 'say {"role": "user"}'), lookalike]

    row = only_span(Run().chat(prompt=[*prompt, said("user", results=["call-1"])]))

    assert (row["user_text"], row["answered_calls"]) == ('say {"role": "user"}', ["call-1"])


def test_messages_may_be_structured_values():
    assert only_span(Run().chat({"gen_ai.input.messages": [said("user", "hello")]}))["user_text"] == "hello"


@pytest.mark.parametrize("odd", [[1, None], [{"parts": 3}], [{"role": "user", "parts": [{"type": "text"}, 7]}]])
def test_messages_of_the_wrong_shape_give_no_text(odd):
    row = only_span(Run().chat(dict.fromkeys(["gen_ai.input.messages", "gen_ai.output.messages"], json.dumps(odd))))

    assert (row["user_text"], row["answer_text"], row["input_tokens"]) == (None, None, 100)


def test_an_exception_with_no_status_is_an_error_unless_the_span_went_on_to_a_result():
    unhandled = Run().tool("lookup", raises="TimeoutError")
    handled = Run().tool("lookup", {"gen_ai.tool.call.result": "found"}, raises="TimeoutError")

    assert (only_span(unhandled)["failed"], only_span(handled)["failed"]) == (True, False)
