from typing import Annotated

from fastapi import APIRouter, Query

from spanjury.access import service
from spanjury.access.service import Key, KeyRequest, NewKey, NewProject, ProjectRequest
from spanjury.dependencies import Caller, Running
from spanjury.paging import Page, Paging, page_of
from spanjury_schemas.entities import Project

router = APIRouter(tags=["access"])


@router.get("/project")
async def get_project(runtime: Running, caller: Caller) -> Project:
    """The project that the key belongs to."""
    return service.get_project(runtime.control, caller)


@router.post("/projects", status_code=201)
async def create_project(runtime: Running, caller: Caller, request: ProjectRequest) -> NewProject:
    return await service.create_project(runtime.control, caller, request)


@router.get("/keys")
async def list_keys(runtime: Running, caller: Caller, paging: Annotated[Paging, Query()]) -> Page[Key]:
    return page_of(service.list_keys(runtime.control, caller), paging)


@router.post("/keys", status_code=201)
async def create_key(runtime: Running, caller: Caller, request: KeyRequest) -> NewKey:
    return await service.create_key(runtime.control, caller, request)


@router.delete("/keys/{key_id}", status_code=204)
async def revoke_key(runtime: Running, caller: Caller, key_id: str) -> None:
    await service.revoke_key(runtime.control, caller, key_id)
