import re
from http import HTTPStatus
from urllib.parse import parse_qsl

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from spanjury.access import sign_ins
from spanjury.access.principal import Principal, authenticate
from spanjury.access.service import FIRST_PROJECT, ProjectRequest
from spanjury.dependencies import Running, require_same_origin
from spanjury.errors import Refusal
from spanjury.runtime import Runtime
from spanjury.web.forms import fields_of
from spanjury.web.rendering import render, respond
from spanjury.web.routes import page_router
from spanjury.web.view import Viewing

router = page_router()

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/sign-in")
async def sign_in_page(request: Request, runtime: Running, token: str | None = None) -> Response:
    if linked := await sign_ins.holders(runtime, token, is_link=True):
        return await _signed_in(request, runtime, linked[0])
    return _form("This link has expired. Sign in with a key, or restart Spanjury for a new link." if token else None)


@router.post("/sign-in")
async def sign_in(request: Request, runtime: Running) -> Response:
    require_same_origin(request)
    key = dict(parse_qsl((await request.body()).decode(errors="replace"))).get("key", "")
    try:
        return await _signed_in(request, runtime, await authenticate(runtime.control, key.strip() or "none"))
    except Refusal as error:
        return _form(str(error))


@router.post("/sign-out")
async def sign_out(request: Request, runtime: Running) -> Response:
    require_same_origin(request)
    await sign_ins.sign_out(runtime, request.cookies.get(sign_ins.COOKIE))
    response = RedirectResponse("/sign-in", HTTPStatus.SEE_OTHER)
    response.delete_cookie(sign_ins.COOKIE, httponly=True)
    return response


@router.get("/projects")
async def projects_page(view: Viewing) -> Response:
    may_create = view.is_admin and view.projects[0].id == FIRST_PROJECT
    return await view.show("projects.html", fields=fields_of(ProjectRequest) if may_create else None)


def _form(problem: str | None) -> Response:
    return respond(render("sign_in.html", {"problem": problem}, "bare"))


async def _signed_in(request: Request, runtime: Runtime, principal: Principal) -> Response:
    token = await sign_ins.sign_in(runtime, principal, request.cookies.get(sign_ins.COOKIE))
    wanted = request.query_params.get("next", "")
    response = RedirectResponse(wanted if _OWN_PATH.fullmatch(wanted) else "/", HTTPStatus.SEE_OTHER)
    # Behind a proxy, only the browser and the settings know of TLS.
    secure = any(
        each.startswith("https:") for each in (runtime.public_url, request.headers.get("Origin", ""), str(request.url))
    )
    lasts_s = int(sign_ins.SIGN_IN_LASTS.total_seconds())
    response.set_cookie(sign_ins.COOKIE, token, lasts_s, secure=secure, httponly=True, samesite="lax")
    return response
