"""A score's version names one way of grading, so a change to a model or a member is a change to its users."""

from spanjury_infra.control import Control, put
from spanjury_schemas.evaluators import Evaluator
from spanjury_schemas.events import Change
from spanjury_schemas.judges import Collection, Judge


def users_of_model(control: Control, project: str, model_id: str) -> list[Evaluator]:
    judges = [each for each in control.all(Evaluator, project) if isinstance(each, Judge) and each.model == model_id]
    return [*judges, *collections_with(control, project, *(each.id for each in judges))]


def collections_with(control: Control, project: str, *member_ids: str) -> list[Evaluator]:
    collections = (each for each in control.all(Evaluator, project) if isinstance(each, Collection))
    return [each for each in collections if any(member.evaluator in member_ids for member in each.members)]


def new_versions(evaluators: list[Evaluator]) -> list[Change]:
    return [put(each) for each in evaluators]
