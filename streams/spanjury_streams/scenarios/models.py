"""The model calls of one play."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from spanjury_core.judging.asking import Tools
from spanjury_schemas.evaluators import Spender
from spanjury_schemas.providers import Model
from spanjury_schemas.scenarios import Endpoint, Scenario, endpoint_id
from spanjury_streams.judging.asking import Asker, Desk
from spanjury_streams.stage import Context


@asynccontextmanager
async def asking(
    context: Context, project: str, scenario: Scenario, conversation_id: str, job: str
) -> AsyncIterator[Tools]:
    """An agent's scenarios share a budget. The calls become one internal trace, named after the `job`."""
    endpoint = context.control.get(Endpoint, project, name := endpoint_id(scenario.agent))
    budget = Spender(
        id=f"scenarios-{name}", kind="scenario", daily_budget_usd=endpoint.daily_budget_usd if endpoint else 0
    )
    models = {each.id: each for each in context.control.all(Model, project)}
    asker = Asker(desk := Desk(context), project, conversation_id, models, budget)
    try:
        yield Tools(asker.ask, context.sandbox.run)
    finally:
        asker.record(f"{job} {scenario.id}", {"scenario": scenario.id, "conversation": conversation_id})
        await desk.save()
