from typing import Any

from pydantic import TypeAdapter

from spanjury.access.principal import Action, Principal
from spanjury.errors import BadRequest, Conflict, NotFound
from spanjury_infra.clickhouse.breakdowns import score_tallies
from spanjury_infra.clickhouse.database import Database
from spanjury_infra.clickhouse.where import between, scoped, traces_matching
from spanjury_infra.control import Control, VersionConflict, delete, put
from spanjury_schemas.configuration import AnyEvaluator
from spanjury_schemas.evaluators import Evaluator
from spanjury_schemas.filters import TraceFilter, Window

MAX_EVALUATORS = 200

_EVALUATOR: TypeAdapter[Evaluator] = TypeAdapter(AnyEvaluator)


def list_evaluators(control: Control, principal: Principal) -> list[Evaluator]:
    return control.all(Evaluator, principal.project_for(Action.READ))


def get_evaluator(control: Control, principal: Principal, evaluator_id: str) -> Evaluator:
    if evaluator := control.get(Evaluator, principal.project_for(Action.READ), evaluator_id):
        return evaluator
    raise NotFound(f"There is no evaluator `{evaluator_id}`.")


async def tally_scores(db: Database, principal: Principal, window: Window) -> dict[str, dict[str, int]]:
    """Each evaluator's `passes`, `fails` and `undecided` scores."""
    project = principal.project_for(Action.READ)
    traces = traces_matching(project, TraceFilter(**dict(window))) if window.env else None
    tallies = await score_tallies(db, scoped(project) & between(window.since, window.until), traces)
    return tallies.rows_by_key("evaluator", named=True, unique=True)


async def create_evaluator(control: Control, principal: Principal, evaluator: Evaluator) -> Evaluator:
    project = principal.project_for(Action.ADMINISTER)
    if len(control.all(Evaluator, project)) >= MAX_EVALUATORS:
        raise Conflict(f"A project may have {MAX_EVALUATORS} evaluators.")
    try:
        await control.write(project, principal.name, [put(evaluator.model_copy(update={"version": 0}))])
    except VersionConflict as error:
        raise Conflict(f"An evaluator `{evaluator.id}` exists already.") from error
    return get_evaluator(control, principal, evaluator.id)


async def update_evaluator(
    control: Control, principal: Principal, evaluator_id: str, changes: dict[str, Any]
) -> Evaluator:
    """Set the given fields. If `version` is among them, the evaluator must still be at that version."""
    project = principal.project_for(Action.ADMINISTER)
    await control.sync()
    current = get_evaluator(control, principal, evaluator_id).model_dump()
    if fixed := [name for name in ("id", "kind") if changes.get(name, current[name]) != current[name]]:
        raise BadRequest(f"An evaluator's `{fixed[0]}` cannot change. Create another evaluator.")
    await control.write(project, principal.name, [put(_EVALUATOR.validate_python(current | changes))])
    return get_evaluator(control, principal, evaluator_id)


async def delete_evaluator(control: Control, principal: Principal, evaluator_id: str) -> None:
    project = principal.project_for(Action.ADMINISTER)
    await control.sync()
    await control.write(project, principal.name, [delete(get_evaluator(control, principal, evaluator_id))])
