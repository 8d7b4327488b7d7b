import json

import pytest

from spanjury_core.reading import messages
from tests.support.grading import trace_of
from tests.support.spans import Run, pairs

PNG = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "AAAA"}
PHOTO = {"type": "uri", "modality": "image", "mime_type": None, "uri": "https://example.com/a.png"}
CALL = {"type": "tool_call", "id": "1", "name": "find", "arguments": {"q": 1}}
RESULT = {"type": "tool_call_response", "id": "1", "response": "found"}


@pytest.mark.parametrize(
    ("block", "part"),
    [
        ({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}, PNG),
        ({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}, PNG),
        ({"inline_data": {"mime_type": "image/png", "data": "AAAA"}}, PNG),
        ({"type": "file", "mediaType": "image/png", "data": "AAAA"}, PNG),
        ({"type": "input_image", "image_url": "https://example.com/a.png"}, PHOTO),
        ({"type": "image", "image": {"image": {"url": "https://example.com/a.png"}}}, PHOTO),
        (PHOTO, PHOTO),
        ({"type": "tool_use", "id": "1", "name": "find", "input": {"q": 1}}, CALL),
        ({"type": "tool-call", "toolCallId": "1", "toolName": "find", "input": {"q": 1}}, CALL),
        ({"functionCall": {"id": "1", "name": "find", "args": {"q": 1}}}, CALL),
        ({"toolUse": {"toolUseId": "1", "name": "find", "input": {"q": 1}}}, CALL),
        ({"type": "tool_result", "tool_use_id": "1", "content": "found"}, RESULT),
        ({"type": "thinking", "thinking": "hm"}, {"type": "reasoning", "content": "hm"}),
        ({"type": "hologram", "depth": 3}, {"type": "hologram", "depth": 3}),
    ],
)
def test_each_vendors_parts_read_alike(block, part):
    assert messages.message({"role": "user", "content": [block]}) == {"role": "user", "parts": [part]}


def texts_of(given, gave=None):
    run = Run()
    sent = {"input.value": given, "output.value": gave}
    run.root({key: value if isinstance(value, str) else json.dumps(value) for key, value in sent.items()})
    return tuple(trace_of(run)[name] for name in ("user_text", "answer_text"))


@pytest.mark.parametrize(
    "given",
    [
        "Where?",
        '"Where?"',
        {"question": "Where?", "user_id": "u-1"},
        {"args": ["Where?"], "kwargs": {}},
        {"args": ["u-1"], "kwargs": {"message": "Where?"}},
        {"messages": [["system", "Be brief."], ["user", "Where?"]]},
        {"input": [{"role": "user", "content": [{"type": "input_text", "text": "Where?"}]}]},
        {"inputs": {"messages": [{"lc": 1, "id": ["langchain", "HumanMessage"], "kwargs": {"content": "Where?"}}]}},
        '[{"role": "user", "content": "cut \\ud83d"}, {"role": "user", "content": "Where?"}]',
    ],
)
def test_the_question_is_found_in_its_usual_wrappings(given):
    assert texts_of(given)[0] == "Where?"


@pytest.mark.parametrize(
    "given",
    [
        '[{"role": "user", "content": "cut sh',
        "State(step=1, question='Where?')",
        {"args": ["u-1", "Where?"]},
        {"args": 7},
    ],
)
def test_what_may_not_be_the_question_is_not_taken_for_it(given):
    assert texts_of(given, given) == (None, None)


def test_an_answer_may_be_a_number():
    assert texts_of("6 x 7?", "42") == ("6 x 7?", "42")


@pytest.mark.parametrize("field", ["gen_ai.event.content", "body"])
def test_an_event_may_hold_its_whole_message_as_json(field):
    run = Run()
    events = {"gen_ai.user.message": {"content": "Where?"}, "gen_ai.choice": {"message": {"content": "In Lyon."}}}
    span = run.chat()
    for name, whole in events.items():
        span.events.add(name=name, attributes=pairs({field: json.dumps(whole)}))

    assert [trace_of(run)[name] for name in ("user_text", "answer_text")] == ["Where?", "In Lyon."]


def test_one_attribute_may_hold_the_events_of_both_sides():
    run = Run()
    choice = {"event.name": "gen_ai.choice", "message": {"role": "assistant", "content": "In Lyon."}}
    run.chat({"events": json.dumps([{"role": "user", "content": "Where?"}, choice])})

    assert [trace_of(run)[name] for name in ("user_text", "answer_text")] == ["Where?", "In Lyon."]


@pytest.mark.parametrize("reply", ['{"name": "Acme", "role": "admin"}', '{"text": "a", "lang": "fr"}'])
def test_a_models_own_json_is_its_answer(reply):
    run = Run()
    run.chat({"ai.response.text": reply})

    assert trace_of(run)["answer_text"] == reply
