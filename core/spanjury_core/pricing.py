"""The cost of model calls. genai-prices gives each model's rates once, and they are applied by column."""

from datetime import datetime
from decimal import Decimal
from functools import lru_cache

import numpy as np
import polars as pl
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices
from numpy.typing import NDArray

from spanjury_schemas.frames import TOKENS

Amounts = NDArray[np.float64]

# A model that runs on the user's own machine may share its name with one that is sold.
_SELF_HOSTED = ("ollama", "vllm", "lmstudio", "lm_studio", "llama", "local")


def costs(calls: pl.DataFrame) -> pl.Series:
    """US dollars for each row's tokens. Null where the model, its price or its usage is unknown."""
    result = np.full(len(calls), np.nan)
    tokens = calls.select(pl.col(TOKENS).fill_null(0).cast(pl.Float64)).to_numpy()
    groups = (
        calls.with_row_index()
        .filter(pl.col("model").is_not_null(), pl.coalesce("input_tokens", "output_tokens").is_not_null())
        # Some prices change with the time of day, and none more often than this.
        .group_by("provider", "model", pl.col("started_at").dt.truncate("30m"))
        .agg("index")
    )
    for provider, name, time, rows in zip(*groups.get_columns(), strict=True):
        if price := _price(provider, name, time):
            result[rows.to_numpy()] = _cost(price, *tokens[rows.to_numpy()].T)
    return pl.Series("cost_usd", result, nan_to_null=True)


def _price(provider: str | None, name: str, time: datetime) -> ModelPrice | None:
    model = _model(provider, name)
    return model.get_prices(time) if model else None


@lru_cache(maxsize=4096)
def _model(provider: str | None, name: str) -> ModelInfo | None:
    if provider and provider.lower().startswith(_SELF_HOSTED):
        return None
    try:
        return get_snapshot().find_provider_model(name, None, provider, None)[1]
    except LookupError:
        # Clients of one vendor's API often call another vendor's models.
        return _model(None, name) if provider else None


def _cost(
    price: ModelPrice, sent: Amounts, produced: Amounts, read: Amounts, written: Amounts, reasoned: Amounts
) -> Amounts:
    def rate(*prices: Decimal | TieredPrices | None) -> Amounts:
        chosen = next((each for each in prices if each is not None), Decimal(0))
        if isinstance(chosen, Decimal):
            return np.full_like(sent, float(chosen))
        rates = np.array([chosen.base, *(tier.price for tier in chosen.tiers)], np.float64)
        return rates[np.searchsorted([tier.start for tier in chosen.tiers], sent)]

    if price.input_mtok is None and price.requests_kcount is None and vars(price):
        # Sold by the second or by the image, which tokens do not tell.
        return np.full_like(sent, np.nan)
    per_million = (
        (sent - read - written) * rate(price.input_mtok)
        + read * rate(price.cache_read_mtok, price.input_mtok)
        + written * rate(price.cache_write_mtok, price.input_mtok)
        + (produced - reasoned) * rate(price.output_mtok)
        + reasoned * rate(price.output_reasoning_mtok, price.output_mtok)
    )
    return per_million / 1e6 + rate(price.requests_kcount) / 1e3
