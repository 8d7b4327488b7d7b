import asyncio

from fastapi import Response

from spanjury.conversations.service import ConversationQuery, list_conversations
from spanjury.users import service
from spanjury.users.service import UserQuery
from spanjury.web.routes import page_router
from spanjury.web.view import Context, Viewing

router = page_router("/users")


@router.get("")
async def users_page(view: Viewing) -> Response:
    async def load() -> Context:
        return {"page": await service.list_users(view.db, view.principal, view.query(UserQuery))}

    return await view.show_live("users.html", load)


@router.get("/{user_id:anything}")
async def user_page(view: Viewing, user_id: str) -> Response:
    user, conversations = await asyncio.gather(
        service.get_user(view.db, view.principal, user_id, view.window),
        list_conversations(view.db, view.principal, view.query(ConversationQuery, user=user_id)),
    )
    return await view.show("user.html", user=user, conversations=conversations)
