import json
import re
from ipaddress import ip_address
from uuid import UUID

import pytest

from spanjury_sdk.cases.bundle import Source
from spanjury_sdk.cases.checking import check_recording
from spanjury_sdk.cases.files import text_of
from spanjury_sdk.cases.personal import without_personal_data
from spanjury_sdk.cases.stand_ins import bare, iban_remainder, luhn_remainder
from tests.sdk.cases.support import case_of, dialogue

USER = "3f2b8c1e-9a4d-4e6f-8b21-7c5d0e9f1a34"
RECORD = {
    "customerName": "Zoë Testperson",
    "note": "Write to\nMailbox.Owner@mail.test",
    "phone": 14155550134,
    "address": {"line1": "12 Sample Street", "city": "Sampleton", "country": "France"},
    "user": USER,
    "total": 4155,
}
QUESTION = "I am Mailbox.Owner@mail.test, +1 (415) 555-0134, badge EMP-20417."


def cleaned(text, **options):
    return without_personal_data(case_of(input=text), **options)[0].input


@pytest.mark.parametrize("spell", [json.dumps, repr])
def test_one_value_gets_one_stand_in_everywhere(spell):
    arguments = {"email": "mailbox.owner@mail.test", "number": "14155550134"}
    case = case_of(
        {"kind": "calls_tool", "tool": "look_up", "arguments": arguments},
        {"kind": "answers", "contains": ["Zoë"]},
        title="No order for Mailbox.Owner@mail.test",
        source=Source(trace_id="t", user_id=USER),
        input=QUESTION,
        recording=dialogue(QUESTION, arguments, RECORD, spell(RECORD), "Hello Zoë, of Sampleton."),
    )

    clean, replacements = without_personal_data(case, patterns=[r"EMP-\d+"])

    assert not re.search(r"(?i)mailbox|mail\.test|Zoë|Zo\\u|Testperson|555.?0134|Sample|3f2b8c1e|20417", text_of(clean))
    (call,), last = clean.recording.tool_calls, clean.recording.model_calls[-1]
    # What the code would work out from the new input and the new result is what is recorded.
    email, phone = re.match(r"I am (\S+@\S+), (\+1 \(415\) \d{3}-\d{4}), badge EMP-\d{5}\.", clean.input).groups()
    assert call.arguments == {"email": email.lower(), "number": bare(phone)}
    assert last.messages[-1].text == spell(call.result) and last.messages[1].text == clean.input
    assert (call.result["phone"], call.result["total"], call.result["address"]["country"]) == (
        int(bare(phone)),
        4155,
        "France",
    )
    assert UUID(call.result["user"]).version == 4 and clean.source.user_id == call.result["user"]
    assert check_recording(clean).status == "pass"
    assert {each.kind for each in replacements} == {"email", "phone", "name", "address", "identifier", "pattern"}
    assert (
        without_personal_data(case.model_copy(update={"assertions": ()}), [r"EMP-\d+"])[0].recording == clean.recording
    )


def test_stand_ins_pass_the_checks_that_the_values_did():
    given = [
        "4242 4242 4242 4242",
        "378282246310005",
        "BE68 5390 0754 7034",
        "GB82WEST12345698765432",
        "203.0.113.9",
        "2001:db8:5::8a2e",
    ]
    card, other_card, iban, other_iban, four, six = made = cleaned(" then ".join(given) + ".")[:-1].split(" then ")

    assert not {*given} & {*made} and list(map(len, made[:4])) == list(map(len, given[:4]))
    assert [
        luhn_remainder(bare(card)),
        luhn_remainder(other_card),
        iban_remainder(bare(iban)),
        iban_remainder(other_iban),
    ] == [0, 0, 1, 1]
    assert (ip_address(four).version, ip_address(six).version) == (4, 6)


@pytest.mark.parametrize(
    "text",
    [
        "020 7946 0958",
        "01.99.00.12.34",
        "415.555.0134",
        "电话+8613800138000谢谢",
        "see {'last_name': 'Testperson'}",
        "total=4 customer_name='Testperson'",
    ],
)
def test_other_spellings_are_found_and_keep_their_shape(text):
    assert cleaned(text) != text and re.sub(r"\w", "x", cleaned(text)) == re.sub(r"\w", "x", text)


def test_what_only_looks_personal_stays():
    text = (
        "Order K-104, 2024-01-05 10:30:15, 01.02.2024 10:30, 1700000000000, 4242424242424241, 127.0.0.1, v1.2.3.4.5, "
        'std::vector, 1,234,567.89, {"name": "get_order"}, {"name": "report.pdf"}, ' + USER
    )

    assert cleaned(text) == text


def test_a_value_in_the_instructions_is_pointed_out_and_can_be_kept():
    case = case_of(recording=dialogue("?", {}, {"name": "Will"}, "", "Will will.", "You will name help@shop.test."))

    clean, replacements = without_personal_data(case)
    assert {each.original: each.in_instructions for each in replacements} == {"help@shop.test": True, "Will": False}
    assert clean.recording.answer.endswith(" will.") and "Will" not in clean.recording.answer
    kept, _ = without_personal_data(case, keep=["help@shop.test"])
    assert kept.recording.model_calls[0] == case.recording.model_calls[0]
    with pytest.raises(ValueError, match="no regular expression"):
        without_personal_data(case, ["("])
