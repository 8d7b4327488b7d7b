"""Grades a play, once its traces and their scores are in."""

import polars as pl

from spanjury_core.judging.asking import together
from spanjury_core.judging.turns import Turn
from spanjury_core.scenarios import findings
from spanjury_core.scenarios.findings import Traced
from spanjury_core.scenarios.judges import GOAL, as_turn, expectation_judged, goal_judged
from spanjury_core.scenarios.played import Played
from spanjury_schemas.scenarios import Endpoint, Scenario, endpoint_id
from spanjury_schemas.words import Env, Verdict
from spanjury_sdk.cases.results import Finding, Result
from spanjury_streams.judging.library import Filed, Library
from spanjury_streams.scenarios import evidence
from spanjury_streams.scenarios.evidence import Conversation
from spanjury_streams.scenarios.models import asking
from spanjury_streams.stage import Context

PATIENCE_S = 300
"""How long traces and scores are awaited, beyond the endpoint's `spans_wait`."""


async def grade(context: Context, project: str, scenario: Scenario, played: Played) -> Result | None:
    """None while something is awaited. `scenario` is at the version that was played."""
    stop = [played.stopped_by] if played.stopped_by else []
    answered = [each.trace_id for each in played.exchanges if not each.error]
    if not answered:
        return Result(status=findings.overall(stop), findings=tuple(stop))
    endpoint = context.control.get(Endpoint, project, endpoint_id(scenario.agent))
    overdue_s = (context.now() - played.ended_at).total_seconds() - (endpoint.spans_wait if endpoint else 0)
    patient = overdue_s < PATIENCE_S

    traces = await evidence.settled_traces(context.db, project, played.trace_ids)
    whole = len(traces) == len(played.exchanges)
    if patient and (not whole or Verdict.PENDING in traces["verdict"]):
        return None
    if overdue_s < 0 and _lacks_spans(scenario, answered, traces):
        return None
    conversation = await evidence.conversation_of(context, traces, played.conversation_id) if whole else None
    if patient and (not conversation or conversation.graded.verdict == Verdict.PENDING):
        return None

    traced = await evidence.as_traced(context.db, traces)
    found = [
        *await _judged(context, project, scenario, played, await _turns(context, played, traces)),
        *_of_turns(scenario, [traced.get(each) for each in answered]),
    ]
    found.sort(key=findings.turn_of)
    found += [*stop, *_of_conversation(conversation)]
    return Result(status=findings.overall(found), findings=tuple(found))


def _lacks_spans(scenario: Scenario, answered: list[str], traces: pl.DataFrame) -> bool:
    """An exporter sends in batches, so a tool that is missing now may be in the next."""
    rows = traces.rows_by_key("trace_id", named=True, unique=True)
    wanted = dict(zip(answered, (each.tools for each in scenario.turns), strict=False))
    return any(
        rows[each]["span_count"] < 2 or set(wanted.get(each, ())) - set(rows[each]["tools"]) for each in answered
    )


async def _turns(context: Context, played: Played, traces: pl.DataFrame) -> list[Turn]:
    filings = [Filed(*row) for row in traces.select("project", pl.col("at").to_physical(), "trace_id").iter_rows()]
    read = {filed.trace_id: run.turn for filed, run in (await Library(context.db).runs.many(filings)).items()}
    return [as_turn(each, read.get(each.trace_id)) for each in played.exchanges]


async def _judged(
    context: Context, project: str, scenario: Scenario, played: Played, turns: list[Turn]
) -> list[Finding]:
    async with asking(context, project, scenario, played.conversation_id, "judge") as tools:
        if scenario.goal:
            is_known = played.stopped_by and played.stopped_by.about == GOAL
            return [] if is_known else [await goal_judged(scenario, turns, tools)]
        pairs = enumerate(zip(scenario.turns, played.exchanges, strict=False), 1)
        numbers = [number for number, (turn, exchange) in pairs if turn.expect and not exchange.error]
        return await together([expectation_judged(scenario, turns[:number], tools) for number in numbers])


def _of_turns(scenario: Scenario, traced: list[Traced | None]) -> list[Finding]:
    pairs = enumerate(zip(scenario.turns, traced, strict=False), 1)
    return [
        *(findings.tools_found(number, turn.tools, each) for number, (turn, each) in pairs if turn.tools),
        *(findings.turn_found(number, each) for number, each in enumerate(traced, 1)),
    ]


def _of_conversation(conversation: Conversation | None) -> list[Finding]:
    """Its verdict goes unsaid where it only repeats its turns'."""
    if not conversation:
        return [findings.late(findings.CONVERSATION)]
    graded, found = conversation.graded, []
    if graded.scores or conversation.strays:
        found.append(findings.verdict_found(findings.CONVERSATION, graded))
    if in_production := conversation.strays.count(Env.PROD):
        found.append(findings.strays_found(in_production))
    return found
