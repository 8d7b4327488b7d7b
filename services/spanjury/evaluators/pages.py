from typing import get_args

from fastapi import Response

from spanjury.errors import NotFound
from spanjury.evaluators import service
from spanjury.web.forms import fields_of
from spanjury.web.routes import page_router
from spanjury.web.view import Context, Viewing
from spanjury_schemas.configuration import AnyEvaluator

router = page_router("/evaluators")

_KINDS = {each.model_fields["kind"].default: each for each in get_args(get_args(AnyEvaluator)[0])}
_ABOUT = {kind: each.__doc__.partition("\n")[0] for kind, each in _KINDS.items()}


@router.get("")
async def evaluators_page(view: Viewing) -> Response:
    async def load() -> Context:
        tallies = await service.tally_scores(view.db, view.principal, view.window)
        return {
            "evaluators": service.list_evaluators(view.runtime.control, view.principal),
            "tallies": tallies,
            "about": _ABOUT,
        }

    return await view.show_live("evaluators.html", load)


@router.get("/new/{kind}")
async def new_evaluator_page(view: Viewing, kind: str) -> Response:
    if kind not in _KINDS:
        raise NotFound(f"There is no kind of evaluator `{kind}`.")
    fields = fields_of(_KINDS[kind], without=["kind", "version"])
    return await view.show("evaluator.html", evaluator=None, kind=kind, about=_ABOUT[kind], fields=fields)


@router.get("/{evaluator_id}")
async def evaluator_page(view: Viewing, evaluator_id: str) -> Response:
    evaluator = service.get_evaluator(view.runtime.control, view.principal, evaluator_id)
    fields = fields_of(type(evaluator), evaluator.model_dump(mode="json"), without=["id", "kind", "version"])
    return await view.show(
        "evaluator.html", evaluator=evaluator, kind=evaluator.kind, about=_ABOUT[evaluator.kind], fields=fields
    )
