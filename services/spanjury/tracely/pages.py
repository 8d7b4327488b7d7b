from http import HTTPStatus

from fastapi import Response
from fastapi.responses import RedirectResponse

from spanjury.traces.service import get_outline
from spanjury.web.routes import page_router
from spanjury.web.view import Viewing

router = page_router()


@router.get("/sessions/{trace_id}")
async def session_page(view: Viewing, trace_id: str) -> Response:
    """Where the client's comment links a scenario to."""
    trace, _ = await get_outline(view.db, view.principal, trace_id)
    page = ("conversations", trace.conversation_id) if trace.conversation_id else ("traces", trace.trace_id)
    return RedirectResponse(view.url(*page), HTTPStatus.SEE_OTHER)
