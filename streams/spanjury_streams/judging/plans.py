"""Evaluators' plans, from the configuration. An evaluator gets a new version whenever its plan changes."""

from spanjury_core.judging.plans import Plan
from spanjury_infra.control import Control
from spanjury_schemas.evaluators import Evaluator
from spanjury_schemas.providers import Model, Provider


def plan_of(control: Control, project: str, evaluator: Evaluator, position: int | None = None) -> Plan:
    return Plan.of(evaluator, control.all(Evaluator, project, position), control.all(Model, project, position))


def slots_of(control: Control, project: str, plan: Plan) -> int:
    """How many calls its roomiest provider takes at once. 0 if it has none."""
    providers = (control.get(Provider, project, each.provider) for each in plan.models.values())
    return max((each.concurrency for each in providers if each), default=0)


def plan_at_version(control: Control, project: str, evaluator_id: str, version: int, until: int) -> Plan:
    """Or at a later one, up to `until`, that differs only in its models. Those may have been mended."""
    versions = control.versions(Evaluator, project, evaluator_id)
    wanted = {each.version: each for each in versions.values()}[version]
    position = max(
        position
        for position, each in versions.items()
        if version <= each.version <= until and each.model_copy(update={"version": version}) == wanted
    )
    return plan_of(control, project, versions[position], position)


def plans_by_version(control: Control, project: str, evaluator_id: str) -> dict[int, Plan]:
    versions = control.versions(Evaluator, project, evaluator_id)
    return {each.version: plan_of(control, project, each, position) for position, each in versions.items()}
