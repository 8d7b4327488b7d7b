from typing import Annotated

from fastapi import APIRouter, Query
from starlette.convertors import PathConvertor, register_url_convertor

from spanjury.conversations import service
from spanjury.conversations.service import Conversation, ConversationQuery, ConversationSummary
from spanjury.dependencies import Caller, Running
from spanjury.paging import Page


class _Anything(PathConvertor):
    """An id is any text, and `path` stops at a line break."""

    regex = "(?s:.+)"


register_url_convertor("anything", _Anything())

router = APIRouter(tags=["conversations"])


@router.get("/conversations")
async def list_conversations(
    runtime: Running, caller: Caller, query: Annotated[ConversationQuery, Query()]
) -> Page[ConversationSummary]:
    """The latest to begin come first."""
    return await service.list_conversations(runtime.db, caller, query)


@router.get("/conversations/{conversation_id:anything}")
async def get_conversation(runtime: Running, caller: Caller, conversation_id: str) -> Conversation:
    return await service.get_conversation(runtime.db, caller, conversation_id)
