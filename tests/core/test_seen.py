import polars as pl

from spanjury_core.seen import SeenKeys


def keys(start, stop):
    return pl.select(project=pl.lit("shop"), trace_id=pl.int_range(start, stop).cast(pl.String))


def test_it_never_forgets_and_rules_out_most_new_keys():
    seen = SeenKeys()
    seen.add(keys(0, 500_000))

    assert len(seen.among(keys(0, 500_000))) == 500_000
    assert len(seen.among(keys(500_000, 600_000))) < 100


def test_a_saturated_filter_rules_out_nothing():
    seen = SeenKeys()
    seen.saturate()

    assert len(seen.among(keys(0, 10))) == 10
