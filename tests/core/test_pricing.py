from datetime import UTC, datetime

import polars as pl
import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from spanjury_core.reading.pricing import costs
from spanjury_schemas.frames import TIME, TOKENS

WHEN = datetime(2026, 12, 1, 12, tzinfo=UTC)


def cost_of(provider, model, *tokens):
    row = {
        "kind": "GENERATION",
        "provider": provider,
        "model": model,
        "started_at": WHEN,
        **dict(zip(TOKENS, tokens, strict=True)),
    }
    types = {"provider": pl.String, "started_at": TIME, **dict.fromkeys(TOKENS, pl.Int64)}
    return costs(pl.DataFrame([row], schema_overrides=types)).item()


@pytest.mark.parametrize("tokens", [(1000, 50, 0, 0, 0), (900_000, 700, 300_000, 20_000, 400)])
def test_costs_agree_with_the_price_library(tokens):
    names = (*TOKENS[:4], "output_reasoning_tokens")
    usage = Usage(**dict(zip(names, tokens, strict=True)))
    vendors = [each for each in get_snapshot().providers if each.id in ("openai", "anthropic", "google", "perplexity")]
    models = [(vendor.id, model) for vendor in vendors for model in vendor.models if model.is_match(model.id)]
    priced = [(vendor, model.id) for vendor, model in models if model.get_prices(WHEN).input_mtok]

    assert len(priced) > 100
    for vendor, model in priced:
        expected = calc_price(usage, model, provider_id=vendor, genai_request_timestamp=WHEN).total_price
        assert cost_of(vendor, model, *tokens) == pytest.approx(float(expected)), model


def test_a_model_is_priced_whichever_client_called_it():
    assert cost_of("openai", "claude-sonnet-4-5", 1000, 0, 0, 0, 0) == pytest.approx(0.003)


@pytest.mark.parametrize(
    ("provider", "model", "sent"),
    [(None, "our-own-model", 10), ("ollama", "deepseek-r1", 10), ("openai", "whisper-1", 10), (None, "gpt-4o", None)],
)
def test_an_unknown_cost_is_null_and_not_zero(provider, model, sent):
    assert cost_of(provider, model, sent, sent, None, None, None) is None


@pytest.mark.parametrize(
    ("provider", "model"),
    [("strands-agents", "us.amazon.nova-pro-v1:0"), ("groq.chat", "llama-3.3-70b-versatile"), (None, "openai/gpt-4o")],
)
def test_a_model_is_found_under_the_names_that_frameworks_give_it(provider, model):
    assert cost_of(provider, model, 1000, 10, 0, 0, 0) > 0
