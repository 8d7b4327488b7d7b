"""Tracely's SDK."""

from spanjury_core.conventions.table import Convention, Fact, kinds_by_name
from spanjury_schemas.words import SpanKind

TRACELY = Convention(
    kinds={
        "tracely.observation.type": kinds_by_name(
            reasoning=SpanKind.THINKING,
            handoff=SpanKind.DELEGATE,
            event=SpanKind.LOG,
            evaluator=SpanKind.EVALUATION,
        )
    },
    facts={
        Fact.AGENT: ("tracely.agent.id",),
        Fact.TENANT: ("tracely.tenant.id",),
        Fact.ENV: ("tracely.env",),
        Fact.RELEASE: ("tracely.agent.version",),
        Fact.CONVERSATION_ID: ("tracely.conversation.id",),
        Fact.TURN: ("tracely.turn.index",),
        Fact.USER_ID: ("tracely.user.id",),
        Fact.APP_ROOT: ("tracely.is_app_root",),
        Fact.HANDOFF_FROM: ("tracely.handoff.caller_agent_id",),
        Fact.HANDOFF_TO: ("tracely.handoff.callee_agent_id",),
        Fact.SKILL_VERSION: ("tracely.metadata.skill_version",),
        Fact.FIRST_TOKEN_AT: ("tracely.completion_start_time",),
        Fact.TOOL_CALL_ID: ("tracely.tool_call.id",),
        Fact.INPUT: ("tracely.input",),
        Fact.OUTPUT: ("tracely.output",),
        Fact.TOOL_CALLS: ("tracely.tool_calls",),
    },
    content=(r"tracely\.state\..*",),
    namespaces=("tracely.",),
    metadata=("tracely.metadata.",),
)
