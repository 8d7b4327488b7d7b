from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from spanjury.dependencies import Caller, Running
from spanjury.evaluators import service
from spanjury.paging import Page, Paging, page_of
from spanjury_schemas.configuration import AnyEvaluator
from spanjury_schemas.evaluators import Evaluator

router = APIRouter(tags=["evaluators"], prefix="/evaluators")


@router.get("", response_model=Page[AnyEvaluator])
async def list_evaluators(runtime: Running, caller: Caller, paging: Annotated[Paging, Query()]) -> Page[Evaluator]:
    return page_of(service.list_evaluators(runtime.control, caller), paging)


@router.post("", status_code=201, response_model=AnyEvaluator)
async def create_evaluator(runtime: Running, caller: Caller, evaluator: AnyEvaluator) -> Evaluator:
    """It grades the traces that are first seen from now on."""
    return await service.create_evaluator(runtime.control, caller, evaluator)


@router.get("/{evaluator_id}", response_model=AnyEvaluator)
async def get_evaluator(runtime: Running, caller: Caller, evaluator_id: str) -> Evaluator:
    return service.get_evaluator(runtime.control, caller, evaluator_id)


@router.patch("/{evaluator_id}", response_model=AnyEvaluator)
async def update_evaluator(runtime: Running, caller: Caller, evaluator_id: str, changes: dict[str, Any]) -> Evaluator:
    """Sets the given fields. Include `version` to be refused if someone else has changed the evaluator."""
    try:
        return await service.update_evaluator(runtime.control, caller, evaluator_id, changes)
    except ValidationError as error:
        raise RequestValidationError(error.errors(include_url=False)) from error


@router.delete("/{evaluator_id}", status_code=204)
async def delete_evaluator(runtime: Running, caller: Caller, evaluator_id: str) -> None:
    """The scores that it has given stay."""
    await service.delete_evaluator(runtime.control, caller, evaluator_id)
