import time
from contextlib import suppress

import pytest

from spanjury_sdk.cases.personal import without_personal_data
from spanjury_sdk.cases.runs import ToolCall
from spanjury_sdk.replay.options import Options
from spanjury_sdk.replay.playback import MOST_STEPS, Playback, Unserved
from tests.sdk.replay.recordings import (
    ORDER,
    QUESTION,
    asked,
    calls,
    case_of,
    doubts,
    result,
    says,
    system,
    user,
)

ONE, OTHER = "7f9c2b1e-4a3d-4e5f-8a6b-1c2d3e4f5a6b", "0b1a2c3d-9e8f-4a7b-b6c5-d4e3f2a1b0c9"
YES = says("Yes")


def playing(*steps, accept=False, **fields):
    return Playback(case_of(*steps, **fields), Options(accept_prompt_changes=accept))


def reply(playback, call):
    with suppress(Unserved):
        return playback.reply(playback.begin(call), [call]).reply.text


def returned(playback, arguments, name="refund", **defaults):
    call = ToolCall(name=name, arguments=arguments)
    with suppress(Unserved):
        return playback.result(playback.begin(call), call, defaults).result


@pytest.mark.parametrize(
    ("recorded", "now"),
    [
        ("Today is 2026-03-01T09:30:00Z.", "Today is 2027-01-04T14:02:11.52+01:00."),
        ("It is Monday, March 2, 2026 at 9:30 AM.", "It is Tuesday, January 5, 2027 at 11:02 PM."),
        ("Date: 2 Mar 2026. Today is Monday.", "Date: 15 January 2027. Today is Friday."),
        (f"Session {ONE}, user-17, cus_9fK2x1, id: 4711.", f"Session {OTHER}, user-204, cus_Zp03q, id: 9."),
        ("Use the key [masked] only.", "Use the key sk-abcdefghij only."),
        ("Be kind.\nBe brief.", "Be kind.  Be brief.\n"),
        ("__REDACTED__", "Anything"),
    ],
)
def test_a_date_an_id_or_a_mask_is_no_change_to_the_instructions(recorded, now):
    playback = playing(asked(system(recorded), user(), reply=YES))

    assert (reply(playback, asked(system(now), user())), playback.doubts) == ("Yes", [])


RULES = system("Refund up to $100 until 17:00 on Friday.")


@pytest.mark.parametrize(
    ("call", "named", "line"),
    [
        (asked(system(RULES.text.replace("100", "200")), user()), "the instructions", "+system: Refund up to $200"),
        (asked(system(RULES.text.replace("17", "18")), user()), "the instructions", "until 18:00"),
        (asked(system(RULES.text.replace("Friday", "Monday")), user()), "the instructions", "on Monday"),
        (asked(user()), "the instructions", "-system: Refund"),
        (asked(RULES, user(), model="gpt-4o"), "the model", "+model: gpt-4o"),
        (asked(RULES, user(), model="gpt-4o-mini-2025-01-01"), "the model", "-model: gpt-4o-mini-2024-07-18"),
        (asked(RULES, user(), tools=("escalate",)), "the tools on offer", "+offers: escalate"),
        (asked(RULES, user(f"Be brief: {QUESTION}")), "the wording around the input", "+user: Be brief"),
        (asked(RULES, user("Hi"), says("Hello"), user()), "the earlier turns", "+assistant: Hello"),
    ],
)
def test_a_changed_prompt_is_served_with_a_doubt_unless_that_is_accepted(call, named, line):
    recorded = asked(RULES, user(), model="gpt-4o-mini-2024-07-18", tools=(), reply=YES)
    call = call.model_copy(update={"tools": call.tools or ()})
    strict, accepting = playing(recorded), playing(recorded, accept=True)

    assert reply(strict, call) == reply(accepting, call) == "Yes"
    assert (doubts(strict), accepting.doubts) == (["prompt_changed"], [])
    assert f"a change to {named}." in strict.doubts[0].reason
    assert line in strict.doubts[0].difference


@pytest.mark.parametrize(
    ("recorded", "now", "same"),
    [
        ('{"total": 5.0, "paid": true, "note": null}', "{'paid': True, 'note': None, 'total': 5}", True),
        ("Order(id='K-1', total=Decimal('5.5'))", '{"id": "K-1", "total": "5.5"}', True),
        ('{"city": "Z\\u00fcrich", "api_key": "[masked]"}', '{"city": "Zürich", "api_key": 1234}', True),
        ('"done"', "done", True),
        ('{"total": 5}', '{"total": -5}', False),
        ('{"a": 1, "b": 2}', '{"a": 2, "b": 1}', False),
        ("Refunded", "Failed: timeout", False),
    ],
)
def test_a_tools_result_may_be_spelled_differently_but_not_be_another(recorded, now, same):
    prompt = (user(), calls("refund", ORDER))
    playback = playing(asked(*prompt, result(recorded), reply=YES), accept=True)

    assert reply(playback, asked(*prompt, result(now))) == ("Yes" if same else None)
    assert doubts(playback) == ([] if same else ["no_recording"])
    assert same or "\n+tool: " in playback.doubts[0].difference


def test_calls_in_another_order_get_their_own_replies():
    prompts = [(system(f"Check doc-{number}."), user(topic)) for number in (11, 12) for topic in ("Tone?", "Facts?")]
    both = (user(), result("one"), result("two"))
    playback = playing(*(asked(*each, reply=says(str(n))) for n, each in enumerate([*prompts, both])))

    assert [reply(playback, asked(*each)) for each in reversed(prompts)] == ["3", "2", "1", "0"]
    assert (reply(playback, asked(user(), result("two"), result("one"))), playback.doubts) == ("4", [])


def test_a_new_call_cannot_take_a_reply_that_another_has_had():
    playback = playing(asked(system(), user(), reply=YES), accept=True)

    assert reply(playback, asked(system(), user())) == "Yes"
    assert reply(playback, asked(system("Is this safe?"), user())) is None


def test_prompts_that_were_not_captured_are_served_in_order_and_once():
    playback = playing(asked(reply=says("one")), asked(reply=says("two")))

    assert [reply(playback, asked(user(text))) for text in "abc"] == ["one", "two", None]


def test_further_replies_serve_mended_code_and_leave_the_old_code_its_bug():
    further = (asked(system("Check first."), user(), reply=says("Mended")),)
    playback = playing(asked(system(), user(), reply=says("Bug")), further_replies=further)

    assert [reply(playback, asked(each, user())) for each in (system("Check first."), system())] == ["Mended", "Bug"]
    assert playback.doubts == []


def test_a_case_whose_personal_data_was_replaced_still_fits_the_codes_own_instructions():
    rules = system("Send them to help@kettles.shop or +1 415 555 2671.")
    text = "I am ada@mail.org"
    case, replaced = without_personal_data(case_of(asked(rules, user(text), reply=YES), text=text))
    playback = Playback(case, Options())

    assert len(replaced) == 3
    assert (reply(playback, asked(rules, user(case.input))), playback.doubts) == ("Yes", [])


@pytest.mark.parametrize(
    ("recorded", "now", "same"),
    [
        ({"id": "K-1", "amount": 5}, {"amount": 5.0, "id": "K-1"}, True),
        ({"id": "K-1", "reason": "none"}, {"id": "K-1"}, True),
        ("K-1", {"id": "K-1"}, True),
        ("{'id': 'K-1'}", {"id": "K-1"}, True),
        ({"id": "K-1", "password": "[masked]"}, {"id": "K-1", "password": 1234}, True),
        ({"idempotency_key": OTHER}, {"idempotency_key": OTHER[::-1].replace("-", "")}, True),
        (None, {"id": "K-1"}, True),
        ({"id": ONE}, {"id": OTHER}, False),
        ({"id": "k-1"}, {"id": "K-1"}, False),
        ({"id": "5"}, {"id": 5}, False),
        ({"all": True}, {"all": 1}, False),
        ({"day": "2026-03-01"}, {"day": "2026-03-02"}, False),
        ({"id": "K-1"}, {"id": "K-1", "reason": "broken"}, False),
    ],
)
def test_a_tool_is_matched_by_its_arguments(recorded, now, same):
    playback = playing(ToolCall(name="refund", arguments=recorded, result="Done"), text=f"Refund {ONE}")

    assert returned(playback, now, reason="none") == ("Done" if same else None)
    assert doubts(playback) == ([] if same else ["no_recording"])


def test_equal_tool_calls_get_their_results_in_order_and_then_the_last():
    steps = [ToolCall(name="refund", arguments={"id": key}, result=n) for n, key in enumerate("aba")]
    playback = playing(*steps, further_results=(ToolCall(name="refund", arguments={"id": "c"}, result=3),))

    assert [returned(playback, {"id": key}) for key in "baaac"] == [1, 0, 2, 2, 3]


def test_a_result_that_was_not_captured_is_not_made_up():
    playback = playing(ToolCall(name="refund", arguments=ORDER, result_captured=False))

    returned(playback, ORDER)

    assert playback.doubts[0].reason == "The result of refund was not captured."


def test_a_loop_is_cut_off():
    playback = playing(ToolCall(name="refund", result="Done"))

    assert [returned(playback, ORDER) for _ in range(MOST_STEPS + 1)][-2:] == ["Done", None]
    assert doubts(playback) == ["no_recording"]


@pytest.mark.parametrize("piece", ["a", "1", "a-", "[", "[masked]x", "Line 1\n"])
def test_a_long_odd_text_is_compared_quickly(piece):
    text, began = piece * (50_000 // len(piece)), time.process_time()
    playback = playing(asked(system(text), user(), result(text + "!"), reply=YES))

    assert reply(playback, asked(system(text), user(), result(text + "?"))) is None
    assert len(playback.doubts[0].difference) < 20_000
    assert time.process_time() - began < 3
