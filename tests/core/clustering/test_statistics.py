import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from spanjury_core.clustering.changes import TRAITS, what_changed
from spanjury_core.clustering.releases import Resolution
from spanjury_core.clustering.trends import SPIKE_PERIODS, TREND_PERIODS, Rates, is_spiking, severity_of, trend_of

NOW, DAY = datetime(2027, 1, 1, tzinfo=UTC), timedelta(days=1)


@pytest.mark.parametrize(
    ("release", "deployed", "broken", "fixed_in", "draining"),
    [
        (None, "1.0 1.1", "1.0", None, False),
        ("1.0", "1.0", "1.0", None, False),
        ("1.0", "1.0 1.1", "1.0", None, True),
        ("1.1", "1.0 1.1", "1.0", None, False),
        ("1.1", "1.0 1.1 1.2", "1.0", None, False),
        ("1.9", "1.10 1.9", "1.10", None, True),
        ("f00", "f00 a11", "f00", None, True),
        ("a11", "f00 a11", "f00", None, False),
        ("1.0", "1.0", "1.0", "1.1", True),
        ("v1.1", "v1.1", "", "1.1", False),
        ("f00", "f00", "f00", "a11", True),
        ("b22", "f00 b22", "f00", "v1.5", False),
        ("1234567", "9876543 1234567", "9876543", None, False),
        ("b22", "f00 a11 b22", "f00", "a11", False),
    ],
)
def test_a_release_drains_if_it_is_older_than_the_fix(release, deployed, broken, fixed_in, draining):
    began = {name: NOW + timedelta(minutes=minute) for minute, name in enumerate(deployed.split())}
    times = {name: (first, NOW + DAY) for name, first in began.items()}
    resolution = Resolution(NOW + timedelta(seconds=30), fixed_in, broken.split(), times)

    assert resolution.excuses(release, NOW + DAY) == draining


def test_a_newer_release_that_was_rolled_back_excuses_nothing():
    resolution = Resolution(NOW, None, ["1.4"], {"1.4": (NOW - DAY, NOW + DAY), "2.0": (NOW, NOW)})

    assert not resolution.excuses("1.4", NOW + DAY)


@pytest.mark.parametrize(
    ("failures", "traces", "history", "spiking"),
    [
        ((144, 30), (14_400, 130), DAY * 2, True),
        ((0, 10), (1000, 20), DAY * 2, True),
        ((0, 9), (1000, 20), DAY * 2, False),
        ((1440, 14), (14_400, 104), DAY * 2, False),
        # Thirty times the traffic.
        ((144, 30), (14_400, 3000), DAY * 2, False),
        # The agent has only just been connected.
        ((0, 500), (0, 900), timedelta(minutes=5), False),
    ],
)
def test_a_spike_is_a_rise_that_neither_chance_nor_traffic_explains(failures, traces, history, spiking):
    assert is_spiking(Rates(SPIKE_PERIODS, failures, traces, history)) == spiking


@pytest.mark.parametrize(
    ("failures", "age", "trend"),
    [
        ((0, 5), 0, "new"),
        ((70, 40), 9, "rising"),
        ((70, 13), 9, "steady"),
        ((700, 10), 9, "falling"),
        ((7, 0), 9, "quiet"),
    ],
)
def test_the_trend_compares_the_last_day_with_the_week_before(failures, age, trend):
    rates = Rates(TREND_PERIODS, failures, (70_000, 10_000), DAY * 30)

    assert trend_of(rates, age=DAY * age, spiking=False) == trend


@pytest.mark.parametrize(
    ("count", "share", "trend", "severity"),
    [
        (1, 1.0, "new", "low"),
        (5, 0.02, "steady", "medium"),
        (31, 0.3, "new", "high"),
        (31, 0.3, "spiking", "critical"),
        (31, 0.3, "quiet", "medium"),
        (5000, 0.001, "steady", "high"),
    ],
)
def test_severity_follows_reach_and_trend(count, share, trend, severity):
    assert severity_of(count=count, share=share, users=0, trend=trend, regressed=False) == severity


def traces(rng, count, **fixed):
    def one():
        metadata = {"region": rng.choice("nesw"), "request": rng.randbytes(4).hex(), **fixed.get("tags", {})}
        return {
            "trace_id": rng.randbytes(8).hex(),
            "conversation_id": fixed.get("conversation"),
            "release": fixed.get("release") or rng.choice(["1", "2", "3", "4", None]),
            "agent_version": rng.choice("ab"),
            "models": rng.sample(["small", "large", "mini"], 1),
            "prompts": fixed.get("prompts", [f"help@{rng.randrange(3)}"]),
            "tools": rng.sample("abcdefgh", 2) + fixed.get("tools", []),
            "metadata": [{"key": key, "value": value} for key, value in metadata.items()],
        }

    return pl.DataFrame([one() for _ in range(count)], TRAITS)


def test_what_is_over_represented_is_named_with_its_lift():
    rng = random.Random(0)
    members = traces(rng, 40, release="4", prompts=["help@9"], tools=["pay", "legacy"], tags={"plan": "free"})

    found = what_changed(members, traces(rng, 2000), ["pay"])

    expected = {("release", "4"), ("prompt", "help@9"), ("tool", "legacy"), ("metadata", "plan=free")}
    assert set(found.select("dimension", "value").iter_rows()) == expected
    assert found.filter(dimension="release")["lift"].item() == pytest.approx(5, rel=0.15)
    assert found["p_value"].max() < 1e-9


def test_chance_alone_seldom_names_anything():
    rng = random.Random(0)
    passing = traces(rng, 1000)

    assert (
        sum(
            len(
                what_changed(
                    traces(
                        rng,
                        rng.choice([3, 10, 60]),
                    ),
                    passing,
                    [],
                )
            )
            for _ in range(100)
        )
        <= 1
    )


def test_the_many_turns_of_one_conversation_are_one_observation():
    rng = random.Random(0)

    assert what_changed(traces(rng, 40, release="4", conversation="one"), traces(rng, 2000), []).is_empty()


def test_with_no_passing_traffic_nothing_is_named():
    rng = random.Random(0)

    assert what_changed(traces(rng, 40, release="4"), traces(rng, 0), []).is_empty()
