import random
from datetime import UTC, datetime

import pytest
from scipy.stats import binomtest

from spanjury_sdk.cases.assertions import NoError, PassesEvaluator
from spanjury_sdk.cases.bundle import Case, Source
from spanjury_sdk.cases.results import Replay
from spanjury_sdk.cases.runs import Error, Run
from spanjury_sdk.gate_policy import decide, gate_locally, item_of, opened
from spanjury_sdk.gates import Attempt, GateRequest

NOW = datetime.now(UTC)
STATUSES = {"+": "pass", "-": "fail", "?": "undecided"}


def gate(*outcomes, baseline=None, min_pass_rate=1, **measures):
    """Each outcome is an item's attempts, such as `++-?`."""
    attempts = {sign: Attempt(status=status, **measures) for sign, status in STATUSES.items()}
    items = [item_of("case", str(n), str(n), [attempts[s] for s in signs], None) for n, signs in enumerate(outcomes)]
    request = GateRequest(agent="support", replays=(), min_pass_rate=min_pass_rate)
    return decide(opened("id", request, NOW), items, baseline, NOW)


@pytest.mark.parametrize(
    ("outcomes", "min_pass_rate", "status"),
    [
        ([], 0, "no_coverage"),
        (["?", "??"], 0, "no_coverage"),
        (["+", "++"], 1, "pass"),
        (["+", "?"], 1, "fail"),
        (["+", "+++-"], 1, "fail"),
        (["+", "+++-"], 0.875, "pass"),
        (["+", "++?-"], 0.875, "fail"),
        (["+" * 7 + "-" * 3] * 3, 0.7, "pass"),
    ],
)
def test_only_what_passed_counts_towards_the_pass_rate(outcomes, min_pass_rate, status):
    assert gate(*outcomes, min_pass_rate=min_pass_rate).status == status


@pytest.mark.parametrize(
    ("then", "now", "change", "blocks"),
    [
        ("+", "+", None, False),
        ("+", "-", "regressed", False),
        ("-", "+", "fixed", False),
        ("-", "-", "still_failing", False),
        ("?", "-", "new", False),
        ("-", "+?", None, False),
        ("+", "+?", None, False),
        ("+++", "---", "regressed", False),
        ("++++", "----", "regressed", True),
        ("++++", "-???", "regressed", False),
        ("++++", "+---", "flaky", False),
        ("++--", "----", "flaky", False),
        ("++--", "++++", "flaky", False),
        ("+" * 9 + "-", "+" + "-" * 9, "regressed", True),
        ("+" + "-" * 9, "+" * 10, "fixed", False),
    ],
)
def test_each_item_is_marked_against_the_baseline(then, now, change, blocks):
    found = gate(now, baseline=gate(then), min_pass_rate=0)

    assert (found.items[0].change, found.status) == (change, "fail" if blocks else "pass")


def test_the_interval_is_wilsons():
    assert gate("+++-").items[0].interval == pytest.approx(tuple(binomtest(3, 4).proportion_ci(method="wilson")))


def test_growth_warns_only_of_what_both_gates_ran_in_one_mode():
    baseline = gate("+", latency_ms=1000, tokens=1000)

    grown = gate("+", baseline=baseline, latency_ms=2500, tokens=1300)

    assert (grown.status, [each.split()[0] for each in grown.warnings]) == ("pass", ["Latency", "Usage"])
    assert gate("+", "+", "+", baseline=baseline, latency_ms=1900, tokens=1200).warnings == ()
    assert gate("+", baseline=baseline, latency_ms=9000, tokens=9000, recorded=True).warnings == ()


def test_with_no_server_every_case_counts_and_evaluators_are_undecided():
    def case(name, *more):
        made = {"source": Source(trace_id="t", cluster_id="c"), "input": "Hi", "recording": Run()}
        return Case(id=name, title=name, agent="support", assertions=(NoError(), *more), **made)

    cases = [case("broken"), case("forgotten"), case("judged", PassesEvaluator(evaluator="tone")), case("mended")]
    runs = {"broken": Run(error=Error(message="boom")), "judged": Run(), "mended": Run()}
    replays = [Replay(case_id=name, run=run) for name, run in runs.items()]

    found = gate_locally(GateRequest(agent="support", replays=replays), cases)

    assert [each.status for each in found.items] == ["fail", "undecided", "undecided", "pass"]
    assert (found.reason, found.items[0].cluster_id) == ("1 of 4 passed, 1 failed, 2 undecided.", "c")
    assert found.items[2].problems[0].needs_server


def error_rates(repeats, trials):
    """For 50 tasks like tau-bench's airline ones: how many both pass and fail, how often unchanged code has a confirmed
    regression, and how often one task that is broken for good is confirmed."""
    rng, mixed, alarms, caught = random.Random(7), 0, 0, 0

    def played(chances):
        return ["".join("+" if rng.random() < chance else "-" for _ in range(repeats)) for chance in chances]

    for _ in range(trials):
        chances = [rng.betavariate(0.8, 1.1) for _ in range(50)]
        found = gate(*played([*chances, 0]), baseline=gate(*played([*chances, 0.95])), min_pass_rate=0)
        unchanged = [each for each in found.items if each.id != "50"]
        mixed += sum(0 < each.pass_share < 1 for each in unchanged)
        alarms += any(each.confirmed for each in unchanged)
        caught += any(each.confirmed for each in found.items if each.id == "50")
    return mixed / trials, alarms / trials, caught / trials


def test_four_repeats_tell_a_regression_though_half_of_all_tasks_are_flaky():
    mixed, false_alarms, caught = error_rates(4, 150)

    assert mixed > 25
    assert false_alarms < 0.12
    assert caught > 0.7


if __name__ == "__main__":
    for repeats in (4, 6, 8, 10):
        print(repeats, *error_rates(repeats, 2000))
