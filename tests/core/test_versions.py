import json

import pytest

from tests.support.grading import trace_of
from tests.support.spans import Run, said

PROMPT = "You help the customers of a shop. Refund up to 100 euros."


def version(prompt=PROMPT, tools=("find", "refund"), model="gpt-4o", history=1, **attributes):
    run = Run()
    attributes["gen_ai.tool.definitions"] = json.dumps([{"type": "function", "name": name} for name in tools])
    run.chat(attributes, model=model, prompt=[said("system", prompt), *[said("user", "Hello " * 50)] * history])
    run.root()
    return trace_of(run)["agent_version"]


@pytest.mark.parametrize(
    ("one", "another"),
    [
        ("Today is 2027-01-02.", "Today is 2027-11-30."),
        ("It is 2027-01-02T14:03:22.120Z.", "It is 2027-01-03T09:00:00+01:00."),
        ("Today is Saturday, January 2, 2027.", "Today is Wednesday, March 31st, 2027."),
        ("Date: 2 Jan 2027, 9:05 AM", "Date: 14 Feb 2027, 11:45 PM"),
        ("Date: 01/02/2027", "Date: 12/31/2027"),
        ("Session 3f2b8c1e-9d4a-4b7e-8c21-0a1b2c3d4e5f.", "Session a1b2c3d4-0000-4fff-8aaa-ffffffffffff."),
        ("The user is user-4821.", "The user is user-77."),
        ("Customer cus_N4x9Qz7LmP2.", "Customer cus_Zk81aB3cD55."),
        ("Sat Jan 02 2027", "Mon Feb 15 2027"),
        ("Sat, 02 Jan 2027 14:00:00 GMT", "Mon, 15 Feb 2027 09:10:11 GMT"),
        ("02-Jan-2027", "15-Feb-2027"),
        ("Hoy es 2 de enero de 2027.", "Hoy es 15 de febrero de 2027."),
        ("userId: 42", "userId: 7"),
        ("cus_NffrFeUfNVxHib", "cus_AbcDefGhiJklMn"),
        ("user_id: 42", "user_id: 1337"),
        ("Order A-1042, ticket #9.", "Order B-77, ticket #1204."),
        ("Request 9f8e7d6c.", "Request a1b2c3d4."),
        ("Mail a@example.com.", "Mail b.c@example.org."),
    ],
)
def test_a_date_or_an_id_makes_no_new_version(one, another):
    assert version(f"{PROMPT} {one}") == version(f"{PROMPT} {another}")


def test_the_length_of_the_history_and_the_order_of_tools_make_no_new_version():
    assert version() == version(history=30) == version(tools=("refund", "find"))


def test_each_real_change_makes_a_new_version():
    versions = [
        version(),
        version(PROMPT.replace("100", "200")),
        version(PROMPT + " Be brief."),
        version(PROMPT + " Be brief. ", history=30, tools=("find",)),
        *(version(f"Use search_v{number}.") for number in (1, 2)),
        *(version(f"Refund up to {number}000000.") for number in (1, 5)),
        version(model="gpt-4o-mini"),
        version(**{"gen_ai.request.temperature": 0.7}),
    ]

    assert len(set(versions)) == len(versions)


def test_a_templates_identity_wins_over_its_text():
    def templated(text, number):
        return version(text, **{"gen_ai.prompt.name": "support", "gen_ai.prompt.version": number})

    assert templated("You talk to a baker.", 3) == templated("You talk to a pilot.", 3)
    assert templated(PROMPT, 3) != templated(PROMPT, 4)
