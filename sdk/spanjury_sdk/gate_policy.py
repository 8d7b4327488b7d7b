"""The rules of the gate. Pure, so that they are the same with a server and without one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from math import comb, sqrt
from statistics import NormalDist, fmean

from spanjury_sdk.cases.bundle import Case
from spanjury_sdk.cases.checking import check
from spanjury_sdk.cases.results import Finding, Replay, Result, Status
from spanjury_sdk.gates import Attempt, Change, Gate, GateRequest, GateStatus, GateSummary, Item, SourceKind, Tally

SIGNIFICANCE = 0.05
CONFIRMATION = 0.015
"""Four passes against four failures are the least evidence that reaches it."""

_Z = NormalDist().inv_cdf(0.975)
_WORST_FIRST: tuple[Status, ...] = ("fail", "undecided", "pass")
# A measure, its unit, and the factor and amount by which it must grow. Timings on shared machines are noisy.
_GROWTH = (("latency_ms", "Latency", "ms", 1.5, 1000), ("tokens", "Usage", "tokens", 1.25, 100))


def opened(gate_id: str, request: GateRequest, now: datetime) -> GateSummary:
    asked = request.model_dump(include=set(GateSummary.model_fields))
    return GateSummary(id=gate_id, sources=request.sources, created_at=now, **asked)


def undecided(about: str, reason: str) -> Finding:
    return Finding(about=about, status="undecided", reason=reason)


_UNRUN = Result(status="undecided", findings=(undecided("the case did not run", "It was not replayed."),))


def item_of(source: SourceKind, item_id: str, title: str, attempts: Sequence[Attempt], cluster_id: str | None) -> Item:
    counts = Counter(each.status for each in attempts)
    return Item(
        source=source,
        id=item_id,
        title=title,
        cluster_id=cluster_id,
        status=next(status for status in _WORST_FIRST if counts[status]),
        attempts=tuple(attempts),
        tally=Tally(passed=counts["pass"], failed=counts["fail"], undecided=counts["undecided"]),
        pass_share=counts["pass"] / len(attempts),
        interval=wilson(counts["pass"], len(attempts)) if len(attempts) > 1 else None,
    )


def replays_by_case(cases: Iterable[Case], replays: Iterable[Replay]) -> list[tuple[Case, list[Replay]]]:
    """A case that was not replayed gets one empty replay, so that it counts."""
    found = defaultdict(list)
    for replay in replays:
        found[replay.case_id].append(replay)
    return [(case, found[case.id] or [Replay(case_id=case.id)]) for case in cases]


def case_item(
    case: Case,
    replays: Sequence[Replay],
    scores: Mapping[str | None, Mapping[str, Finding]] | None = None,
    latencies_ms: Mapping[str, float] | None = None,
) -> Item:
    """Both mappings are by trace id. Without `scores`, assertions about evaluators are left to a server."""
    attempts = []
    for replay in replays:
        was_run = replay.run or replay.doubts
        result = check(case, replay, None if scores is None else scores.get(replay.trace_id, {})) if was_run else _UNRUN
        calls = replay.run.model_calls if replay.run else []
        attempt = Attempt(
            status=result.status,
            findings=result.findings,
            trace_id=replay.trace_id,
            latency_ms=(latencies_ms or {}).get(replay.trace_id or ""),
            tokens=sum((each.input_tokens or 0) + (each.output_tokens or 0) for each in calls) or None,
            recorded=replay.model == "recorded",
        )
        attempts.append(attempt)
    return item_of("case", case.id, case.title, attempts, case.source.cluster_id)


def gate_locally(request: GateRequest, cases: Iterable[Case]) -> Gate:
    """The gate over the request's replays alone, with no server and so with no baseline."""
    items, now = [case_item(*each) for each in replays_by_case(cases, request.replays or ())], datetime.now(UTC)
    return decide(opened("local", request, now).model_copy(update={"sources": ("case",)}), items, None, now)


def decide(gate: GateSummary, items: Sequence[Item], baseline: Gate | None, now: datetime) -> Gate:
    marked = compare(items, baseline)
    counts = Counter(each.status for each in marked)
    pass_rate = fmean(each.pass_share for each in marked) if marked else None
    status, reason = _verdict(marked, pass_rate, gate.min_pass_rate)
    outcome = {
        "status": status,
        "reason": reason,
        "passed": counts["pass"],
        "failed": counts["fail"],
        "undecided": counts["undecided"],
        "pass_rate": pass_rate,
        "changes": Counter(each.change for each in marked if each.change),
        "warnings": (*gate.warnings, *(_growth(marked, baseline.items) if baseline else ())),
        "baseline_id": baseline and baseline.id,
        "baseline_commit": baseline and baseline.commit,
        "finished_at": now,
        "items": marked,
    }
    return Gate.model_validate(dict(gate) | outcome)


def compare(items: Sequence[Item], baseline: Gate | None) -> list[Item]:
    """The items with their marks, the worst first."""
    before = {(each.source, each.id): each.tally for each in baseline.items} if baseline else {}
    # The more items are compared, the more of them differ by chance.
    threshold = SIGNIFICANCE / max(1, sum((each.source, each.id) in before for each in items))
    marked = []
    for item in items:
        then = before.get((item.source, item.id))
        change = _change(item.tally, then or Tally(), threshold)
        update = {
            "baseline": then,
            "change": None if change == "new" and not baseline else change,
            "confirmed": then is not None and change == "regressed" and _fisher(then, item.tally) <= CONFIRMATION,
        }
        marked.append(item.model_copy(update=update))
    return worst_first(marked)


def worst_first(items: Iterable[Item]) -> list[Item]:
    return sorted(items, key=lambda i: (i.change != "regressed", _WORST_FIRST.index(i.status), i.title, i.id))


def _change(now: Tally, then: Tally, threshold: float) -> Change | None:
    """Undecided attempts say nothing about the code, so they are left out."""
    if not (then.passed or then.failed):
        return "flaky" if now.passed and now.failed else "new"
    if not (now.passed or now.failed):
        return None
    if not (now.passed or then.failed) or _fisher(then, now) <= threshold:
        return "regressed"
    if not now.failed and (not then.passed or _fisher(now, then) <= threshold):
        return None if now.undecided else "fixed"
    if not (now.passed or then.passed):
        return "still_failing"
    return "flaky" if now.failed or then.failed else None


def _fisher(better: Tally, worse: Tally) -> float:
    """Fisher's exact test, one-sided: the chance of so large a gap between two samples of the same code."""
    passes, failures, drawn = better.passed + worse.passed, better.failed + worse.failed, worse.passed + worse.failed
    ways = sum(comb(passes, count) * comb(failures, drawn - count) for count in range(worse.passed + 1))
    return ways / comb(passes + failures, drawn)


def wilson(count: float, total: float) -> tuple[float, float]:
    """The 95% interval of a share."""
    share, centre = count / total, (count + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return max(0, min(share, centre - reach)), min(1, max(share, centre + reach))


def _verdict(items: Sequence[Item], pass_rate: float | None, least: float) -> tuple[GateStatus, str]:
    if pass_rate is None:
        return "no_coverage", "There was nothing to check."
    if not any(each.tally.passed or each.tally.failed for each in items):
        return "no_coverage", f"Nothing was checked: {len(items)} of {len(items)} undecided."
    counts = Counter(each.status for each in items)
    others = ((counts["fail"], "failed"), (counts["undecided"], "undecided"))
    told = ", ".join([f"{counts['pass']} of {len(items)} passed", *(f"{n} {word}" for n, word in others if n)])
    # A mean of shares such as 7/10 may fall a rounding error short of the same number as a decimal.
    if pass_rate < least - 1e-9:
        return "fail", f"{told}." + (f" The pass rate is below {least * 100:g}%." if least < 1 else "")
    if confirmed := sum(each.confirmed for each in items):
        return "fail", f"{told}. Repeats confirm that {confirmed} regressed."
    return "pass", f"{told}." + (f" The pass rate reaches {least * 100:g}%." if pass_rate < 1 else "")


def _growth(items: Sequence[Item], baseline: Sequence[Item]) -> list[str]:
    """Sums over the items that both gates measured in the same mode."""
    warnings = []
    for measure, name, unit, factor, least in _GROWTH:
        now, then = _means(items, measure), _means(baseline, measure)
        shared = now.keys() & then.keys()
        total, before = sum(now[key] for key in shared), sum(then[key] for key in shared)
        if total >= max(before * factor, before + least):
            warnings.append(f"{name} rose from {before:,.0f} to {total:,.0f} {unit} on what the baseline also ran.")
    return warnings


def _means(items: Sequence[Item], measure: str) -> dict[tuple[str, str, bool], float]:
    values = defaultdict(list)
    for item in items:
        for attempt in item.attempts:
            if (value := getattr(attempt, measure)) is not None:
                values[item.source, item.id, attempt.recorded].append(value)
    return {key: fmean(each) for key, each in values.items()}
