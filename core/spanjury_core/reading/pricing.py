"""The cost of model calls. genai-prices gives each model's rates once, and they are applied by column."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices
from numpy.typing import NDArray

from spanjury_schemas.entities import Price
from spanjury_schemas.frames import TOKENS
from spanjury_schemas.words import SpanKind

Amounts = NDArray[np.float64] | float
PriceOf = Callable[[str | None, str, datetime], ModelPrice | None]

# A model that runs on the user's own machine may share its name with one that is sold.
_SELF_HOSTED = re.compile(r"(?:ollama|(?:hosted_)?vllm|lm_?studio|llama.?cpp|local)", re.IGNORECASE)
_ON_BEDROCK = re.compile(r"^[a-z]+\.[a-z].*:\d$")


class _Tariff(NamedTuple):
    """For a million tokens of each kind, and for a thousand requests."""

    input: float | TieredPrices
    cache_read: float | TieredPrices
    cache_write: float | TieredPrices
    output: float | TieredPrices
    reasoning: float | TieredPrices
    requests: float | TieredPrices

    @classmethod
    def of(cls, price: ModelPrice) -> Self:
        def first(*prices: Decimal | TieredPrices | None) -> float | TieredPrices:
            chosen = next((each for each in prices if each is not None), Decimal(0))
            return float(chosen) if isinstance(chosen, Decimal) else chosen

        # Sold by the second or by the image, which tokens do not tell.
        is_unknown = price.input_mtok is None and price.requests_kcount is None and vars(price)
        return cls(
            math.nan if is_unknown else first(price.input_mtok),
            first(price.cache_read_mtok, price.input_mtok),
            first(price.cache_write_mtok, price.input_mtok),
            first(price.output_mtok),
            first(price.output_reasoning_mtok, price.output_mtok),
            first(price.requests_kcount),
        )


def load_list_prices() -> None:
    """Takes half a second, which the first trace should not have to wait."""
    get_snapshot()


def costs(calls: pl.DataFrame, price_of: PriceOf | None = None) -> pl.Series:
    """US dollars for each row's tokens. Null where the model, its price or its usage is unknown."""
    result = np.full(len(calls), np.nan)
    tokens = calls.select(pl.col(TOKENS).fill_null(0).cast(pl.Float64)).to_numpy()
    groups = (
        calls.select("kind", "provider", "model", "started_at", "input_tokens", "output_tokens")
        .with_row_index()
        .drop_nulls(["model", "input_tokens"])
        .filter(pl.col("output_tokens").is_not_null() | (pl.col("kind") == SpanKind.EMBEDDING))
        # Some prices change with the time of day, and none more often than this.
        .group_by("provider", "model", pl.col("started_at").dt.truncate("30m"))
        .agg("index")
    )
    for provider, name, time, rows in zip(*groups.get_columns(), strict=True):
        if price := (price_of or _list_price)(provider, name, time):
            result[rows.to_numpy()] = _cost(_Tariff.of(price), *tokens[rows.to_numpy()].T)
    return pl.Series("cost_usd", result, nan_to_null=True)


def own_costs(calls: pl.DataFrame, prices: Sequence[Price]) -> pl.Series:
    return costs(calls, lambda _provider, name, _time: _own_price(prices, name))


def cost_of_call(
    prices: Sequence[Price], provider: str | None, name: str, time: datetime, tokens: tuple[int, int, int]
) -> float | None:
    """For its input, output and cache-read tokens, by a project's own prices or else by the list."""
    half_hour = time.replace(minute=time.minute // 30 * 30, second=0, microsecond=0)
    tariff = _tariff_of(tuple(prices), provider, name, half_hour)
    cost = float(_cost(tariff, *tokens, 0, 0)) if tariff else math.nan
    return None if math.isnan(cost) else cost


@lru_cache(maxsize=1024)
def _tariff_of(prices: tuple[Price, ...], provider: str | None, name: str, time: datetime) -> _Tariff | None:
    price = _own_price(prices, name) or _list_price(provider, name, time)
    return _Tariff.of(price) if price else None


def _own_price(prices: Sequence[Price], name: str) -> ModelPrice | None:
    """Of those that match a model, the one with the longest name holds."""
    matching = (each for each in prices if fnmatchcase(name.lower(), each.model.lower()))
    if not (price := max(matching, key=lambda each: len(each.model), default=None)):
        return None
    rates = price.model_dump(include={"input", "output", "cache_read", "cache_write"}, exclude_none=True)
    rates |= {} if price.reasoning is None else {"output_reasoning": price.reasoning}
    return ModelPrice(**{f"{unit}_mtok": Decimal(rate) for unit, rate in rates.items()})


def _list_price(provider: str | None, name: str, time: datetime) -> ModelPrice | None:
    if _SELF_HOSTED.match(provider or "") or _SELF_HOSTED.match(name):
        return None
    # Routers put the vendor before the name, and a client of one vendor's API often calls another's models.
    vendor, _, bare = name.rpartition("/")
    tries = [
        (provider, name),
        ((provider or "").partition(".")[0], name),
        (vendor.partition("/")[0], bare),
        (None, bare),
    ]
    tries += [("aws", bare)] * bool(_ON_BEDROCK.search(bare)) + [("openrouter", name)] * bool(vendor)
    model = next(filter(None, (_model(*each) for each in tries)), None)
    return model.get_prices(time) if model else None


@lru_cache(maxsize=4096)
def _model(provider: str | None, name: str) -> ModelInfo | None:
    try:
        return get_snapshot().find_provider_model(name, None, provider or None, None)[1]
    except LookupError:
        return None


def _cost(
    tariff: _Tariff, sent: Amounts, produced: Amounts, read: Amounts, written: Amounts, reasoned: Amounts
) -> Amounts:
    def rate(price: float | TieredPrices) -> Amounts:
        if isinstance(price, float):
            return price
        rates = np.array([price.base, *(tier.price for tier in price.tiers)], np.float64)
        return rates[np.searchsorted([tier.start for tier in price.tiers], sent)]

    amounts = (sent - read - written, read, written, produced - reasoned, reasoned, 1000)
    return sum(amount * rate(price) for amount, price in zip(amounts, tariff, strict=True)) / 1e6
