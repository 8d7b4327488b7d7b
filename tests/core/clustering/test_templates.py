import random

import polars as pl
import pytest

from spanjury_core.clustering.taxonomy import classify
from spanjury_core.clustering.templates import TEMPLATE_LIMIT, step_templates, templates

TRACEBACK = """Traceback (most recent call last):
  File "/app/tools.py", line 12, in refund
    gateway.refund(order)
  File "/app/gateway.py", line 80, in refund
    raise Declined(order)
payments.errors.Declined: order 1234 was declined"""


def template(message, error_type=None):
    return templates(pl.Series([error_type], dtype=pl.String), pl.Series([message])).item()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Error: flight HAT030 not available on date 2024-05-13", "flight <id> not available on date <date>"),
        ("total is $1,002.50, but paid 404", "total is <n>, but paid <n>"),
        ("GET https://shop.example.com/a?b=1 failed.", "GET <url> failed"),
        ("no file /tmp/a1/b.txt or C:\\Users\\a or notes.md", "no file <path> or <path> or <path>"),
        ("mail to kim@example.com bounced at 10.0.0.1:25", "mail to <email> bounced at <host>"),
        ("job 0b9c1a52-7f3e-4c55-9d2a-1c2b3d4e5f60 took 1500ms", "job <id> took <n>"),
        ("can't find 'blue shoes' or “red hat”, it's gone", "can't find <text> or <text>, it's gone"),
        ("postal code 60614 is off by 404 km", "postal code <id> is off by <n> km"),
        ("ids 1, 2, 3, 4 are unknown", "ids <n> are unknown"),
        ("注文12345は「赤い靴」です", "注文<n>は<text>です"),
        ("\x1b[31mbad\x1b[0m\n\tthing", "bad thing"),
        (TRACEBACK, "Declined: order <n> was declined"),
        ("TypeError: x is odd\n    at run (/app/a.js:1:2)", "TypeError: x is odd"),
        ("<html><title>502 Bad Gateway</title></html>", "502 Bad Gateway"),
        (
            '{"error": {"code": "card_declined", "message": "Card 42 is blocked", "charge": "ch_9"',
            "card_declined: Card <n> is blocked",
        ),
        ("Error code: 429 - {'error': {'type': 'overloaded', 'id': 'x1'}}", "Error code: 429 - overloaded"),
    ],
)
def test_variable_parts_and_wrapping_are_masked(message, expected):
    assert template(message) == expected


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("HTTP 404 from https://example.com/a", "HTTP 403 from https://example.com/a"),
        ("Request failed with status code 500", "Request failed with status code 503"),
        ("Client error '404 Not Found' for url 'x'", "Client error '403 Forbidden' for url 'x'"),
        ('{"status": 404}', '{"status": 403}'),
        ("404", "403"),
        *(
            (wording.format(404), wording.format(403))
            for wording in (
                "Request to https://example.com/a failed with {}",
                "Server responded with a status of {}",
                "Received {} from upstream",
                "API returned {} status",
                "HTTP {} calling billing",
                "Unexpected code {}",
                "failed: HTTP_{}",
                "GET https://example.com/a {}",
            )
        ),
        ("rpc error: code = 5", "rpc error: code = 14"),
        ("MCP error -32602", "MCP error -32601"),
        ('{"code": 40001}', '{"code": 50013}'),
        *(
            (wording.format(one), wording.format(other))
            for wording, one, other in (
                ("NewConnectionError('<urllib3.HTTPConnection object at 0x7f>: {}')", "no such name", "it refused"),
                ("Your card was declined: '{}'", "lost_card", "stolen_card"),
                ("The call failed (`{}`)", "channel_not_found", "invalid_auth"),
                ("Upstream says “{}”", "Too many requests", "Invalid API key"),
                ('Failed [attempt 3]: {} {{"status": "error"}}', "connection refused", "invalid API key"),
                ("failed\n\tat a.B.c(B.java:1)\nCaused by: {}\n\t... 3 more", "Timeout", "AccessDenied"),
                ("Validation failed:\n at {}", "least one recipient", "most ten files"),
                ("{}", "S3UploadForbidden", "S3BucketMissing"),
                ("Command '{}' returned non-zero exit status 1", "git push", "pytest -q"),
                ("wrapped: " * 50 + "{}", "refused", "denied"),
            )
        ),
        ("exit code 1", "exit code 137"),
        ("ORA-00942", "ORA-01017"),
        ("KeyError: 'price'", "KeyError: 'city'"),
        ('"card declined"', '"card expired"'),
        ("ToolError('card declined')", "ToolError('card expired')"),
        ('{"why": "card declined"}', '{"why": "card expired"}'),
    ],
)
def test_what_tells_two_errors_apart_is_kept(one, other):
    assert template(one) != template(other)


def test_the_error_type_is_said_once():
    assert template("boom", "app.errors.Declined") == template("Declined: boom", "Declined") == "Declined: boom"
    assert (template("", "503"), template("boom", "Error"), template("")) == ("503", "boom", "")


def test_ids_in_a_spans_name_are_masked_and_a_models_name_is_not():
    names = pl.DataFrame({"name": ["GET /orders/1234/items?page=2", "chat gpt-4o-2024-08-06", "chat llama-3"]})

    masked = names.select(step_templates(pl.col("name"))).to_series().to_list()

    assert masked == ["GET /orders/<id>/items", "chat gpt-4o-2024-08-06", "chat llama-3"]


def test_any_text_gives_a_short_printable_template():
    rng, pieces = random.Random(0), [*"'\"`{}[]<>/\\:.-_ \n\x00\x01\x02$1é語", "Error", "404", '"code":', "http://"]
    messages = pl.Series(["".join(rng.choices(pieces, k=rng.randrange(400))) for _ in range(300)])

    for each in templates(messages.clear(len(messages)), messages):
        assert len(each) <= TEMPLATE_LIMIT and each.isprintable()


@pytest.mark.parametrize(
    ("message", "taxonomy"),
    [
        ("ReadTimeout", "timeout"),
        ("Zeitüberschreitung beim Abruf", "timeout"),
        ("HTTP 429", "rate_limit"),
        ("403 API rate limit exceeded", "rate_limit"),
        ("the access token has expired", "authentication"),
        ("la tarjeta ha caducado", "expired"),
        ("订单不存在", "not_found"),
        ("NoSuchKey", "not_found"),
        ("HTTP 403", "permission"),
        ("gift card balance is not enough", "insufficient_funds"),
        ("'NoneType' object has no attribute 'id'", "bug"),
        ("'NoneType' object is not subscriptable", "bug"),
        ("the total is 404, but 403 was paid", "other"),
    ],
)
def test_an_error_is_classified_by_its_words_and_then_by_its_status(message, taxonomy):
    assert classify(template(message)) == taxonomy
