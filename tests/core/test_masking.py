import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from spanjury_core.masking.requests import masked
from spanjury_schemas.entities import Privacy
from tests.support.spans import Run, pairs, request

SECRET = "Zq7x" * 10


def after_masking(attributes, **privacy):
    body = masked(request(Run().span("step", attributes)), Privacy(**privacy))
    (span,) = ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans
    return {pair.key: pair.value.string_value for pair in span.attributes}


@pytest.mark.parametrize(
    "key",
    [
        "http.request.header.authorization",
        "ai.request.headers.X-Api-Key",
        "http.response.header.set-cookie",
        "OPENAI_API_KEY",
        "clientSecret",
        "aws.secret_access_key",
        "db.password",
        "oauth.refresh_token",
        "HTTP_AUTHORIZATION",
        "http.request.header.cf-aig-authorization",
        "http.request.header.authorization.0",
        "github_token",
    ],
)
@pytest.mark.parametrize("value", ["open sesame", ["open sesame"]])
def test_a_credential_is_masked_by_its_name(key, value):
    assert after_masking({key: value, "other": "kept"}) == {key: "[masked]", "other": "kept"}


@pytest.mark.parametrize(
    "text",
    [
        f"my key is sk-proj-{SECRET}, thanks",
        f"first line\nsk-ant-api03-{SECRET}",
        f"ghp_{SECRET}",
        f"key “sk-{SECRET}”",
        f"Bearer%20sk-{SECRET}",
        f"Authorization=Basic {SECRET}",
        f"Cookie: session={SECRET}; theme=dark",
        f"password: {SECRET}",
        f"API_KEY = {SECRET}",
        f"api_key=SecretStr('{SECRET}')",
        json.dumps({"Authorization": [f"Basic {SECRET}"], "password": f"it's-{SECRET}"}),
        json.dumps([["authorization", f"Basic {SECRET}"]]),
        json.dumps({"arguments": json.dumps({"api_key": SECRET, "more": "cut short"})})[:-9],
        f"curl -H 'Authorization: Bearer {SECRET}' there",
        f"Authorization: Basic {SECRET}==",
        f"x-api-key: {SECRET}",
        f"https://example.com/v1?api_key={SECRET}&page=2",
        f"postgres://app:{SECRET}@db.example.com/shop",
        f"Client(api_key='{SECRET}', timeout=3)",
        f"{{'x-api-key': '{SECRET}', 'accept': 'json'}}",
        f"export OPENAI_API_KEY={SECRET}",
        json.dumps({"password": f"with spaces {SECRET}", "user": "a"}),
        json.dumps({"headers": {"Cookie": f"id={SECRET}"}}),
        f"eyJhbGciOiJIUzI1NiJ9.eyJ{SECRET}.{SECRET}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n{SECRET}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_credential_is_masked_in_text_at_any_depth_of_json_which_stays_valid(text):
    once = json.dumps({"said": text})
    found = after_masking({"plain": text, "once": once, "twice": json.dumps({"arguments": once})})

    assert not any("Zq7x" in each for each in found.values())
    assert json.loads(found["once"])["said"] == json.loads(json.loads(found["twice"])["arguments"])["said"]
    assert "[masked]" in found["plain"]


def test_every_place_that_holds_text_is_masked():
    key = f"sk-{SECRET}"
    span = Run().span(f"GET /?token={key}", {"nested": {"list": [{"api_key": SECRET}, key]}}, error=key, raises="E")
    span.links.add(attributes=pairs({"why": key}))

    assert b"Zq7x" not in masked(request(span, resource={"process.command_args": ["--key", key]}), Privacy())


def test_ordinary_text_and_counts_are_left_alone():
    ordinary = {
        "gen_ai.usage.input_tokens": "12",
        "favourite_cookie": "oatmeal",
        "prior_authorization": "needed",
        "quoted": json.dumps({"q": "Enter 'password':", "b": "c"}),
        "code": "Client(api_key=settings.openai_key, has_api_key=True)",
        "slug": "/products/sk-ii-facial-treatment-essence-230ml uses Bearer authentication/authorization",
        "schema": json.dumps({"password": {"type": "string"}, "token": "the", "max_tokens": 5}),
        "prose": "The bearer of a task-force-coordination-meeting-agenda asks: password reset? See https://a.example:8080/@b.",
    }

    assert after_masking(ordinary) == ordinary


def test_a_project_adds_patterns_and_names():
    found = after_masking({"note": "card 4111-1111 é", "app.ssn": 123}, patterns=[r"\d{4}-\d{4}"], keys=[r"\.ssn$"])

    assert found == {"note": "card [masked] é", "app.ssn": "[masked]"}


@pytest.mark.parametrize("pattern", ["(unclosed", "a*", r"(?<=look)behind"])
def test_a_pattern_that_cannot_be_used_is_refused(pattern):
    with pytest.raises(ValueError, match=r"regex|empty text"):
        Privacy(patterns=[pattern])


def test_a_projects_patterns_see_through_jsons_escapes_and_leave_it_valid():
    sent = json.dumps({"said": "ssn:\n123-45-6789 mail:\na@example.com", "card": 4111111111111111, "n": 1})

    found = after_masking({"text": sent}, patterns=[r"\b\d{3}-\d{2}-\d{4}\b", r"[\w.]+@[\w.]+", r"\b\d{16}\b"])

    assert json.loads(found["text"]) == {"said": "ssn:\n[masked] mail:\n[masked]", "card": "[masked]", "n": 1}
