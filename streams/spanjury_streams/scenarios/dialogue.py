"""How the agent is reached: one conversation with its endpoint, in which each turn becomes a trace."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from spanjury_core.masking.texts import masked_texts
from spanjury_core.otlp.exports import Export
from spanjury_core.scenarios.played import Exchange
from spanjury_core.scenarios.replies import BadReply, as_session, read_reply
from spanjury_core.scenarios.requests import request_body
from spanjury_core.scenarios.spans import TurnSpan
from spanjury_infra.control import Control
from spanjury_infra.log.base import Log
from spanjury_infra.outbound.agents import AgentClient, NoResponse, NotSent
from spanjury_schemas.entities import Privacy
from spanjury_schemas.scenarios import Endpoint
from spanjury_schemas.words import Env
from spanjury_sdk.cases.comparing import cut
from spanjury_streams.intake import append_export

_LONGEST_KEPT = 4_000


def new_conversation_id() -> str:
    """A UUID, as some agents take no other session id."""
    return str(uuid4())


@dataclass
class Dialogue:
    log: Log
    control: Control
    client: AgentClient
    project: str
    endpoint: Endpoint
    conversation_id: str
    marks: Mapping[str, Any]
    now_ns: Callable[[], int] = time.time_ns
    exchanges: list[Exchange] = field(default_factory=list)
    """Whole and unmasked, as the agent is to see them again."""
    session: str | None = None
    """The id that the agent has given."""
    _last_began_ns: int = 0

    async def say(self, message: str) -> Exchange:
        """Raises `NotSent`, or `Unavailable` whether or not the agent has heard it."""
        # Turns are ordered by their starts.
        self._last_began_ns = max(self.now_ns(), self._last_began_ns + 1)
        span, reply, error = TurnSpan(self.marks, message, self._last_began_ns), None, None
        await self._record(span.begun())
        began_ns = time.monotonic_ns()
        try:
            reply = await self._post(span)
        except (NoResponse, BadReply) as failure:
            error = str(failure)
        except NotSent as refusal:
            await self._record(span.ended(span.began_ns, None, str(refusal)))
            raise
        took_ns = time.monotonic_ns() - began_ns
        exchange = Exchange(trace_id=span.trace_id, message=message, reply=reply, error=error, latency_ms=took_ns / 1e6)
        self.exchanges.append(exchange)
        await self._record(span.ended(span.began_ns + took_ns, reply, error))
        return exchange

    async def _post(self, span: TurnSpan) -> str:
        endpoint = self.endpoint
        session = self.session or (None if endpoint.session_path else self.conversation_id)
        headers = {"traceparent": span.traceparent}
        if endpoint.session_header and session:
            headers[endpoint.session_header] = session
        body = request_body(endpoint, self.exchanges, span.message, session)
        response = await self.client.post(self.project, endpoint, body, headers)
        reply = read_reply(endpoint, response.status, response.headers.get("content-type", ""), response.text)
        in_header = as_session(response.headers.get(endpoint.session_header)) if endpoint.session_header else None
        self.session = reply.session or in_header or self.session
        if endpoint.session_path and not self.session:
            raise BadReply(f"The endpoint's answer has no session id at `{endpoint.session_path}`.")
        return reply.text

    async def _record(self, body: bytes) -> None:
        await append_export(self.log, self.control, Export(body), self.project, Env.CI)

    def masked(self, exchange: Exchange) -> Exchange:
        """Without what the project keeps out of its traces, and so also from models."""
        texts = _texts(exchange)
        cleaned = masked_texts(list(texts.values()), self._privacy.patterns)
        return exchange.model_copy(update=dict(zip(texts, cleaned, strict=True)))

    def kept(self) -> tuple[Exchange, ...]:
        """Fit to be stored."""
        dropped = {"message": "", "reply": None} if self._privacy.drop_content else {}
        return tuple(
            each.model_copy(update={name: cut(text, _LONGEST_KEPT) for name, text in _texts(each).items()} | dropped)
            for each in map(self.masked, self.exchanges)
        )

    @property
    def _privacy(self) -> Privacy:
        return self.control.privacy(self.project)


def _texts(exchange: Exchange) -> dict[str, str]:
    return exchange.model_dump(include={"message", "reply", "error"}, exclude_none=True)
